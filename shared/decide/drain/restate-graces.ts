import { combine, type Decision } from '../../model/decision.js';
import type { StageInput } from './stage.js';

/**
 * Sends `--grace-period` to the pods that were already stopping with more. Their kubelet keeps the first grace, so this
 * only moves the deletion timestamp, from which `--skip-wait-for-delete-timeout` counts. Without that flag nothing is
 * sent, or a pod that is still within its grace would look wedged, and the next tier would go ahead of it.
 */
export function restateGraces({ snapshot: { now }, contents, pods: { leaving } }: StageInput): Decision {
  const parts = leaving.map((pod): Partial<Decision> => {
    const { graceSeconds, skipsAfterSeconds, deletes } = pod.terms ?? {};
    if (!graceSeconds || !skipsAfterSeconds || (pod.deletion?.graceSeconds ?? 0) <= graceSeconds) return {};
    const attempt = contents.attempts.get(pod.uid);
    if (attempt && (!('retryAt' in attempt) || (attempt.kind === 'accepted' && attempt.graceSeconds <= graceSeconds)))
      return {};
    if (attempt && now < attempt.retryAt) return { wakeAt: [attempt.retryAt] };
    return {
      actions: [
        deletes
          ? { kind: 'delete', pod, graceSeconds, why: 'force' }
          : { kind: 'evict', pod, graceSeconds, isOnlySignal: true },
      ],
    };
  });
  return combine(...parts);
}
