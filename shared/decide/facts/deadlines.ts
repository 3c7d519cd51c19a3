import type { Pod } from '../../model/cluster.js';
import { SECOND } from '../../time.js';
import { hasExited } from './pods.js';

/** A kubelet gives each container this long after SIGTERM, even if the pod's grace is used up. */
const LEAST_AFTER_SIGTERM = 2 * SECOND;
const UNMOUNT_TIME = 15 * SECOND;
/** A volume begins to detach only after the kubelet's next status report, which comes every 10 s. */
const LEAST_UNMOUNT_TIME = 12 * SECOND;
/** A grace starts when the kubelet hears of it, which is a little after it was worked out. */
const HEARING_TIME = SECOND;
/** Covers a late timer and a slow request, so that acting at the last moment does not cut the grace. */
export const MARGIN = 2 * SECOND;

/** The grace is at least 1 s. With 0, the pod would be removed before its kubelet confirmed that it had stopped. */
export function fullGrace(pod: Pod): number {
  return Math.max(1, pod.graceSeconds);
}

function overrun(pod: Pod): number {
  return pod.isSignalledLate ? LEAST_AFTER_SIGTERM : 0;
}

/** The longest that the pod's processes can run once its kubelet begins to stop it. */
export function stopTime(pod: Pod, graceSeconds = fullGrace(pod)): number {
  return Math.max(graceSeconds * SECOND + overrun(pod), LEAST_AFTER_SIGTERM);
}

export function halfwayBetween(start: number, deadline: number): number {
  return Math.min(deadline, (start + deadline) / 2);
}

/** The latest time at which a pod can be asked to stop, and still get its grace and time to unmount. */
export function lastMoment(pod: Pod, deadline: number): number {
  return deadline - stopTime(pod) - (pod.hasVolumes ? UNMOUNT_TIME : 0) - MARGIN;
}

/**
 * How much of the time that is left is kept for the pod's volumes. If no grace is short enough to leave time for the
 * kubelet's report, a clean stop is not given up for it.
 */
function unmountTime(pod: Pod, left: number): number {
  if (!pod.hasVolumes) return 0;
  const least = left >= LEAST_UNMOUNT_TIME + stopTime(pod, 1) ? LEAST_UNMOUNT_TIME : 0;
  return Math.max(least, Math.min(UNMOUNT_TIME, left / 4));
}

/** The grace that the pod gets. One that is stopping keeps what it has, because its kubelet ignores a second grace. */
export function graceWithin(pod: Pod, deadline: number | undefined, now: number): number {
  if (deadline === undefined || pod.deletion) return fullGrace(pod);
  const room = deadline - now - unmountTime(pod, deadline - now);
  if (stopTime(pod) <= room) return fullGrace(pod);
  return Math.max(1, Math.floor((room - overrun(pod) - HEARING_TIME) / SECOND));
}

/** When the processes of a pod that is stopping are killed, if it has more than the least grace and that is too late. */
export function endAfter(pod: Pod, deadline: number): number | undefined {
  if (!pod.deletion || pod.deletion.graceSeconds <= 1 || hasExited(pod)) return undefined;
  const endsAt = pod.deletion.endsAt + overrun(pod);
  return endsAt > deadline ? endsAt : undefined;
}
