import type { Pod } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import { SECOND } from '../../time.js';
import { earliestDeadline, isOpen, recordedCauses } from './causes.js';
import { hasExited } from './pods.js';

/**
 * The time after which a pod that is still there counts as wedged. For one that is not stopping yet, it assumes that
 * the pod is asked now.
 *
 * A kubelet that restarts begins a pod's grace again, and nothing in the pod or the Node shows that. So a pod that a
 * Ready kubelet says is running gets the time for a second grace.
 */
export function wedgedAfter(pod: Pod, { now, config, node }: Pick<Snapshot, 'now' | 'config' | 'node'>): number {
  const { endsAt, graceSeconds } = pod.deletion ?? { ...pod, endsAt: now + pod.graceSeconds * SECOND };
  const overdue = endsAt + config.overdueAfter;
  // A pod that ended late still needs time to unmount.
  if (hasExited(pod))
    return Math.max(overdue, pod.exitedAt + Math.max(config.overdueAfter, config.timings.secondGraceOverrun));
  if (pod.phase !== 'Running' || !node?.isReady) return overdue;
  // A grace that is shorter than the pod's own may be a second one, which the kubelet has ignored. Under a deadline it
  // is taken to be the one that was cut to fit.
  const isCut = earliestDeadline(recordedCauses(node).filter(isOpen)) !== undefined;
  const firstEndsAt = endsAt + (isCut ? 0 : Math.max(0, pod.graceSeconds - graceSeconds) * SECOND);
  const restartedBy = Math.max(firstEndsAt, node.readyChangedAt);
  return Math.max(overdue, restartedBy + graceSeconds * SECOND + config.timings.secondGraceOverrun);
}
