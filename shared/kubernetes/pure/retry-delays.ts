import { SECOND } from '../../time.js';

const LONGEST_PAUSE = 55 * SECOND;
const ASKS_A_SECOND = 3;

/**
 * How long to wait before repeating a refused eviction. Operators take the request as their signal to move a pod and
 * may have missed it, so the first wait is short. Later ones grow with the time spent and with the number of refused
 * pods.
 */
export function pauseAfterRefusal(refusedFor: number, refusedPods: number, firstPause: number): number {
  if (refusedFor < firstPause / 2) return firstPause;
  return Math.min(LONGEST_PAUSE, Math.max(firstPause, refusedFor / 3, (refusedPods / ASKS_A_SECOND) * SECOND));
}

/** A runner that may not read budgets can learn that one has room only by asking again. */
export function pauseWithoutBudgets(refusedPods: number): number {
  return Math.min(LONGEST_PAUSE, Math.max(1, refusedPods / 2) * SECOND);
}
