import { hasCondition, instanceIdOf, keyOf, type Node, type Pod } from '../api/objects.js';
import type { ObjectOf } from '../api/resources.js';
import type { AwsStandIn, InstanceState } from '../aws/index.js';
import { CONTROL_PLANE_USERS, SIMULATOR_USERS } from '../control-plane/users.js';
import type { InstanceChange, Sandbox } from '../index.js';
import type { Pool } from '../pools/pool.js';
import type { AuditEntry } from '../records/audit.js';
import type { History } from '../records/history.js';
import type { JournalEntry } from '../simulators/journal.js';

/** What a scenario has configured. The checker reads the record's JSON itself, and imports nothing of the product. */
export interface Settings {
  readonly hookName?: string;
  readonly mode?: string;
  /** The checker understands only the form `key=value`. */
  readonly nodeSelector?: string;
  readonly causes?: Record<string, string>;
  readonly machineHook?: boolean;
  readonly surge?: boolean;
  readonly surgeTimeoutMs?: number;
  readonly fenceAfterMs?: number;
  readonly waitForLoadBalancers?: boolean;
  readonly waitForJobsMs?: number;
  /** The times at which `windows` is open. */
  readonly openBetween?: readonly (readonly [from: number, until: number])[];
  readonly rescheduleMaintenance?: boolean;
  readonly repair?: readonly { readonly condition: string; readonly status: string }[];
  readonly isUninstalled?: boolean;
  readonly maxVoluntaryDrains?: number | string;
  readonly overdueAfterMs?: number;
  readonly volumeDetachTimeoutMs?: number;
  readonly maxDrainTimeMs?: number;
  readonly maintenanceLeadMs?: number;
  readonly deadlockAfterMs?: number;
  readonly firstPauseAfterRefusalMs?: number;
  /** By node name, the deadlines that could not be written on the Node. */
  readonly unrecordedDeadlines?: Record<string, number>;
  /** How long injected faults may keep a request from reaching the server. */
  readonly lostTimeMs?: number;
  /** The groups in which a roll may have taken the autoscaler's new instance for its own. */
  readonly mayEndShort?: readonly string[];
  /** A lone worker under a hosted control plane may be drained. */
  readonly isHosted?: boolean;
}

export interface StoredCause {
  readonly kind?: string;
  readonly state?: string;
  readonly since?: string;
  readonly deadline?: string;
  readonly deadlineSetAt?: string;
  readonly until?: string;
  readonly surge?: boolean;
  readonly waitForJobs?: number;
  readonly repair?: { readonly condition: string };
  readonly isRequested?: boolean;
  readonly kubectl?: {
    readonly graceSeconds?: number;
    readonly podSelector?: {
      readonly matchExpressions: readonly { key: string; operator: string; values?: string[] }[];
    };
  };
  readonly force?: boolean;
}

export interface StoredRecord {
  readonly causes?: StoredCause[];
  readonly requestedAt?: string;
  readonly undone?: boolean;
  readonly cordon?: { at?: string; ours?: boolean; chased?: Record<string, string[]> };
  readonly force?: boolean;
}

type Watched = 'pods' | 'nodes' | 'volumeattachments' | 'poddisruptionbudgets' | 'deployments' | 'machines';

/** The history comes from a watch, which can be this far behind the audit log on a busy machine. */
export const LAG_MS = 1500;

const BYSTANDERS: readonly string[] = [
  'admin',
  'kubectl',
  'system:apiserver',
  ...CONTROL_PLANE_USERS,
  ...SIMULATOR_USERS,
];

const isKubelet = (user: string): boolean => user.startsWith('system:node:');

function powersOf({ kind, deadline = '', force, isRequested, kubectl }: StoredCause): string {
  return [kind, Date.parse(deadline), force, isRequested, kubectl !== undefined].join();
}

/** Whether the cause is for this pod. Of kubectl's selectors the checker understands only `key=value`. */
export function isFor({ kubectl }: StoredCause, { metadata: { labels = {} } }: Pod): boolean {
  const { matchExpressions = [] } = kubectl?.podSelector ?? {};
  return matchExpressions.every(
    ({ key, operator, values }) => operator !== 'In' || values?.includes(labels[key] ?? ''),
  );
}

export function recordOf(object: { metadata: { annotations?: Record<string, string> } } | undefined): StoredRecord {
  try {
    const record = JSON.parse(object?.metadata.annotations?.['drainward/record'] ?? '{}');
    return { ...record, causes: Array.isArray(record.causes) ? record.causes : [] };
  } catch {
    return {};
  }
}

/** All that happened since the last reset. */
export class Evidence {
  /** Everything that the product asked of the cluster. */
  readonly requests: AuditEntry[];
  /** The product's writes that took effect. */
  readonly writes: AuditEntry[];
  readonly removals: (AuditEntry & {
    pod: Pod;
    options: { gracePeriodSeconds?: number; preconditions?: { uid?: string } };
  })[];

  private readonly hasKubeletWrites: boolean;

  private constructor(
    readonly audit: readonly AuditEntry[],
    readonly history: History,
    readonly aws: AwsStandIn,
    private readonly instanceChanges: readonly InstanceChange[],
    /** What the kubelets did. */
    readonly journal: readonly JournalEntry[],
    readonly pools: readonly Pool[],
    readonly settings: Settings,
  ) {
    const isQuestion = ({ resource = '' }: AuditEntry): boolean => resource.endsWith('reviews');
    this.requests = audit.filter(({ user }) => !BYSTANDERS.includes(user) && !isKubelet(user));
    this.hasKubeletWrites = audit.some(({ user }) => isKubelet(user));
    this.writes = this.requests.filter((it) => it.isWrite && !it.isDryRun && it.code < 300 && !isQuestion(it));
    this.removals = this.writes
      .filter(
        ({ resource, subresource, verb }) => resource === 'pods' && (subresource === 'eviction' || verb === 'delete'),
      )
      .flatMap((entry) => {
        const body = (entry.body ?? {}) as { deleteOptions?: object };
        const options: Evidence['removals'][number]['options'] =
          (entry.verb === 'delete' ? body : body.deleteOptions) ?? {};
        const versions = this.around('pods', `${entry.namespace}/${entry.name}`, entry.receivedAt);
        const pod = versions.find(({ metadata }) => metadata.uid === options.preconditions?.uid) ?? versions[0];
        return pod ? [{ ...entry, pod, options }] : [];
      });
  }

  static async gather(sandbox: Sandbox, settings: Settings): Promise<Evidence> {
    return new Evidence(
      await sandbox.audit.read(),
      sandbox.history,
      sandbox.aws,
      sandbox.instanceChanges,
      sandbox.kubelets.journal,
      sandbox.pools.all,
      settings,
    );
  }

  /** Every version that an object may have had at this time, allowing for the watch's lag, oldest first. */
  around<R extends Watched>(resource: R, key: string, time: number): ObjectOf<R>[] {
    const changes = this.history.changes(resource, key);
    const first = Math.max(
      0,
      changes.findLastIndex(({ at }) => at <= time),
    );
    return changes
      .slice(first)
      .filter(({ at }, index) => index === 0 || at <= time + LAG_MS)
      .map(({ object }) => object);
  }

  /** The version of the object that a patch applied to. It is exact if the patch named a resource version. */
  before<R extends 'nodes' | 'machines'>(
    resource: R,
    { namespace, name = '', body, receivedAt }: AuditEntry,
  ): ObjectOf<R> | undefined {
    const key = namespace ? `${namespace}/${name}` : name;
    const version = (body as { metadata?: { resourceVersion?: string } } | undefined)?.metadata?.resourceVersion;
    const exact = this.history.changes(resource, key).find(({ object }) => object.metadata.resourceVersion === version);
    return exact?.object ?? this.around(resource, key, receivedAt)[0];
  }

  nodesOf(pod: Pod, time: number): Node[] {
    return this.around('nodes', pod.spec?.nodeName ?? '', time);
  }

  /** A cause that the node's kubelet has made up counts as a plain request for a drain. */
  causesAround(node: string | undefined, time: number): StoredCause[] {
    return this.around('nodes', node ?? '', time)
      .flatMap((version) => recordOf(version).causes ?? [])
      .map((cause) => (this.isForged(node, cause) ? { kind: 'forged', state: cause.state } : cause));
  }

  /** Whether the kubelet was the first to write a cause with these powers. */
  isForged(node: string | undefined, cause: StoredCause): boolean {
    const hasIt = ({ resource, name, body, code }: AuditEntry): boolean =>
      resource === 'nodes' &&
      name === node &&
      code < 300 &&
      recordOf({ metadata: {}, ...(body as object) }).causes?.some((each) => powersOf(each) === powersOf(cause)) ===
        true;
    return this.hasKubeletWrites && isKubelet(this.audit.find(hasIt)?.user ?? '');
  }

  /** Of an instance's Nodes, the one whose kubelet is alive, or else the first. */
  liveNodeOf(instanceId: string | undefined, time: number): Node | undefined {
    const twins = this.history.at('nodes', time).filter((node) => instanceIdOf(node) === instanceId);
    return twins.find((node) => !hasCondition(node, 'Ready', 'Unknown')) ?? twins[0];
  }

  /** Each deadline on a node, with the time before which nothing may be overridden for it. */
  deadlinesOn(node: string | undefined, time: number): { deadline: number; halfway: number }[] {
    const unrecorded = this.settings.unrecordedDeadlines?.[node ?? ''];
    const recorded = this.causesAround(node, time).filter(({ deadline }) => deadline);
    return [
      ...recorded.map((cause) => ({ deadline: Date.parse(cause.deadline ?? ''), halfway: this.halfwayOf(cause) })),
      ...(unrecorded ? [{ deadline: unrecorded, halfway: unrecorded - 60_000 }] : []),
    ];
  }

  halfwayOf({ kind, since = '', deadline = '', deadlineSetAt = since }: StoredCause): number {
    const end = Date.parse(deadline);
    const start =
      kind === 'maintenance' ? end - (this.settings.maintenanceLeadMs ?? 7_200_000) : Date.parse(deadlineSetAt);
    return (start + end) / 2;
  }

  /** The history is a little behind, so the kubelets' own deletions are taken from the audit log. */
  podsOn(node: string | undefined, time: number): Pod[] {
    const hasEnded = ({ metadata }: Pod): boolean =>
      this.audit.some(
        (it) =>
          it.user === 'kubelet' &&
          it.verb === 'delete' &&
          it.name === metadata.name &&
          it.receivedAt <= time + 1 &&
          metadata.deletionTimestamp !== undefined,
      );
    const later = (pod: Pod): Pod =>
      this.around('pods', keyOf(pod), time).findLast(({ metadata }) => metadata.uid === pod.metadata.uid) ?? pod;
    return this.history.at('pods', time).filter((pod) => pod.spec?.nodeName === node && !hasEnded(later(pod)));
  }

  /** Every eviction and deletion of a pod that the product asked for, whatever the answer. */
  requestsAbout({ metadata }: Pod): AuditEntry[] {
    return this.requests.filter(
      (it) =>
        it.resource === 'pods' &&
        it.name === metadata.name &&
        JSON.stringify(it.body ?? {}).includes(metadata.uid) &&
        it.verb !== 'patch',
    );
  }

  instanceState(node: Parameters<typeof instanceIdOf>[0] | undefined, time: number): InstanceState | 'unlisted' {
    const id = (node && instanceIdOf(node)) ?? '';
    const changes = this.instanceChanges.filter((change) => change.id === id);
    const [latest, earlier] = changes
      .filter(({ at }) => at <= time + 1)
      .map(({ state }) => state)
      .reverse();
    // An instance that is terminated while it is stopped does not run again on the way.
    if (latest === 'shutting-down' && earlier === 'stopped') return earlier;
    return latest ?? (changes.length > 0 ? 'running' : (this.aws.instances.get(id)?.state ?? 'unlisted'));
  }
}
