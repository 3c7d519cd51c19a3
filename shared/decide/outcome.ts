import type { Blocker } from '../model/blocker.js';
import { type Decision, machineOf, type Snapshot } from '../model/decision.js';
import type { Outcome } from '../model/result.js';
import type { Task } from '../model/task.js';
import { isFenceTask } from './causes/fence.js';
import { isHookTask } from './causes/hook.js';
import { ownKindOf, taskPolicyOf } from './causes/index.js';
import { isLive, isOpen, ofKind } from './causes/states.js';
import type { Remediation } from './remediation.js';

/** What this runner has seen happen. */
export interface Witnessed {
  readonly hadWork: boolean;
  readonly hasReleased: boolean;
  readonly hasRestored: boolean;
  readonly hasDeletedNode: boolean;
  readonly hasRemovedHook: boolean;
  readonly isGroupGone?: boolean;
}

export function hasWorkLeft(task: Task, { unfinished }: Decision): boolean {
  return task.whole ? unfinished.length > 0 : unfinished.some((work) => work === task.cause || work === 'restore');
}

/** The outcome to report for a task that has no work left. */
export function outcomeOf(
  task: Task,
  snapshot: Snapshot,
  { notes, causes }: Pick<Remediation, 'notes' | 'causes'>,
  seen: Witnessed,
): Outcome {
  // The configuration may ignore or only report one cause while another on the same node is acted on, so skip the notes
  // about other causes.
  const isOwn = (note: Blocker): boolean => !('cause' in note) || note.cause === undefined || note.cause === task.cause;
  const noted = (...kinds: string[]): boolean => notes.some((note) => kinds.includes(note.kind) && isOwn(note));
  if (noted('out-of-scope')) return 'ignored';
  if (noted('report-mode', 'hibernating', 'cluster-api', 'machine-kind-off')) return 'reported';
  const { outcomes } = taskPolicyOf(task);
  const isRefused = noted('single-node', 'last-node', 'control-plane') || (isFenceTask(task) && noted('not-fenced'));
  if (isRefused) return task.whole ? 'reported' : outcomes.refused;
  if (seen.isGroupGone && isHookTask(task)) return 'gone';
  if (seen.hasReleased && (isHookTask(task) || task.whole)) return 'released';
  if (task.machine && !machineOf(snapshot)) return 'finished';
  if (seen.hasRemovedHook && seen.hadWork) return 'handed-over';
  if (!snapshot.node) {
    if (seen.hasDeletedNode) return 'freed';
    return task.node ? 'gone' : 'nothing';
  }
  if (seen.hasRestored) return outcomes.restored;
  const kind = ownKindOf(task);
  const own = kind ? ofKind(causes, kind) : causes;
  if (own.some(({ state }) => state === 'drained')) return outcomes.drained;
  if (own.some(isOpen)) return 'scheduled';
  return seen.hadWork && !own.some(isLive) ? 'undone' : 'nothing';
}
