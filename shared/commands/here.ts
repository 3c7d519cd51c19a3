import { carriesRolls } from '../config/schema.js';
import { runTasks } from '../dispatch/run-tasks.js';
import type { Dispatch } from '../intake/intake.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import type { Limits } from '../reconcile/waiter.js';

/** Runs tasks in this process, and beside them the rolls that their causes ask for. A sweep takes up earlier ones too. */
export function dispatchHere(ports: Ports, observer: Observer, limits: Limits, { isSweep = false } = {}): Dispatch {
  return async (tasks) => {
    if (!carriesRolls(ports.config)) return runTasks(ports, observer, tasks, limits);
    const rolls = new (await import('../roll/for-cause.js')).RollsHere(ports, limits);
    if (isSweep) await rolls.revive(observer);
    const results = await runTasks({ ...ports, askForRoll: (request) => rolls.open(request) }, observer, tasks, limits);
    return [...results, ...(await rolls.results())];
  };
}
