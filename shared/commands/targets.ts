import { resolveTargets, type Subject } from '../decide/targets.js';
import { unless } from '../kubernetes/answer.js';
import type { Blocker } from '../model/blocker.js';
import type { Snapshot } from '../model/decision.js';
import { plainResult, type Result } from '../model/result.js';
import type { Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import { explainAll } from '../text/blockers.js';
import { allInOrder } from '../wait.js';

/** What a request leads to: results that are final already, and tasks to be run. */
export interface Accepted {
  readonly results: Result[];
  readonly tasks: Task[];
}

/** Throws before anything is written if any target is unknown. Draining a node takes no right to read Machines. */
export async function loadTargets(observer: Observer, targets: readonly string[]): Promise<Subject[]> {
  await allInOrder([observer.load({ withMachines: false }), observer.machines.load().catch(unless(403))]);
  return resolveTargets(targets, observer.subjects());
}

export function refused(target: string, blocker: Blocker, snapshot: Snapshot): Result {
  return { ...plainResult(target, 'refused'), blockers: explainAll([blocker], snapshot, target) };
}
