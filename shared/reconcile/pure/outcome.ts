import { isManual, isOpen, ofKind, requestOf } from '../../decide/facts/causes.js';
import { isFenceTask, isHookTask, ownKindOf, type Remediation, taskPolicyOf } from '../../decide/index.js';
import type { Blocker } from '../../model/blocker.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import type { Cause, CauseKind } from '../../model/record.js';
import type { Outcome } from '../../model/result.js';
import type { Task } from '../../model/task.js';

/** What this runner has seen happen. */
export interface Witnessed {
  readonly hadWork: boolean;
  readonly hasReleased: boolean;
  readonly hasRestored: boolean;
  readonly hasDeletedNode: boolean;
  /** Our pre-drain hook was holding up the deletion of its Machine. */
  readonly hadHook: boolean;

  readonly isGroupGone?: boolean;
}

export function hasWorkLeft(task: Task, { unfinished, causes }: Pick<Remediation, 'unfinished' | 'causes'>): boolean {
  if (task.whole) return unfinished.length > 0;
  const isOwn = (kind: CauseKind): boolean =>
    kind === task.cause && (!isManual({ kind }) || ownCauses(task, causes).some(isOpen));
  return unfinished.some((work) => work === 'restore' || isOwn(work));
}

function ownCauses(task: Task, causes: readonly Cause[]): readonly Cause[] {
  const kind = ownKindOf(task);
  return kind ? ofKind(causes, kind).filter((cause) => task.whole || requestOf(cause) === task.request) : causes;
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
  if (task.cause === 'unhealthy' && noted('storm', 'not-repaired')) return 'reported';
  const { outcomes } = taskPolicyOf(task);
  const isRefused = noted('single-node', 'last-node', 'control-plane') || (isFenceTask(task) && noted('not-fenced'));
  if (isRefused) return task.whole ? 'reported' : outcomes.refused;
  if (seen.isGroupGone && isHookTask(task)) return 'gone';
  if (seen.hasReleased && (isHookTask(task) || task.whole)) return 'released';
  // The cluster says what has become of the work, because another runner may have taken its last step.
  const machine = machineOf(snapshot);
  if (task.machine && !machine) return 'finished';
  const isUndone = machine?.record?.undone || ownCauses(task, causes).some(({ state }) => state === 'undone');
  if (seen.hadHook && seen.hadWork && !machine?.hasOurHook) return 'handed-over';
  if (!snapshot.node) {
    if (seen.hasDeletedNode) return 'freed';
    return task.node ? 'gone' : 'nothing';
  }
  if (seen.hasRestored) return outcomes.restored;
  const own = ownCauses(task, causes);
  if (own.some(({ state }) => state === 'drained')) return outcomes.drained;
  if (own.some(isOpen)) return 'scheduled';
  if (!seen.hadWork) return 'nothing';
  return isUndone ? 'undone' : outcomes.restored;
}
