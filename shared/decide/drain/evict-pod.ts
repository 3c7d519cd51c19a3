import type { Reply, Sending } from '../../model/attempt.js';
import type { Reason } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import { combine, type Decision, type DrainOptions, type NodeContents, type PodAction } from '../../model/decision.js';
import { SECOND } from '../../time.js';
import { budgetsOf, budgetsReason, type Spent, spend, versionsOf } from '../facts/budgets.js';
import { fullGrace, graceWithin, MARGIN } from '../facts/deadlines.js';
import { objectionOf, podObject, waitsToComplete } from '../facts/pods.js';

/** A request that has had no answer or no effect for this long is reported as a blocker. */
const SLOW = 5 * SECOND;
/**
 * At its last moment, a pod waits only this long for its eviction to take effect, and is then deleted. This is less
 * than `MARGIN`.
 */
const LAST_WAIT = 1.5 * SECOND;

export interface PodContext {
  readonly contents: NodeContents;
  readonly options: DrainOptions;
  readonly spent: Spent;
  /** This pod's own deadline. */
  readonly deadline?: number;
  readonly dueAt?: number;
  readonly isDue: boolean;
  /** What the pod waits for, if it waits for a surge. */
  awaitSurge(): Partial<Decision> | undefined;
}

type PodDecision = Partial<Decision>;

/** Decides what to do about one pod that is next to leave and has not yet been told to stop. */
export function askToLeave(pod: Pod, context: PodContext): PodDecision {
  const { contents, options, isDue, dueAt } = context;
  const { now } = options;
  const attempt = contents.attempts.get(pod.uid);
  if (attempt?.kind === 'sending') return awaitReply(pod, attempt, context);
  if (attempt?.kind === 'accepted') return awaitEffect(pod, attempt, context);
  if (attempt?.kind === 'conflict' && now < attempt.retryAt) return { wakeAt: [attempt.retryAt] };

  const overrides = isDue || isForced(pod, context);
  if (attempt?.kind === 'refused') {
    // Even --force waits out throttling, because deleting the pod would skip its eviction webhooks for no good reason.
    const goesPast = isDue || (isForced(pod, context) && attempt.by !== 'throttling');
    const retryAt = inTime(attempt.retryAt, context, attempt);
    const mustWait = now < retryAt && (attempt.wasDeletion || !goesPast);
    if (mustWait) return blocked(pod, refusalReason(attempt, dueAt), context, retryAt);
    if (goesPast) return deletion(pod, context);
  }
  const hold = overrides
    ? undefined
    : (waitsToComplete(pod) ?? (options.isCertain ? undefined : objectionOf(pod, now)));
  if (hold) return blocked(pod, { ...hold, givesWayAt: dueAt }, context, hold.until);
  if (attempt?.kind === 'namespace-terminating') {
    return overrides ? deletion(pod, context) : blocked(pod, { kind: 'namespace-terminating' }, context);
  }

  const surge = context.awaitSurge();
  if (surge) return surge;
  if (pod.terms?.deletes) return deletion(pod, context);

  const budgets = budgetsOf(pod, contents.budgets);
  const refusal = attempt?.kind === 'budget' ? attempt : undefined;
  const mayAskAgain = !refusal || now >= refusal.retryAt;
  const hasBudgetChanged = refusal?.budgetVersions !== versionsOf(budgets);
  const mayPass = hasBudgetChanged || (mayAskAgain && !overrides);
  const standing = attempt?.kind === 'refused' ? blocked(pod, refusalReason(attempt, dueAt), context) : undefined;
  if (mayPass && spend(pod, budgets, context.spent))
    return combine(standing ?? {}, { actions: [eviction(pod, context)] });
  if (overrides) return deletion(pod, context);
  const waiting = standing ?? blocked(pod, budgetReason(pod, context, refusal), context, refusal?.retryAt);
  return combine(waiting, { actions: mayAskAgain && contents.asksBudgets ? [eviction(pod, context, true)] : [] });
}

/** Waits for the answer to a request. A webhook may take 30 s, but the wait ends soon after the pod's last moment. */
function awaitReply(pod: Pod, { at, isDeletion, lastReply }: Sending, context: PodContext): PodDecision {
  const { now } = context.options;
  const givesUpAt = context.isDue && !isDeletion ? at + lastWait(at, context) : Number.POSITIVE_INFINITY;
  if (now >= givesUpAt) return deletion(pod, context);
  const slowAt = Math.max(at, context.contents.backloggedAt ?? 0) + SLOW;
  const reason =
    reasonOf(pod, lastReply, context) ??
    (now >= slowAt ? { kind: 'eviction-unanswered', givesWayAt: context.dueAt } : undefined);
  return combine(reason ? blocked(pod, reason, context) : { wakeAt: [slowAt] }, {
    wakeAt: [givesUpAt].filter(Number.isFinite),
  });
}

/**
 * Handles a request that was accepted, although the pod is not terminating. Either our list is behind, or a webhook
 * turned the eviction into a dry run.
 */
function awaitEffect(pod: Pod, reply: Extract<Reply, { kind: 'accepted' }>, context: PodContext): PodDecision {
  const { now } = context.options;
  const { since, retryAt, graceSeconds } = reply;
  const patience = context.isDue && !reply.wasDeletion ? lastWait(since, context) : SLOW;
  if ((context.contents.seenAt ?? now) < since + patience) {
    const stopping = {
      kind: 'terminating',
      object: podObject(pod),
      since,
      endsAt: since + graceSeconds * SECOND,
    } as const;
    return { blockers: [stopping], wakeAt: [since + patience] };
  }
  if (context.isDue && (!reply.wasDeletion || now >= retryAt)) return deletion(pod, context);
  const waiting = blocked(pod, { kind: 'eviction-deferred', givesWayAt: context.dueAt }, context, retryAt);
  return combine(waiting, { actions: now >= retryAt ? [eviction(pod, context)] : [] });
}

function lastWait(from: number, { options: { deadline = from } }: PodContext): number {
  return deadline > from ? Math.min(LAST_WAIT, Math.max(LAST_WAIT / 3, (deadline - from) / 3)) : LAST_WAIT;
}

/** A deletion that was refused gets one more try just before the deadline, whatever the usual pause. */
function inTime(retryAt: number, { options: { deadline } }: PodContext, { at }: { at: number }): number {
  const lastTry = (deadline ?? Number.POSITIVE_INFINITY) - MARGIN;
  return at < lastTry ? Math.min(retryAt, lastTry) : retryAt;
}

function blocked(pod: Pod, reason: Reason, { options }: PodContext, wakeAt?: number): PodDecision {
  return {
    blockers: [{ ...reason, object: podObject(pod), since: options.since }],
    wakeAt: wakeAt === undefined ? [] : [wakeAt],
  };
}

function eviction(pod: Pod, { contents, options, deadline }: PodContext, isOnlySignal?: true): PodAction {
  const grace = graceWithin(pod, deadline, options.now);
  const isOwnGrace = grace === fullGrace(pod) && pod.graceSeconds > 0 && pod.terms?.graceSeconds === undefined;
  const budget = budgetsOf(pod, contents.budgets)[0]?.key;
  return { kind: 'evict', pod, graceSeconds: isOwnGrace ? undefined : grace, budget, isOnlySignal };
}

function isForced(pod: Pod, { options }: PodContext): boolean {
  return options.force || pod.terms?.deletes === true;
}

function deletion(pod: Pod, context: PodContext): PodDecision {
  const { options, deadline } = context;
  const graceSeconds = graceWithin(pod, deadline, options.now);
  return { actions: [{ kind: 'delete', pod, graceSeconds, why: isForced(pod, context) ? 'force' : 'deadline' }] };
}

/** While a request is being repeated, the pod's blocker is still the answer to the previous one. */
function reasonOf(pod: Pod, reply: Reply | undefined, context: PodContext): Reason | undefined {
  if (reply?.kind === 'refused') return refusalReason(reply, context.dueAt);
  if (reply?.kind === 'accepted') return { kind: 'eviction-deferred', givesWayAt: context.dueAt };
  const attempt = context.contents.attempts.get(pod.uid);
  const isOnlySignal = attempt?.kind === 'sending' && !attempt.spends && !attempt.isDeletion;
  return isOnlySignal ? budgetReason(pod, context, reply?.kind === 'budget' ? reply : undefined) : undefined;
}

export function refusalReason({ by, message }: Extract<Reply, { kind: 'refused' }>, givesWayAt?: number): Reason {
  return { kind: 'eviction-refused', refusedBy: by, message, givesWayAt };
}

function budgetReason(
  pod: Pod,
  { contents, dueAt: givesWayAt }: PodContext,
  refusal: { message: string } | undefined,
): Reason {
  const unknownBudget = {
    kind: 'eviction-refused',
    refusedBy: 'server',
    message: refusal?.message ?? '',
    givesWayAt,
  } as const;
  return budgetsReason(pod, budgetsOf(pod, contents.budgets), givesWayAt) ?? unknownBudget;
}
