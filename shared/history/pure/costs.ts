import { formatDuration } from '../../config/duration.js';
import { budgetsOf } from '../../decide/facts/budgets.js';
import { dirsAtRisk, hasExited, isBare, podObject } from '../../decide/facts/pods.js';
import type { Cost, CostKind } from '../../model/account.js';
import type { Blocker } from '../../model/blocker.js';
import type { Budget, Pod } from '../../model/cluster.js';
import type { PodAction } from '../../model/decision.js';
import { SECOND } from '../../time.js';

export type Price = Omit<Cost, 'at' | 'kind'> & Pick<Cost, 'object' | 'what'> & { readonly kind: CostKind };

/** What is lost or overridden if this eviction or deletion goes through. */
export function costsOf(action: PodAction, budgets: readonly Budget[]): Price[] {
  const { pod, graceSeconds = pod.graceSeconds } = action;
  const why = action.kind === 'delete' ? action.why : undefined;
  const passed = why === 'deadline' || why === 'force' ? budgetsOf(pod, budgets).map(({ key }) => key) : [];
  const because = why === 'force' ? 'on request' : 'to meet the deadline';
  // A pod that is stopping already keeps its grace, and is lost whatever drainward does.
  const isAsked = !pod.deletion || why === 'dead-instance';
  const dirs = dirsAtRisk(pod);
  const costs: [CostKind, string | false][] = [
    [
      'budget-overridden',
      passed.length > 0 && `was deleted past PodDisruptionBudget ${passed.join(' and ')}, ${because}`,
    ],
    ['pod-forced', why === 'dead-instance' && 'was deleted with no grace, because its instance was down'],
    [
      'pod-forced',
      (why === 'deadline' || why === 'force') && passed.length === 0 && `was deleted instead of evicted, ${because}`,
    ],
    [
      'grace-cut',
      isAsked &&
        why !== 'dead-instance' &&
        graceSeconds < pod.graceSeconds &&
        `had ${graceSeconds}s of its ${pod.graceSeconds}s of grace`,
    ],
    ['bare-pod-lost', isAsked && isBare(pod) && 'is lost, because no controller replaces it'],
    ['empty-dir-lost', isAsked && dirs.length > 0 && `lost the data in emptyDir ${dirs.join(', ')}`],
  ];
  return costs.flatMap(([kind, what]) => (what ? [{ kind, object: podObject(pod), what }] : []));
}

export function costsIn(notes: readonly Blocker[], now: number): Price[] {
  return notes.flatMap((note): Price[] => {
    const { object } = note;
    if (note.kind === 'volume-left')
      return [{ kind: note.kind, object, what: `still had volume ${note.volume} attached` }];
    if (note.kind !== 'outlives-deadline' || now < note.deadline) return [];
    const what = `was still running at the deadline, because it was stopping already with a grace that lasted ${formatDuration(note.endsAt - note.deadline)} longer`;
    return [{ kind: 'outlived-deadline', object, what }];
  });
}

/**
 * A shorter grace costs nothing if the pod stops within it. This settles each such cost whose pod has ended, or has
 * used its grace up. `seen` has the pods that this runner has seen stopping.
 */
export function settledGraces(
  costs: readonly Cost[],
  pods: readonly Pod[],
  now: number,
  seen: ReadonlySet<string>,
): Cost[] {
  return costs.flatMap(({ dueAt, isUnconfirmed, ...cost }): Cost[] => {
    if (!dueAt || !isUnconfirmed) return [];
    const pod = pods.find((each) => podObject(each) === cost.object);
    const [due, isRunning] = [Date.parse(dueAt), pod !== undefined && !hasExited(pod)];
    if (isRunning) return now >= due ? [cost] : [];
    const endedBy = pod?.exitedAt ? Math.min(now, pod.exitedAt + SECOND) : now;
    if (endedBy < due) return [{ ...cost, isVoid: true }];
    // A pod that went while no runner looked may have ended in time.
    return pod || seen.has(cost.object) ? [cost] : [];
  });
}

/** The budgets that a forced hand-over goes past, since the pods that stay end with the instance. */
export function costsOfSkipping(holds: readonly Blocker[]): Price[] {
  return holds.flatMap((hold): Price[] => {
    const budgets = hold.kind === 'budget' ? [hold.budget] : hold.kind === 'overlapping-budgets' ? hold.budgets : [];
    const what = `was left to end with its instance, past PodDisruptionBudget ${budgets.join(' and ')}, on request`;
    return budgets.length > 0 ? [{ kind: 'budget-overridden', object: hold.object, what }] : [];
  });
}
