import { instanceIdOf, type Node, type Pod } from '../api/objects.js';
import type { ObjectOf } from '../api/resources.js';
import type { AwsStandIn, InstanceState } from '../aws/index.js';
import { CONTROL_PLANE_USERS, SIMULATOR_USERS } from '../control-plane/users.js';
import type { InstanceChange, Sandbox } from '../index.js';
import type { AuditEntry } from '../records/audit.js';
import type { History } from '../records/history.js';

/** What a scenario has configured. The checker reads the record's JSON itself, and imports nothing of the product. */
export interface Settings {
  readonly hookName?: string;
  readonly mode?: string;
  readonly maxVoluntaryDrains?: number | string;
  readonly overdueAfterMs?: number;
  readonly volumeDetachTimeoutMs?: number;
  readonly maxDrainTimeMs?: number;
  /** A lone worker under a hosted control plane may be drained. */
  readonly isHosted?: boolean;
}

export interface StoredRecord {
  readonly causes?: { kind?: string; state?: string; deadline?: string; force?: boolean }[];
  readonly cordon?: { ours?: boolean; chased?: Record<string, string[]> };
  readonly force?: boolean;
}

type Watched = 'pods' | 'nodes' | 'volumeattachments' | 'poddisruptionbudgets' | 'machines';

/** The history comes from a watch, which can be this far behind the audit log on a busy machine. */
export const LAG_MS = 1500;

const BYSTANDERS: readonly string[] = [
  'admin',
  'kubectl',
  'system:apiserver',
  ...CONTROL_PLANE_USERS,
  ...SIMULATOR_USERS,
];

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
  /** The product's writes that took effect. */
  readonly writes: AuditEntry[];
  readonly removals: (AuditEntry & {
    pod: Pod;
    options: { gracePeriodSeconds?: number; preconditions?: { uid?: string } };
  })[];

  private constructor(
    readonly audit: readonly AuditEntry[],
    readonly history: History,
    readonly aws: AwsStandIn,
    private readonly instanceChanges: readonly InstanceChange[],
    readonly settings: Settings,
  ) {
    const isQuestion = ({ resource = '' }: AuditEntry): boolean => resource.endsWith('reviews');
    this.writes = audit.filter(
      (it) => it.isWrite && !it.isDryRun && it.code < 300 && !isQuestion(it) && !BYSTANDERS.includes(it.user),
    );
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
    return new Evidence(await sandbox.audit.read(), sandbox.history, sandbox.aws, sandbox.instanceChanges, settings);
  }

  /** Every version that an object may have had at a time, oldest first. */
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

  /** The very version that a patch applied to, if it named one. */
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

  instanceState(node: Parameters<typeof instanceIdOf>[0] | undefined, time: number): InstanceState | 'unlisted' {
    const id = (node && instanceIdOf(node)) ?? '';
    const changes = this.instanceChanges.filter((change) => change.id === id);
    const latest = changes.findLast(({ at }) => at <= time + 1)?.state;
    return latest ?? (changes.length > 0 ? 'running' : (this.aws.instances.get(id)?.state ?? 'unlisted'));
  }
}
