import type { AutoScalingGroup, Instance } from '@aws-sdk/client-auto-scaling';
import { AwsFailure, hasCode, isDenied } from '../aws/calls.js';
import { isTransient, messageOf } from '../errors.js';
import { liveMembers, type Member, missingOwner, type NodeOwner, type OwnerReply } from '../model/owner.js';
import type { Ports } from '../observe/ports.js';
import { allInOrder } from '../wait.js';
import type { OwnerApi } from './api.js';
import { outdatedIn, templatesOf } from './launch-templates.js';

/** AWS checks the caller's right before it finds that no group can have this size. */
const IMPOSSIBLE_SIZE = 2 ** 31 - 1;

/** An Auto Scaling group, which may be that of an EKS managed node group. */
export const GROUP_OWNER: OwnerApi = {
  async read({ aws, signal }, { address, compares }) {
    const capacity = await aws.capacity();
    const group = await capacity.group(address.name, signal);
    if (!group) return missingOwner(address);
    const { DesiredCapacity: size = 0, MinSize: min = 0, MaxSize: max = 0, Instances = [] } = group;
    const suspended = group.SuspendedProcesses?.map(({ ProcessName }) => ProcessName) ?? [];
    const counted = Instances.filter((instance) => stateOf(instance) === 'live').length;
    const [isRefreshing, trouble, versions] = await allInOrder([
      capacity.isRefreshing(address.name, signal),
      counted < size ? capacity.lastFailure(address.name, signal) : undefined,
      compares ? aws.ec2().then((ec2) => ec2.templateVersions(templatesOf(group), signal)) : undefined,
    ]);
    const stopped = ['Launch', 'Terminate'].find((name) => suspended.includes(name));
    return {
      address,
      size,
      min,
      max,
      counted,
      members: Instances.map((instance) => {
        const { InstanceId: id = '', AvailabilityZone: zone } = instance;
        const isOutdated = versions && outdatedIn(group, instance, versions);
        return { id, name: id, instanceId: id, zone, state: stateOf(instance), isOutdated };
      }),
      launchesInZone: takesLaunches(group),
      balancedZones: suspended.includes('AZRebalance') ? undefined : group.AvailabilityZones,
      busy: isRefreshing ? 'an instance refresh is under way' : stopped && `its ${stopped} process is suspended`,
      refusal: hasWeights(group)
        ? "its group weighs its instances, so one more and one less may not come to the same size. Use the group's instance refresh"
        : undefined,
      trouble,
    };
  },

  async send(ports, owner, { kind, token, zone, member }) {
    const { aws, signal } = ports;
    const capacity = await aws.capacity();
    try {
      if (zone) return await launch(ports, owner, { zone, token });
      if (member) await capacity.retire(member.id, signal);
      else if (kind !== 'forget')
        await capacity.resize(owner.address.name, owner.size + (kind === 'grow' ? 1 : -1), signal);
      return { kind: 'done' };
    } catch (error) {
      const isBusy = error instanceof AwsFailure && /Throttl|Contention|ScalingActivityInProgress/.test(error.code);
      const cannotLaunch = zone && (hasCode(error, 'UnsupportedOperation') || isDenied(error));
      const isUnknown = isTransient(error) || hasCode(error, 'IdempotentCallInProgress');
      const why = isBusy ? 'not-now' : isUnknown ? 'lost' : cannotLaunch ? 'unsupported' : 'refused';
      return { kind: why, message: messageOf(error) };
    }
  },

  async tryRights({ aws, signal }, { address }) {
    await (await aws.capacity())
      .resize(address.name, IMPOSSIBLE_SIZE, signal)
      .catch((error: unknown) => hasCode(error, 'ValidationError') || Promise.reject(error));
  },
};

async function launch(ports: Ports, before: NodeOwner, where: { zone: string; token: string }): Promise<OwnerReply> {
  const capacity = await ports.aws.capacity();
  const { address } = before;
  const { instanceId, failure } = await capacity.launch(address.name, where, ports.signal);
  if (!instanceId) return { kind: 'no-capacity', message: failure };
  // AWS does not promise that a launch raises the size. If it has not, the group would soon end an instance of its choice.
  try {
    const after = await GROUP_OWNER.read(ports, { address, machines: [] });
    const others = liveMembers(after).filter(({ id }) => id !== instanceId);
    if (after.size === before.size && after.counted > after.size && others.length === after.size)
      await capacity.resize(address.name, after.size + 1, ports.signal);
    return { kind: 'done', instanceId };
  } catch (error) {
    return { kind: 'lost', message: messageOf(error) };
  }
}

/** An instance on standby does not count towards the group's size, so it is as good as ended. */
function stateOf({ LifecycleState: state }: Instance): Member['state'] {
  if (state === 'InService' || state?.startsWith('Pending')) return 'live';
  return state === 'Terminating' ? 'leaving' : state === 'Terminating:Wait' ? 'held' : 'ended';
}

function takesLaunches({
  LaunchConfigurationName,
  WarmPoolConfiguration,
  MixedInstancesPolicy,
}: AutoScalingGroup): boolean {
  const { OnDemandBaseCapacity: base = 0, OnDemandPercentageAboveBaseCapacity: share = 100 } =
    MixedInstancesPolicy?.InstancesDistribution ?? {};
  return !LaunchConfigurationName && !WarmPoolConfiguration && (share === 100 || (share === 0 && base === 0));
}

function hasWeights({ DesiredCapacityType = 'units', MixedInstancesPolicy }: AutoScalingGroup): boolean {
  const overrides = MixedInstancesPolicy?.LaunchTemplate?.Overrides ?? [];
  return DesiredCapacityType !== 'units' || overrides.some(({ WeightedCapacity = '1' }) => WeightedCapacity !== '1');
}
