import type { Reason } from '../model/blocker.js';
import type { Node, Pod } from '../model/cluster.js';
import type { Moved, Roll, RollTurn } from '../model/roll.js';
import { DAY } from '../time.js';
import type { Room } from './plan/fit.js';
import { estimateMisfits } from './plan/fit.js';
import { isServicePod } from './plan/outages.js';
import { hasExited } from './pods.js';
import { groupByWorkload, isServing } from './surge/replicas.js';

/**
 * An unfinished roll is forgotten after this long, because the same command is then more likely a new upgrade than the
 * rest of this one.
 */
const FORGOTTEN_AFTER = 3 * DAY;

export function isForgotten({ updatedAt }: Roll, now: number): boolean {
  return now >= updatedAt + FORGOTTEN_AFTER;
}

/** A share is rounded down, but a roll always takes at least one node. */
export function mostAtOnce(limit: { amount: number; isPercent: boolean }, poolSize: number): number {
  return Math.max(1, limit.isPercent ? Math.floor((limit.amount * poolSize) / 100) : limit.amount);
}

/** The workloads that these pods of a node belong to. `around` has all the pods of their namespaces. */
export function movedWorkloads(leaving: readonly Pod[], around: readonly Pod[], room: Room): Moved[] {
  const pods = leaving.filter(isServicePod);
  // A pod that only lacks room is not tied to this node, because an autoscaler may add room. The other reasons do not
  // pass.
  const pinned = estimateMisfits(pods, room).filter(({ why }) => why !== 'requests');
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
export function whyNotBack(node: Node, { bootId }: RollTurn, waitsForReboot: boolean): Reason | undefined {
  if (waitsForReboot && (node.bootId ?? bootId) === bootId) return { kind: 'node-not-back', awaits: 'reboot' };
  return node.isReady ? undefined : { kind: 'node-not-back', awaits: 'ready' };
}
