import { refusedSince } from '../../model/attempt.js';
import type { Blocker } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import { combine, type Decision, type NodeContents } from '../../model/decision.js';
import { SECOND } from '../../time.js';
import { spentSoFar } from '../facts/budgets.js';
import { endAfter } from '../facts/deadlines.js';
import { hasOwnOrder, isAwaitedJob, podObject, TIERS } from '../facts/pods.js';
import { type SurgeContext, surgeOf } from '../surge/surge.js';
import { askToLeave } from './evict-pod.js';
import { type Schedule, scheduleOf } from './schedule.js';

/** Evicts the first tier that still has pods, and any pod whose last moment has come. */
export function decideEvictions(
  leaving: readonly Pod[],
  context: SurgeContext,
  schedule: Schedule = scheduleOf(leaving, context.options),
): Decision & { readonly awaitingSurge: readonly Pod[] } {
  const { contents, options } = context;
  const awaitingSurge: Pod[] = [];
  const notes: Blocker[] = [];
  const { now, isUncordoned } = options;
  const tier = Math.min(...leaving.map(schedule.orderOf));
  const criticalGoesAt = allRefusedSince(leaving, contents, schedule) + context.snapshot.config.timings.deadlockAfter;
  const hasTurn = (pod: Pod): boolean =>
    schedule.orderOf(pod) === tier ||
    (now >= criticalGoesAt && schedule.orderOf(pod) === TIERS.critical && !hasOwnOrder(pod));
  const spent = spentSoFar(leaving, contents);
  const parts = leaving.toSorted(byUrgency).map((pod): Partial<Decision> => {
    if (pod.deletion) return awaitEnd(pod, pod.deletion, options.deadline);
    const deadline = schedule.deadlineOf(pod);
    const dueAt = schedule.dueAt(pod);
    const isDue = dueAt !== undefined && now >= dueAt;
    if (!isDue && isAwaitedJob(pod, options)) {
      const givesWayAt = Math.min(dueAt ?? Number.POSITIVE_INFINITY, options.jobsEndAt ?? now);
      const blocker = { kind: 'job-running', object: podObject(pod), since: options.since, givesWayAt } as const;
      return { blockers: [blocker], wakeAt: [givesWayAt] };
    }
    const isAsked = isDue || (hasTurn(pod) && !isUncordoned && !schedule.awaitsUnmounts(pod));
    const awaitSurge = (): Partial<Decision> | undefined => {
      const surge = surgeOf(pod, dueAt, context);
      if (surge.kind === 'given-up') notes.push({ kind: 'surge-given-up', object: podObject(pod), since: now });
      if (surge.kind !== 'waiting') return undefined;
      awaitingSurge.push(pod);
      return surge.decision;
    };
    return combine(isAsked ? askToLeave(pod, { contents, options, spent, deadline, dueAt, isDue, awaitSurge }) : {}, {
      wakeAt: dueAt === undefined ? [] : [dueAt],
    });
  });
  return {
    ...combine(...parts, { notes, wakeAt: Number.isFinite(criticalGoesAt) ? [criticalGoesAt] : [] }),
    awaitingSurge,
  };
}

/**
 * Since when the system-critical tier has waited only for applications whose evictions are being refused. It always
 * waits for a pod with an explicit order.
 */
function allRefusedSince(leaving: readonly Pod[], { attempts }: NodeContents, schedule: Schedule): number {
  const never = Number.POSITIVE_INFINITY;
  if (!leaving.some((pod) => schedule.orderOf(pod) === TIERS.critical)) return never;
  const since = leaving
    .filter((pod) => schedule.orderOf(pod) < TIERS.critical)
    .map((pod) => (pod.deletion || hasOwnOrder(pod) ? never : (refusedSince(attempts.get(pod.uid)) ?? never)));
  return Math.max(...since);
}

/** When a budget has room for only some pods, the pod with the longest grace goes first. */
function byUrgency(a: Pod, b: Pod): number {
  return b.graceSeconds - a.graceSeconds || (a.key < b.key ? -1 : 1);
}

/** A kubelet keeps the first grace that it hears, so a pod that is stopping can only be waited for. */
function awaitEnd(pod: Pod, deletion: NonNullable<Pod['deletion']>, deadline: number | undefined): Partial<Decision> {
  const about = { object: podObject(pod), since: deletion.endsAt - deletion.graceSeconds * SECOND };
  const blockers = [{ kind: 'terminating', ...about, endsAt: deletion.endsAt } as const];
  const endsAt = deadline === undefined ? undefined : endAfter(pod, deadline);
  if (deadline === undefined || endsAt === undefined) return { blockers };
  return { blockers, notes: [{ kind: 'outlives-deadline', ...about, endsAt, deadline }], wakeAt: [deadline] };
}
