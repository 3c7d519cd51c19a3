import type { AccountState } from '../account.js';
import type { Fleet } from '../fleet.js';
import { ACCOUNT, AwsError, type Instance, type InstanceState } from '../model.js';
import { ec2Query, type Input } from '../protocols.js';
import { describeInstanceStatus, modifyEventStartTime } from './scheduled-events.js';
import { type Filter, list, matchesGlob, page, type Service, tagFacts } from './service.js';

const MAX_FILTER_VALUES = 200;
const STATE_CODES: Record<InstanceState, number> = {
  pending: 0,
  running: 16,
  'shutting-down': 32,
  terminated: 48,
  stopping: 64,
  stopped: 80,
};

export function ec2(fleet: Fleet, limits: { pageSize: number }, account: AccountState): Service {
  return {
    protocol: ec2Query,
    actions: {
      DescribeInstances(input) {
        const { disruptedZones } = account;
        const ids = list(input.InstanceId);
        const isSpared = ids.length > 0 && !ids.some((id) => disruptedZones.has(fleet.instances.get(id)?.zone ?? ''));
        if (disruptedZones.size > 0 && !isSpared) throw new AwsError('Unavailable', 'The service is unavailable.', 503);
        return describeInstances(fleet, input, limits.pageSize);
      },
      DescribeInstanceStatus(input) {
        const ids = list(input.InstanceId);
        return describeInstanceStatus(
          ids.length > 0 ? named(fleet, ids) : [...fleet.instances.values()],
          input,
          limits.pageSize,
        );
      },
      ModifyInstanceEventStartTime(input) {
        const [instance] = named(fleet, [String(input.InstanceId)]);
        refuseDryRun(input);
        return instance ? modifyEventStartTime(instance, input, account) : {};
      },
      DescribeInstanceTypes: describeInstanceTypes,
      DescribeLaunchTemplates: (input) => ({
        launchTemplates: list(input.LaunchTemplateId).map((id) => {
          const template = account.launchTemplates.get(id);
          if (!template)
            throw new AwsError('InvalidLaunchTemplateId.NotFound', `The launch template ${id} does not exist`);
          return { launchTemplateId: id, latestVersionNumber: template.latest, defaultVersionNumber: template.default };
        }),
      }),
      RebootInstances: (input) => rebootInstances(fleet, input),
      StopInstances: (input) => stopInstances(fleet, input),
      TerminateInstances: (input) => terminateInstances(fleet, input),
    },
  };
}

function describeInstances(fleet: Fleet, input: Input, pageSize: number): Input {
  const ids = list(input.InstanceId);
  const size = Number(input.MaxResults ?? 1000);
  if (ids.length > 0 && input.MaxResults !== undefined) {
    const message = 'The parameter instancesSet cannot be used with the parameter maxResults';
    throw new AwsError('InvalidParameterCombination', message);
  }
  if (size < 5 || size > 1000) {
    throw new AwsError('InvalidParameterValue', `Value ( ${size} ) for parameter maxResults is invalid.`);
  }
  const filters = readFilters(input);
  refuseDryRun(input);
  const isListed = ({ isOmitted, isManaged }: Instance): boolean =>
    !isOmitted && (!isManaged || input.IncludeManagedResources === 'true');
  // Among thousands of instances, trying each against a filter of ids would make the stand-in the slowest part.
  const wanted = filters.find(({ name, values }) => name === 'instance-id' && !/[*?]/.test(values.join()))?.values;
  const pool = wanted
    ? [...new Set(wanted)].flatMap((id) => fleet.instances.get(id) ?? [])
    : [...fleet.instances.values()];
  const candidates = ids.length > 0 ? named(fleet, ids) : pool.filter(isListed);
  const found = candidates.filter((instance) => filters.every((filter) => passes(instance, filter)));
  const { items, next } = page(found, input.NextToken, Math.min(size, pageSize));
  return { reservationSet: items.map(reservation), nextToken: next };
}

function terminateInstances(fleet: Fleet, input: Input): Input {
  const instances = named(fleet, list(input.InstanceId));
  if (instances.length === 0) throw new AwsError('InvalidParameterCombination', 'No instances specified');
  refuseDryRun(input);
  const managed = instances.find(({ isManaged }) => isManaged);
  if (managed) throw new AwsError('OperationNotPermitted', `The instance '${managed.id}' is managed by an operator.`);
  const guarded = instances.filter((instance) => instance.terminationProtection);
  const changes = instances
    .filter(({ zone }) => !guarded.some((other) => other.zone === zone))
    .map((instance) => {
      const previousState = state(instance);
      fleet.terminate(instance.id);
      return { instanceId: instance.id, previousState, currentState: state(instance) };
    });
  if (guarded[0]) {
    const advice = "Modify its 'disableApiTermination' instance attribute and try again.";
    throw new AwsError('OperationNotPermitted', `The instance '${guarded[0].id}' may not be terminated. ${advice}`);
  }
  return { instancesSet: changes };
}

function describeInstanceTypes(input: Input): Input {
  const types = list(input.InstanceType);
  const unknown = types.find((type) => !/^[a-z][\w-]*\.\w+$/.test(type));
  if (unknown)
    throw new AwsError('InvalidInstanceType', `The following supplied instance types do not exist: [${unknown}]`);
  return {
    instanceTypeSet: types.map((instanceType) => ({
      instanceType,
      instanceStorageSupported: /^i\d|^[a-z]+\d[a-z]*d/.test(instanceType),
    })),
  };
}

function whyNotStop({
  id,
  state,
  spot,
  isManaged,
  stopProtection,
  hasInstanceStoreRoot,
}: Instance): AwsError | undefined {
  if (isManaged) return new AwsError('OperationNotPermitted', `The instance '${id}' is managed by an operator.`);
  if (stopProtection)
    return new AwsError(
      'OperationNotPermitted',
      `The instance '${id}' may not be stopped. Modify its 'disableApiStop' instance attribute and try again.`,
    );
  if (spot === 'one-time')
    return new AwsError(
      'UnsupportedOperation',
      `You can't stop the Spot Instance '${id}' because it is associated with a one-time Spot Instance request.`,
    );
  if (hasInstanceStoreRoot)
    return new AwsError(
      'UnsupportedOperation',
      `The instance '${id}' does not have an 'ebs' root device type and cannot be stopped.`,
    );
  const canStop = ['running', 'stopping', 'stopped'].includes(state);
  return canStop
    ? undefined
    : new AwsError('IncorrectInstanceState', `The instance '${id}' is not in a state from which it can be stopped.`);
}

function stopInstances(fleet: Fleet, input: Input): Input {
  const instances = named(fleet, list(input.InstanceId));
  if (instances.length === 0) throw new AwsError('InvalidParameterCombination', 'No instances specified');
  refuseDryRun(input);
  const refusal = instances.map(whyNotStop).find((error) => error);
  if (refusal) throw refusal;
  const changes = instances.map((instance) => {
    const previousState = state(instance);
    fleet.stop(instance.id);
    return { instanceId: instance.id, previousState, currentState: state(instance) };
  });
  return { instancesSet: changes };
}

function rebootInstances(fleet: Fleet, input: Input): Input {
  const instances = named(fleet, list(input.InstanceId));
  refuseDryRun(input);
  const down = instances.find(({ state }) => state !== 'running' && state !== 'terminated');
  if (down)
    throw new AwsError('IncorrectState', `Cannot reboot instance ${down.id} that is currently in ${down.state} state.`);
  for (const { id, state } of instances) if (state === 'running') fleet.reboot(id);
  return { return: true };
}

function refuseDryRun(input: Input): void {
  if (input.DryRun !== 'true') return;
  throw new AwsError('DryRunOperation', 'Request would have succeeded, but DryRun flag is set.', 412);
}

function named(fleet: Fleet, ids: string[]): Instance[] {
  const malformed = ids.find((id) => !/^i-([0-9a-f]{8}|[0-9a-f]{17})$/.test(id) && !fleet.instances.has(id));
  if (malformed) throw new AwsError('InvalidInstanceID.Malformed', `Invalid id: "${malformed}"`);
  const unknown = ids.find((id) => !fleet.instances.has(id) || fleet.instance(id).isOmitted);
  if (unknown) throw new AwsError('InvalidInstanceID.NotFound', `The instance ID '${unknown}' does not exist`);
  return ids.map((id) => fleet.instance(id));
}

function readFilters(input: Input): Filter[] {
  const filters = list<Input>(input.Filter).map((each) => ({ name: String(each.Name), values: list(each.Value) }));
  if (filters.flatMap(({ values }) => values).length > MAX_FILTER_VALUES) {
    const message = `The maximum number of filter values specified on a single call is ${MAX_FILTER_VALUES}`;
    throw new AwsError('FilterLimitExceeded', message);
  }
  const invalid = filters.find(({ name, values }) => values.length === 0 || !(FIELDS.has(name) || tagFacts(name, {})));
  if (invalid) throw new AwsError('InvalidParameterValue', `The filter '${invalid.name}' is invalid`);
  return filters;
}

const FIELDS = new Map<string, (instance: Instance) => string>([
  ['instance-id', ({ id }) => id],
  ['instance-state-name', ({ state }) => state],
  ['availability-zone', ({ zone }) => zone],
]);

function passes(instance: Instance, { name, values }: Filter): boolean {
  const facts = tagFacts(name, instance.tags) ?? [FIELDS.get(name)?.(instance) ?? ''];
  return values.some((value) =>
    /[*?]/.test(value) ? facts.some((fact) => matchesGlob(value, fact)) : facts.includes(value),
  );
}

function state(instance: Instance): Input {
  return { code: STATE_CODES[instance.state], name: instance.state };
}

const ADDRESS = { privateIpAddress: '10.0.0.1', privateDnsName: 'ip-10-0-0-1.ec2.internal' };
const GROUPS = [{ groupId: 'sg-0123456789abcdef0', groupName: 'workers' }];
const ATTACHED = { status: 'attached', attachTime: new Date(0), deleteOnTermination: true };
/** Nothing reads these, but they are most of a real answer, and so most of the time that it takes to parse. */
const DETAILS = {
  imageId: 'ami-0123456789abcdef0',
  architecture: 'x86_64',
  subnetId: 'subnet-0123456789abcdef0',
  vpcId: 'vpc-0123456789abcdef0',
  groupSet: GROUPS,
  monitoring: { state: 'disabled' },
  cpuOptions: { coreCount: 8, threadsPerCore: 2 },
  metadataOptions: { state: 'applied', httpTokens: 'required', httpPutResponseHopLimit: 2, httpEndpoint: 'enabled' },
  iamInstanceProfile: { arn: `arn:aws:iam::${ACCOUNT}:instance-profile/workers`, id: 'AIPA0123456789ABCDEFG' },
  blockDeviceMapping: ['/dev/xvda', '/dev/xvdaa'].map((deviceName) => ({
    deviceName,
    ebs: { volumeId: 'vol-0123456789abcdef0', ...ATTACHED },
  })),
  networkInterfaceSet: [
    {
      networkInterfaceId: 'eni-0123456789abcdef0',
      status: 'in-use',
      macAddress: '02:00:00:00:00:01',
      ...ADDRESS,
      groupSet: GROUPS,
      attachment: { attachmentId: 'eni-attach-0123456789abcdef0', deviceIndex: 0, ...ATTACHED },
      privateIpAddressesSet: Array.from({ length: 10 }, (_, index) => ({ ...ADDRESS, primary: index === 0 })),
    },
  ],
};

function reservation(instance: Instance): Input {
  const since = instance.stateSince.toISOString().slice(0, 19).replace('T', ' ');
  const described = {
    instanceId: instance.id,
    instanceState: state(instance),
    reason: ['pending', 'running'].includes(instance.state) ? '' : `User initiated (${since} GMT)`,
    privateDnsName: instance.state === 'terminated' ? '' : instance.privateDnsName,
    launchTime: instance.launchTime,
    instanceType: instance.type,
    instanceLifecycle: instance.spot && 'spot',
    rootDeviceType: instance.hasInstanceStoreRoot ? 'instance-store' : 'ebs',
    operator: { managed: instance.isManaged === true },
    placement: { availabilityZone: instance.zone },
    ...DETAILS,
    tagSet: Object.entries(instance.tags).map(([key, value]) => ({ key, value })),
  };
  return { reservationId: instance.id.replace('i-', 'r-'), ownerId: ACCOUNT, instancesSet: [described] };
}
