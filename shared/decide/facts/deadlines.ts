import type { Pod } from '../../model/cluster.js';
import { SECOND } from '../../time.js';
import { hasExited } from './pods.js';

const UNMOUNT_TIME = 15 * SECOND;
/** Covers a late timer and a slow request, so that acting at the last moment does not cut the grace. */
export const MARGIN = 2 * SECOND;

/** The grace is at least 1 s. With 0, the pod would be removed before its kubelet confirmed that it had stopped. */
export function fullGrace(pod: Pod): number {
  return Math.max(1, pod.graceSeconds);
}

export function halfwayBetween(start: number, deadline: number): number {
  return Math.min(deadline, (start + deadline) / 2);
}

/** The latest time at which a pod can be asked to stop, and still get its grace and time to unmount. */
export function lastMoment(pod: Pod, deadline: number): number {
  return deadline - fullGrace(pod) * SECOND - (pod.hasVolumes ? UNMOUNT_TIME : 0) - MARGIN;
}

/**
 * When the pod must have stopped, so that its volumes can unmount. Unmounting gets at most a quarter of the time that
 * is left.
 */
function mustEndBy(pod: Pod, deadline: number, now: number): number {
  return deadline - (pod.hasVolumes ? Math.min(UNMOUNT_TIME, Math.max(0, deadline - now) / 4) : 0);
}

export function graceWithin(pod: Pod, deadline: number | undefined, now: number): number {
  if (deadline === undefined) return fullGrace(pod);
  return Math.max(1, Math.min(fullGrace(pod), Math.floor((mustEndBy(pod, deadline, now) - now) / SECOND)));
}

/**
 * The shorter grace to ask for, if a terminating pod would outlast the deadline. Kubernetes counts it from the first
 * request.
 */
export function shorterGrace(pod: Pod, deadline: number, now: number): number | undefined {
  if (!pod.deletion || hasExited(pod)) return undefined;
  const { endsAt, graceSeconds } = pod.deletion;
  const end = mustEndBy(pod, deadline, now);
  if (endsAt <= Math.max(end, now) + MARGIN) return undefined;
  const wanted = Math.max(1, Math.floor((end - endsAt) / SECOND) + graceSeconds);
  return wanted < graceSeconds ? wanted : undefined;
}
