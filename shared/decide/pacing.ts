import type { Task } from '../model/task.js';
import { SECOND } from '../time.js';
import { policyOf } from './causes/index.js';
import { NEWS_ARRIVES_WITHIN } from './safety.js';

/** A step, a choice and a wait write 9 history events, and an execution fails at 25,000. Retries need room too. */
export const STEPS_PER_EXECUTION = 1500;
/** About a day of failures. A cluster that comes back later is picked up by the sweep. */
export const STEPS_TO_GIVE_UP = 1440;

const SHORT_WAITS = [2, 5, 10, 20];
const PATIENT_AFTER = 20;
/** Time for the next step to start and read the cluster before a timer is due. */
const LEAD = 5 * SECOND;

/** A task that carries a change to a cause must deliver it soon after the brake is released, when others wait for it. */
const NEWS_SECONDS = NEWS_ARRIVES_WITHIN / SECOND - 5;

/** Longer each time that nothing has moved, but never past a timer or the hook's next heartbeat. */
export function waitSeconds({ idleSteps = 0, hook, incoming }: Task, wakeIn: number | undefined): number {
  const idle = SHORT_WAITS[idleSteps] ?? (idleSteps < PATIENT_AFTER ? 30 : 60);
  const untilTimer = wakeIn === undefined ? idle : Math.floor((wakeIn - LEAD) / SECOND);
  const forNews = incoming && policyOf(incoming).isRevised ? NEWS_SECONDS : idle;
  return Math.max(1, Math.min(idle, untilTimer, forNews, hook?.heartbeatSeconds ?? idle));
}

const FIRST_PAUSE = 8 * SECOND;
const LONGEST_PAUSE = 55 * SECOND;
const ASKS_A_SECOND = 3;

/**
 * How long to wait before asking a refused pod again. Operators take the request as their signal, and may have missed
 * it, so the first pause is short. Later ones grow with the wait, and with the number of pods that share the server.
 */
export function pauseAfterRefusal(refusedFor: number, refusedPods: number): number {
  if (refusedFor < FIRST_PAUSE / 2) return FIRST_PAUSE;
  return Math.min(LONGEST_PAUSE, Math.max(FIRST_PAUSE, refusedFor / 3, (refusedPods / ASKS_A_SECOND) * SECOND));
}

/** A runner that may not read budgets can learn that one has room only by asking again. */
export function pauseWithoutBudgets(refusedPods: number): number {
  return Math.min(LONGEST_PAUSE, Math.max(1, refusedPods / 2) * SECOND);
}
