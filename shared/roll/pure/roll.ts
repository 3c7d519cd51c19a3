import { hasExited } from '../../decide/facts/pods.js';
import { groupByWorkload, isServing } from '../../decide/facts/replicas.js';
import type { Reason } from '../../model/blocker.js';
import type { Machine, Node, Pod } from '../../model/cluster.js';
import type { Instance, Membership } from '../../model/instance.js';
import type { Misfit, Storage } from '../../model/placement.js';
import type { Life, Moved, Roll, RollTurn } from '../../model/roll.js';
import { estimatorFor } from '../../preview/pure/fit/index.js';
import { isServicePod } from '../../preview/pure/outages.js';
import { DAY, MINUTE } from '../../time.js';

/**
 * An unfinished roll is forgotten after this long, because the same command is then more likely a new upgrade than the
 * rest of this one.
 */
const FORGOTTEN_AFTER = 3 * DAY;

/** An instance that is shutting down sends no heartbeat for this long. */
const OUTLIVES_SHUTDOWN = MINUTE;
const GROUP_TAG = 'aws:autoscaling:groupName';

export function isForgotten({ updatedAt }: Roll, now: number): boolean {
  return now >= updatedAt + FORGOTTEN_AFTER;
}

/** A share is rounded down, but a roll always takes at least one node. */
export function mostAtOnce(limit: { amount: number; isPercent: boolean }, poolSize: number): number {
  return Math.max(1, limit.isPercent ? Math.floor((limit.amount * poolSize) / 100) : limit.amount);
}

/** A pod that only lacks room is not tied to its node, because an autoscaler may add room. These reasons do not pass. */
const TIES: readonly Misfit[] = ['no node', 'selector', 'taints', 'volume zone'];

/** The workloads that these pods of a node belong to. `around` has all the pods of their namespaces. */
export function movedWorkloads(
  leaving: readonly Pod[],
  around: readonly Pod[],
  nodes: readonly Node[],
  storage: Storage,
): Moved[] {
  const pods = leaving.filter(isServicePod);
  const { misfits } = estimatorFor({ nodes, pods, storage })(pods.map((pod) => ({ pod })));
  const pinned = misfits.filter(({ why }) => TIES.includes(why));
  const replicas = groupByWorkload(around);
  return [...groupByWorkload(pods)].map(([workload, own]) => ({
    workload,
    ready: replicas.get(workload)?.filter(isServing).length ?? own.length,
    isPinned: pinned.some(({ pod }) => own.includes(pod)),
  }));
}

/**
 * Says why the workload has not recovered yet. `wanted` is its present number of replicas, which an autoscaler may have
 * lowered.
 */
export function whyNotMoved(
  { workload, ready: before }: Moved,
  replicas: readonly Pod[],
  wanted: number | undefined,
): (Reason & { readonly object: string }) | undefined {
  const ready = replicas.filter(isServing).length;
  const needed = Math.min(before, wanted ?? before);
  if (ready >= needed) return undefined;
  const starting = replicas.filter((pod) => !pod.isReady && !pod.deletion && !hasExited(pod));
  const message =
    starting.length === 0 ? 'no replacement has been created' : starting.find((pod) => pod.trouble)?.trouble;
  return { kind: 'not-ready-elsewhere', object: workload, ready, needed, message };
}

/** A node stays Ready for a while after it has been told to reboot, so only a new boot id shows that it has. */
export function whyNotBack(node: Node, turn: RollTurn, waitsForReboot: boolean): Reason | undefined {
  if (waitsForReboot && !hasRebooted(node, turn)) return { kind: 'node-not-back', awaits: 'reboot' };
  return node.isReady ? undefined : { kind: 'node-not-back', awaits: 'ready' };
}

export interface Witnesses {
  readonly machine?: Machine;
  readonly instance?: Instance;
  readonly membership?: Membership;
  /** Why EC2 or Auto Scaling gave no answer. */
  readonly failures: { readonly ec2?: string; readonly autoScaling?: string };
}

/** One witness is enough to show that an instance is ending, but it takes all of them to show that it lives. */
export function lifeOf({ machine, instance, membership, failures }: Witnesses): Life {
  if (machine?.deletedAt !== undefined) return { kind: 'ending', message: 'its Machine is being deleted' };
  if (instance?.state === 'shutting-down' || instance?.state === 'terminated')
    return { kind: 'ending', message: `EC2 says that it is ${instance.state}` };
  const lifecycle = membership?.state ?? '';
  if (lifecycle.includes('Terminat')) return { kind: 'ending', message: `Auto Scaling says that it is ${lifecycle}` };
  if (/^(Warmed|ReplacingRootVolume)/.test(lifecycle) || (instance && instance.state !== 'running'))
    return { kind: 'down' };
  if (!instance) return { kind: 'unknown', message: failures.ec2 ?? 'EC2 lists no instance for it' };
  return failures.autoScaling && instance.tagKeys.includes(GROUP_TAG)
    ? { kind: 'unknown', message: failures.autoScaling }
    : { kind: 'alive' };
}

/** A Node stays Ready for most of a minute after its instance has begun to end, so being Ready is no evidence. */
export function whyNotAlive(
  life: Life,
  signs: { readonly hasRebooted: boolean; readonly heartbeatAt: number; readonly commandEndedAt: number },
): Reason | undefined {
  if (life.kind === 'ending') return { kind: 'node-not-back', awaits: 'removal', message: life.message };
  if (life.kind !== 'unknown') return life.kind === 'down' ? { kind: 'node-not-back', awaits: 'ready' } : undefined;
  const lives = signs.hasRebooted || signs.heartbeatAt >= signs.commandEndedAt + OUTLIVES_SHUTDOWN;
  return lives ? undefined : { kind: 'node-not-back', awaits: 'heartbeat', message: life.message };
}

export function hasRebooted(node: Node, { bootId }: RollTurn): boolean {
  return (node.bootId ?? bootId) !== bootId;
}
