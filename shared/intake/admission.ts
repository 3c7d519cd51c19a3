import type { Node } from '../model/cluster.js';
import type { Cause } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import { referenceTo, type Task } from '../model/task.js';

/** A task, or the reason why there is none. */
export type Admission = Task | Result;

export function isTask(admission: Admission): admission is Task {
  return 'version' in admission;
}

export function taskFor(cause: Cause, instanceId: string, node: Node | 'unreachable' | undefined): Task {
  const { kind, occurrence, since } = cause;
  const reference = node === 'unreachable' ? undefined : referenceTo(node);
  return { version: 1, cause: kind, occurrence, since, instanceId, node: reference, incoming: cause };
}

export function ignored(target: string, why: string): Result {
  return plainResult(target, 'ignored', why);
}

export function foreign(instanceId: string): Result {
  return ignored(instanceId, 'it is no node of this cluster');
}
