import { formatDuration } from '../../config/duration.js';
import { budgetsOf } from '../../decide/facts/budgets.js';
import { isBare, podObject } from '../../decide/facts/pods.js';
import type { Cost, CostKind } from '../../model/account.js';
import type { Blocker } from '../../model/blocker.js';
import type { Budget } from '../../model/cluster.js';
import type { PodAction } from '../../model/decision.js';

export type Price = Pick<Cost, 'object' | 'what'> & { readonly kind: CostKind };

/** What is lost or overridden if this eviction or deletion goes through. */
export function costsOf(action: PodAction, budgets: readonly Budget[]): Price[] {
  const { pod, graceSeconds = pod.graceSeconds } = action;
  const why = action.kind === 'delete' ? action.why : undefined;
  const passed = why === 'deadline' || why === 'force' ? budgetsOf(pod, budgets).map(({ key }) => key) : [];
  const because = why === 'force' ? 'on request' : 'to meet the deadline';
  // A pod that is stopping already keeps its grace, and is lost whatever drainward does.
  const isAsked = !pod.deletion || why === 'dead-instance';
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
    ['empty-dir-lost', isAsked && pod.emptyDirs.length > 0 && `lost the data in emptyDir ${pod.emptyDirs.join(', ')}`],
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
