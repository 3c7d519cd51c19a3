import { type Attempt, refusedSince } from '../../model/attempt.js';
import type { Blocker } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import { combine, type Decision, type NodeContents } from '../../model/decision.js';
import { SECOND } from '../../time.js';
import { spentSoFar } from '../facts/budgets.js';
import { shorterGrace } from '../facts/deadlines.js';
import { hasOwnOrder, podObject, TIERS } from '../facts/pods.js';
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
    const deadline = schedule.deadlineOf(pod);
    if (pod.deletion) return awaitEnd(pod, pod.deletion, contents.attempts.get(pod.uid), deadline, now);
    const dueAt = schedule.dueAt(pod);
    const isDue = dueAt !== undefined && now >= dueAt;
    const isAsked = isDue || (hasTurn(pod) && !isUncordoned);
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

function awaitEnd(
  pod: Pod,
  { endsAt, graceSeconds: given }: NonNullable<Pod['deletion']>,
  attempt: Attempt | undefined,
  deadline: number | undefined,
  now: number,
): Partial<Decision> {
  const blockers = [{ kind: 'terminating', object: podObject(pod), since: endsAt - given * SECOND, endsAt } as const];
  const graceSeconds = deadline === undefined ? undefined : shorterGrace(pod, deadline, now);
  if (graceSeconds === undefined || attempt?.kind === 'sending') return { blockers };
  if (attempt?.kind === 'accepted' && attempt.graceSeconds <= graceSeconds) return { blockers };
  const hasFailed = attempt?.kind === 'conflict' || (attempt?.kind === 'refused' && attempt.wasDeletion);
  if (hasFailed && now < attempt.retryAt) return { blockers, wakeAt: [attempt.retryAt] };
  return { blockers, actions: [{ kind: 'delete', pod, graceSeconds, why: 'shorten' }] };
}
