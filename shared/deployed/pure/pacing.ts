import { NEWS_ARRIVES_WITHIN, policyOf } from '../../decide/index.js';
import type { Task } from '../../model/task.js';
import { SECOND } from '../../time.js';

/** A step, a choice and a wait write 9 history events, and an execution fails at 25,000. Retries need room too. */
export const STEPS_PER_EXECUTION = 1500;
/** This is about a day of failures. If the cluster comes back later, the sweep picks the work up. */
export const STEPS_TO_GIVE_UP = 1440;

const SHORT_WAITS = [2, 5, 10, 20];
const PATIENT_AFTER = 20;
/** Time for the next step to start and read the cluster before a timer is due. */
const LEAD = 5 * SECOND;

/**
 * The longest wait for a task that carries a change to a cause. After a pause ends, other runners wait only
 * `NEWS_ARRIVES_WITHIN` for such a change.
 */
const NEWS_SECONDS = NEWS_ARRIVES_WITHIN / SECOND - 5;

/**
 * How long the state machine waits between steps. The wait grows while nothing moves, but never passes a timer or the
 * hook's next heartbeat.
 */
export function waitSeconds({ idleSteps = 0, hook, incoming }: Partial<Task>, wakeIn: number | undefined): number {
  const idle = SHORT_WAITS[idleSteps] ?? (idleSteps < PATIENT_AFTER ? 30 : 60);
  const untilTimer = wakeIn === undefined ? idle : Math.floor((wakeIn - LEAD) / SECOND);
  const forNews = incoming && policyOf(incoming).isRevised ? NEWS_SECONDS : idle;
  return Math.max(1, Math.min(idle, untilTimer, forNews, hook?.heartbeatSeconds ?? idle));
}
