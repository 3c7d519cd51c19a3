import {
  type _InstanceType,
  DescribeInstanceTypesCommand,
  EC2Client,
  type Filter,
  paginateDescribeInstances,
  StopInstancesCommand,
  TerminateInstancesCommand,
  type Instance as WireInstance,
} from '@aws-sdk/client-ec2';
import type { Instance } from '../model/instance.js';
import { clusterTag } from '../names.js';
import { chunks } from '../wait.js';
import { type AwsSettings, allPages, called, clientSettings, writerSettings } from './calls.js';
import { clustersIn } from './tags.js';

const MOST_FILTER_VALUES = 200;

export class Ec2 {
  private readonly client: EC2Client;
  private readonly writer: EC2Client;
  private readonly typeHasStore = new Map<string, boolean>();

  constructor(settings: AwsSettings) {
    this.client = new EC2Client(clientSettings(settings));
    this.writer = new EC2Client(writerSettings(settings));
  }

  /** By filter, because a list of ids fails whole if EC2 does not know one of them. */
  async byIds(ids: readonly string[], signal: AbortSignal): Promise<Map<string, Instance>> {
    const found: Instance[] = [];
    for (const Values of chunks([...new Set(ids)], MOST_FILTER_VALUES)) {
      found.push(...(await this.describe([{ Name: 'instance-id', Values }], signal)));
    }
    return new Map(found.map((instance) => [instance.id, instance]));
  }

  ofCluster(clusterName: string, signal: AbortSignal): Promise<Instance[]> {
    return this.describe([{ Name: 'tag-key', Values: [literal(clusterTag(clusterName))] }], signal);
  }

  /** How the machine controller finds an instance whose id it never got to write down. */
  async ofMachine(name: string, clusterName: string, signal: AbortSignal): Promise<Instance[]> {
    const named = await this.describe([{ Name: 'tag:Name', Values: [literal(name)] }], signal);
    return named.filter(({ clusters }) => clusters.includes(clusterName));
  }

  async terminate(id: string, abortSignal: AbortSignal): Promise<void> {
    const command = new TerminateInstancesCommand({ InstanceIds: [id] });
    await called('ec2:TerminateInstances', () => this.writer.send(command, { abortSignal }));
  }

  /** With `Force`, EC2 still tries a clean shutdown first, but does not wait for ever on a system that hangs. */
  async stop(id: string, abortSignal: AbortSignal): Promise<void> {
    const command = new StopInstancesCommand({ InstanceIds: [id], Force: true });
    await called('ec2:StopInstances', () => this.writer.send(command, { abortSignal }));
  }

  /** An instance does not say whether it has one, so its type is asked. Nothing, if EC2 does not say. */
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

  private describe(Filters: Filter[], abortSignal: AbortSignal): Promise<Instance[]> {
    // Without this, a filter hides the instances of EKS Auto Mode.
    const query = { Filters, IncludeManagedResources: true };
    return allPages(
      'ec2:DescribeInstances',
      paginateDescribeInstances({ client: this.client, pageSize: 500 }, query, { abortSignal }),
      ({ Reservations = [] }) => Reservations.flatMap(({ Instances = [] }) => Instances.map(readInstance)),
    );
  }
}

/** Filter values are patterns. */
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
  Tags = [],
}: WireInstance): Instance {
  const stoppedAt = Date.parse(/\((\d{4}-[\d-]+ [\d:]+ (?:GMT|UTC))\)/.exec(StateTransitionReason ?? '')?.[1] ?? '');
  return {
    id: InstanceId,
    state: State?.Name ?? 'pending',
    launchedAt: LaunchTime?.getTime() ?? 0,
    stoppedAt: Number.isNaN(stoppedAt) ? undefined : stoppedAt,
    isManaged: Operator?.Managed,
    type: InstanceType,
    hasInstanceStoreRoot: RootDeviceType === 'instance-store',
    clusters: clustersIn(Tags),
    tagKeys: Tags.map(({ Key = '' }) => Key),
  };
}
