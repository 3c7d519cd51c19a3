import * as z from 'zod';
import { isTransient } from '../errors.js';
import { inTime, storeAgain, warnOfLoss } from '../history/last-write.js';
import { unstoredSchema } from '../model/unstored.js';
import { METRICS } from '../names.js';
import { type Observer, observing } from '../observe/observer.js';
import { MINUTE, SECOND } from '../time.js';
import { backoff } from '../wait.js';
import type { FunctionPorts } from './function-ports.js';
import { STEPS_TO_GIVE_UP } from './pure/pacing.js';

const TRY_FOR = 20 * SECOND;

/** The input of an execution that only writes an account to the history. */
export const storingSchema = z.object({ unstored: unstoredSchema, steps: z.number().int().min(0).default(0) });
type Storing = z.output<typeof storingSchema>;

export interface StoringOutput extends Storing {
  readonly done: boolean;
  readonly waitSeconds: number;
}

/**
 * Tries the write once. The first step only waits, for a random time, because the functions that failed together would
 * fail together again. No write is tried while drains need the account's concurrent executions.
 */
export async function storingStep(
  ports: FunctionPorts,
  { unstored, steps }: Storing,
  isCrowded: (observer: Observer) => Promise<boolean>,
): Promise<StoringOutput> {
  const { target } = unstored.account;
  const attempt = async (observer: Observer): Promise<boolean> => {
    observer.focusOn([target], { includesCordoned: true });
    return !(await isCrowded(observer)) && inTime(TRY_FOR, storeAgain(ports, observer, unstored));
  };
  const givesUp = (error: unknown): boolean => {
    if (isTransient(error) && steps < STEPS_TO_GIVE_UP) return false;
    ports.measure(METRICS.problems, 1);
    warnOfLoss(ports, target, error);
    return true;
  };
  const isOver = steps > 0 && (await observing(ports, attempt).catch(givesUp));
  const done = isOver || (steps >= STEPS_TO_GIVE_UP && givesUp('drainward has been paused or busy for a day'));
  const waitSeconds = Math.ceil((Math.random() * backoff(steps, 4 * SECOND, 2 * MINUTE)) / SECOND);
  return { done, waitSeconds, unstored, steps: steps + 1 };
}
