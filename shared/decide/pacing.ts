import type { Task } from '../model/task.js';
import { SECOND } from '../time.js';

/** A step, a choice and a wait write 9 history events, and an execution fails at 25,000. Retries need room too. */
export const STEPS_PER_EXECUTION = 1500;
/** About a day of failures. A cluster that comes back later is picked up by the sweep. */
export const STEPS_TO_GIVE_UP = 1440;

const SHORT_WAITS = [2, 5, 10, 20];
const PATIENT_AFTER = 20;
/** Time for the next step to start and read the cluster before a timer is due. */
const LEAD = 5 * SECOND;

/** Longer each time that nothing has moved, but never past a timer or the hook's next heartbeat. */
export function waitSeconds({ idleSteps = 0, hook }: Task, wakeIn: number | undefined): number {
  const idle = SHORT_WAITS[idleSteps] ?? (idleSteps < PATIENT_AFTER ? 30 : 60);
  const untilTimer = wakeIn === undefined ? idle : Math.floor((wakeIn - LEAD) / SECOND);
  return Math.max(1, Math.min(idle, untilTimer, hook?.heartbeatSeconds ?? idle));
}
