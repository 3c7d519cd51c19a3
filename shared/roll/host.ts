import { runTasks } from '../dispatch/run-tasks.js';
import type { Node } from '../model/cluster.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll, RollStatus } from '../model/roll.js';
import { subjectOf, type Task } from '../model/task.js';
import { observing } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { forecast } from '../preview/forecast.js';
import type { Limits } from '../reconcile/waiter.js';
import { drainCauseOf } from './pure/scene.js';

/** What a roll needs from the program that runs it, which is the CLI or a function. */
export interface RollHost {
  readonly limits: Limits;
  /** A function runs only a roll that has been handed to the functions. */
  readonly isRemote?: boolean;
  /** It is an `undo` or a cancellation, and so only takes back what the roll has begun. */
  readonly onlyBacksOut?: boolean;
  /** Drains one node to the end, or has that done and answers `started`. */
  drain(task: Task): Promise<Result>;
  /** Runs the command of `--exec`, and rejects unless it succeeds. */
  exec?(node: Node): Promise<void>;
  show?(status: RollStatus): void;
  /** A function does not run a roll while it answers. It hands it to an execution. */
  handOver?(key: string, roll: Roll): Promise<void>;
}

/** The host that does all the work in this process. */
export function hostHere(ports: Ports, limits: Limits): RollHost {
  return { limits, drain: (task) => drainHere(ports, task, limits) };
}

/** Drains as `drain` does, but through an outage of any length. */
function drainHere(ports: Ports, task: Task, limits: Limits): Promise<Result> {
  return observing(ports, async (observer) => {
    observer.focusOn([subjectOf(task)], { includesCordoned: true });
    await observer.load({ withMachines: false });
    const { node } = observer.find(task);
    const cause = node && drainCauseOf(node);
    if (cause) await forecast(ports, observer, [node], cause);
    const [result] = await runTasks(ports, observer, [task], { ...limits, patience: Number.POSITIVE_INFINITY });
    return result ?? plainResult(subjectOf(task), 'failed');
  });
}
