import {
  type _InstanceType,
  DescribeInstancesCommand,
  type DescribeInstancesResult,
  DescribeInstanceTypesCommand,
  DescribeLaunchTemplatesCommand,
  EC2Client,
  type Filter,
  paginateDescribeInstances,
  RebootInstancesCommand,
  StopInstancesCommand,
  TerminateInstancesCommand,
  type Instance as WireInstance,
} from '@aws-sdk/client-ec2';
import { Failure, isTransient, messageOf } from '../errors.js';
import { groupBy } from '../group.js';
import type { Instance } from '../model/instance.js';
import { clusterTag } from '../names.js';
import { chunks } from '../wait.js';
import {
  type AwsSettings,
  allPages,
  called,
  clientSettings,
  hasCode,
  isDeniedAsGone,
  MOST_FILTER_VALUES,
  writerSettings,
} from './calls.js';
import { clustersIn } from './tags.js';

export interface Reading {
  readonly instances: Map<string, Instance>;
  /** The instances of the zones that did not answer, and why. */
  readonly unread: ReadonlySet<string>;
  readonly failure?: unknown;
}

export type TemplateVersions = Readonly<Record<'$Latest' | '$Default', string>>;

export type Ending = 'stop' | 'terminate' | 'reboot';

export class Ec2 {
  private readonly client: EC2Client;
  private readonly writer: EC2Client;
  private readonly typeHasStore = new Map<string, boolean>();

  constructor(settings: AwsSettings) {
    this.client = new EC2Client(clientSettings(settings));
    this.writer = new EC2Client(writerSettings(settings));
  }

  async byIds(ids: readonly string[], signal: AbortSignal): Promise<Map<string, Instance>> {
    return (
      await this.byZone(
        ids.map((id) => ({ id })),
        signal,
      )
    ).instances;
  }

  /** One call with no retry, for a caller that paces itself when EC2 throttles it. */
  async byIdsOnce(Values: string[], signal: AbortSignal): Promise<Instance[]> {
    return this.describe([{ Name: 'instance-id', Values }], signal, this.writer);
  }

  /**
   * While a zone is disrupted, a call may work only if it names instances of the other zones. So when the usual call
   * fails, each zone is asked separately, and the zone of the last instance comes last. It throws only if no zone
   * answers.
   */
  async byZone(places: readonly { id: string; zone?: string }[], signal: AbortSignal): Promise<Reading> {
    let client = this.client;
    try {
      return {
        instances: await this.byFilter(
          places.map(({ id }) => id),
          signal,
        ),
        unread: new Set(),
      };
    } catch (error) {
      if (!isTransient(error) || hasCode(error, 'RequestLimitExceeded') || signal.aborted) throw error;
      // Repeats would make each zone that hangs take as long again, and a sweep has less than a minute.
      if (hasCode(error, 'TimeoutError')) client = this.writer;
    }
    const reading = {
      instances: new Map<string, Instance>(),
      unread: new Set<string>(),
      failure: undefined as unknown,
    };
    for (const group of [...groupBy(places.toReversed(), ({ zone = '' }) => zone).values()].reverse()) {
      const ids = group.map(({ id }) => id);
      try {
        for (const some of chunks(ids, MOST_FILTER_VALUES))
          for (const instance of await this.byName(some, signal, client)) reading.instances.set(instance.id, instance);
      } catch (error) {
        reading.failure = error;
        for (const id of ids) reading.unread.add(id);
      }
    }
    if (places.every(({ id }) => reading.unread.has(id))) throw reading.failure;
    return reading;
  }

  /**
   * If EC2 does not know one of the ids, the whole call fails. The error names those ids, so the call is repeated
   * without them.
   */
  private async byName(InstanceIds: string[], abortSignal: AbortSignal, client: EC2Client): Promise<Instance[]> {
    if (InstanceIds.length === 0) return [];
    try {
      const command = new DescribeInstancesCommand({ InstanceIds });
      return instancesIn(await called('ec2:DescribeInstances', () => client.send(command, { abortSignal })));
    } catch (error) {
      const unknown: readonly string[] = messageOf(error).match(/i-[0-9a-f]+/g) ?? [];
      const rest = InstanceIds.filter((id) => !unknown.includes(id));
      if (!hasCode(error, 'InvalidInstanceID.NotFound') || rest.length === InstanceIds.length) throw error;
      return this.byName(rest, abortSignal, client);
    }
  }

  /** Uses a filter, which leaves out the ids that EC2 does not know. A list of ids would fail instead. */
  private async byFilter(ids: readonly string[], signal: AbortSignal): Promise<Map<string, Instance>> {
    const found: Instance[] = [];
    for (const Values of chunks([...new Set(ids)], MOST_FILTER_VALUES)) {
      found.push(...(await this.describe([{ Name: 'instance-id', Values }], signal)));
    }
    return new Map(found.map((instance) => [instance.id, instance]));
  }

  ofCluster(clusterName: string, signal: AbortSignal): Promise<Instance[]> {
    return this.describe([{ Name: 'tag-key', Values: [literal(clusterTag(clusterName))] }], signal);
  }

  /** Finds an instance by its Name tag, as the machine controller does when it never recorded the instance's id. */
  async ofMachine(name: string, clusterName: string, signal: AbortSignal): Promise<Instance[]> {
    const named = await this.describe([{ Name: 'tag:Name', Values: [literal(name)] }], signal);
    return named.filter(({ clusters }) => clusters.includes(clusterName));
  }

  terminate(id: string, signal: AbortSignal): Promise<void> {
    return this.end('terminate', id, signal);
  }

  stop(id: string, signal: AbortSignal): Promise<void> {
    return this.end('stop', id, signal);
  }

  /** EC2 only queues the request. */
  reboot(id: string, signal: AbortSignal): Promise<void> {
    return this.end('reboot', id, signal);
  }

  /** Throws if the caller lacks the right to end this instance in that way. EC2 leaves the instance alone. */
  async dryRun(ending: Ending, id: string, signal: AbortSignal): Promise<void> {
    await this.end(ending, id, signal, true).catch((error: unknown) => {
      // The other two are about this one instance, such as its protection.
      const isAllowed = ['DryRunOperation', 'OperationNotPermitted', 'UnsupportedOperation'].some((code) =>
        hasCode(error, code),
      );
      if (!isAllowed) throw error;
    });
  }

  /** With `Force`, EC2 still tries a clean shutdown first, but does not wait for ever on a system that hangs. */
  private async end(ending: Ending, id: string, abortSignal: AbortSignal, DryRun?: true): Promise<void> {
    const { writer } = this;
    const input = { InstanceIds: [id], DryRun };
    try {
      if (ending === 'stop')
        await called('ec2:StopInstances', () =>
          writer.send(new StopInstancesCommand({ ...input, Force: true }), { abortSignal }),
        );
      else if (ending === 'reboot')
        await called('ec2:RebootInstances', () => writer.send(new RebootInstancesCommand(input), { abortSignal }));
      else
        await called('ec2:TerminateInstances', () =>
          writer.send(new TerminateInstancesCommand(input), { abortSignal }),
        );
    } catch (error) {
      const hasGone = async (): Promise<boolean> =>
        ((await this.byIds([id], abortSignal)).get(id)?.state ?? 'terminated') === 'terminated';
      // What follows from that is for a new decision to say.
      if (hasCode(error, 'InvalidInstanceID.NotFound') || (await isDeniedAsGone(error, hasGone)))
        throw new Failure(`${id} has gone`, true, { cause: error });
      throw error;
    }
  }

  /**
   * Looks up the instance's type, because an instance does not say whether it has an instance store. Returns undefined
   * if EC2 does not say.
   */
  async hasInstanceStore(
    { type, hasInstanceStoreRoot }: Instance,
    abortSignal: AbortSignal,
  ): Promise<boolean | undefined> {
    if (hasInstanceStoreRoot || type === undefined) return hasInstanceStoreRoot || undefined;
    if (!this.typeHasStore.has(type)) {
      const command = new DescribeInstanceTypesCommand({ InstanceTypes: [type as _InstanceType] });
      const { InstanceTypes: [found] = [] } = await called('ec2:DescribeInstanceTypes', () =>
        this.client.send(command, { abortSignal }),
      );
      if (found) this.typeHasStore.set(type, found.InstanceStorageSupported === true);
    }
    return this.typeHasStore.get(type);
  }

  /** By id, the numbers that `$Latest` and `$Default` stand for. A template that has been deleted is left out. */
  async templateVersions(ids: readonly string[], abortSignal: AbortSignal): Promise<Map<string, TemplateVersions>> {
    const versions = new Map<string, TemplateVersions>();
    for (const id of new Set(ids)) {
      const command = new DescribeLaunchTemplatesCommand({ LaunchTemplateIds: [id] });
      const answer = await called('ec2:DescribeLaunchTemplates', () =>
        this.client.send(command, { abortSignal }),
      ).catch((error: unknown) =>
        hasCode(error, 'InvalidLaunchTemplateId.NotFound') ? undefined : Promise.reject(error),
      );
      for (const { LatestVersionNumber, DefaultVersionNumber } of answer?.LaunchTemplates ?? [])
        versions.set(id, { $Latest: String(LatestVersionNumber), $Default: String(DefaultVersionNumber) });
    }
    return versions;
  }

  private describe(Filters: Filter[], abortSignal: AbortSignal, client: EC2Client = this.client): Promise<Instance[]> {
    // Without this, a filter hides the instances of EKS Auto Mode.
    const query = { Filters, IncludeManagedResources: true };
    return allPages(
      'ec2:DescribeInstances',
      paginateDescribeInstances({ client, pageSize: 500 }, query, { abortSignal }),
      instancesIn,
    );
  }
}

function instancesIn({ Reservations = [] }: DescribeInstancesResult): Instance[] {
  return Reservations.flatMap(({ Instances = [] }) => Instances.map(readInstance));
}

/** Escapes the wildcards, because EC2 treats filter values as patterns. */
function literal(text: string): string {
  return text.replace(/[*?\\]/g, '\\$&');
}

function readInstance({
  InstanceId = '',
  State,
  LaunchTime,
  StateTransitionReason,
  Operator,
  InstanceType,
  RootDeviceType,
  PrivateDnsName,
  Tags = [],
}: WireInstance): Instance {
  const stoppedAt = Date.parse(/\((\d{4}-[\d-]+ [\d:]+ (?:GMT|UTC))\)/.exec(StateTransitionReason ?? '')?.[1] ?? '');
  return {
    id: InstanceId,
    state: State?.Name ?? 'pending',
    privateDnsName: PrivateDnsName || undefined,
    launchedAt: LaunchTime?.getTime() ?? 0,
    stoppedAt: Number.isNaN(stoppedAt) ? undefined : stoppedAt,
    isManaged: Operator?.Managed,
    type: InstanceType,
    hasInstanceStoreRoot: RootDeviceType === 'instance-store',
    clusters: clustersIn(Tags),
    ownedBy: clustersIn(Tags.filter(({ Value }) => Value === 'owned')),
    tagKeys: Tags.map(({ Key = '' }) => Key),
  };
}
