import type { Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import type { Task } from '../model/task.js';
import { isHook } from './causes/hook.js';
import { policyOf } from './causes/index.js';
import { isOpen, recordedCauses } from './causes/states.js';
import { brakeOn } from './safety.js';

/** Notes in the task what the cluster does not keep, so that the task's next step knows it too. */
export function remember(task: Task, snapshot: Snapshot): Task {
  const { now, node } = snapshot;
  const wasPaused = brakeOn(snapshot) !== undefined;
  const isOwnNode = node !== undefined && node.uid === task.node?.uid;
  const ofInstance = recordedCauses(node).filter((cause) => isOpen(cause) && policyOf(cause).outlivesNode);
  return {
    ...task,
    remembered: isOwnNode ? (ofInstance.length > 0 ? ofInstance : undefined) : task.remembered,
    // A Node that the task has never seen may have been deleted just before the event.
    nodeLostAt: !node && (task.node || task.hook || task.incoming) ? (task.nodeLostAt ?? now) : undefined,
    wasPaused: wasPaused || undefined,
    resumedAt: task.wasPaused && !wasPaused ? now : task.resumedAt,
  };
}

/** The causes that the task knows of, and that this Node's record does not have. */
export function incomingCauses(task: Task, { node, hook }: Pick<Snapshot, 'node' | 'hook'>): Cause[] {
  const lacksHook = !recordedCauses(node).some(isHook) && hook !== 'closed';
  const lostWithNode = node?.uid === task.node?.uid ? [] : (task.remembered ?? []);
  return [task.incoming ?? [], (lacksHook && task.hook) || [], lostWithNode].flat();
}
