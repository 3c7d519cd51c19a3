import type { Reason } from '../../model/blocker.js';
import type { Budget, Pod } from '../../model/cluster.js';
import { combine, type Decision, type NodeContents, type PodAction } from '../../model/decision.js';
import { objectionOf, orderOf, podObject, waitsToComplete } from '../pods.js';
import { budgetsOf, isFree, versionsOf } from './budgets.js';
import { fullGrace, graceWithin, lastMoment, shorterGrace } from './deadline.js';
import type { DrainOptions } from './stage.js';

type Part = Partial<Decision>;

/** How much of each budget this decision has given away, and which budgets the server has been asked about. */
interface Ledger {
  readonly spent: Map<string, number>;
  readonly asked: Set<string>;
}

/** Evicts the first tier that still has pods, and any pod whose last moment has come. */
export function decideEvictions(leaving: readonly Pod[], contents: NodeContents, options: DrainOptions): Decision {
  const tier = Math.min(...leaving.map(orderOf));
  const ledger = openLedger(leaving, contents);
  const parts = leaving.toSorted(byUrgency).map((pod): Part => {
    if (pod.deletion) return awaitEnd(pod, pod.deletion, contents, options);
    const dueAt = options.deadline === undefined ? undefined : lastMoment(pod, options.deadline);
    const isDue = dueAt !== undefined && options.now >= dueAt;
    const part = isDue || orderOf(pod) === tier ? askToLeave(pod, { contents, options, ledger, dueAt, isDue }) : {};
    return combine(part, { wakeAt: dueAt === undefined ? [] : [dueAt] });
  });
  return combine(...parts);
}

/** A scarce budget goes to the pod that needs the longest to stop. */
function byUrgency(a: Pod, b: Pod): number {
  return b.graceSeconds - a.graceSeconds || (a.key < b.key ? -1 : 1);
}

function openLedger(leaving: readonly Pod[], { attempts, budgets }: NodeContents): Ledger {
  const ledger: Ledger = { spent: new Map(), asked: new Set() };
  for (const pod of leaving) {
    const attempt = attempts.get(pod.uid);
    for (const { key } of attempt ? budgetsOf(pod, budgets) : []) {
      ledger.asked.add(key);
      if (attempt?.kind === 'sending') ledger.spent.set(key, (ledger.spent.get(key) ?? 0) + 1);
    }
  }
  return ledger;
}

function awaitEnd(
  pod: Pod,
  deletion: NonNullable<Pod['deletion']>,
  { attempts }: NodeContents,
  options: DrainOptions,
): Part {
  const { endsAt } = deletion;
  const since = endsAt - deletion.graceSeconds * 1000;
  const blockers = [{ kind: 'terminating', object: podObject(pod), since, endsAt } as const];
  const graceSeconds = options.deadline === undefined ? undefined : shorterGrace(pod, options.deadline, options.now);
  const attempt = attempts.get(pod.uid);
  if (graceSeconds === undefined || attempt?.kind === 'sending') return { blockers };
  if (attempt?.kind === 'accepted' && attempt.graceSeconds <= graceSeconds) return { blockers };
  if (attempt && 'retryAt' in attempt && attempt.kind !== 'budget' && options.now < attempt.retryAt) {
    return { blockers, wakeAt: [attempt.retryAt] };
  }
  return { blockers, actions: [{ kind: 'delete', pod, graceSeconds, why: 'shorten' }] };
}

interface Context {
  readonly contents: NodeContents;
  readonly options: DrainOptions;
  readonly ledger: Ledger;
  readonly dueAt?: number;
  readonly isDue: boolean;
}

function askToLeave(pod: Pod, context: Context): Part {
  const { contents, options, ledger, dueAt, isDue } = context;
  const { now } = options;
  const blocked = (reason: Reason, wakeAt?: number): Part => ({
    blockers: [{ ...reason, object: podObject(pod), since: options.since }],
    wakeAt: wakeAt === undefined ? [] : [wakeAt],
  });
  const attempt = contents.attempts.get(pod.uid);
  if (attempt?.kind === 'sending') return {};
  if (attempt?.kind === 'retry' && now < attempt.retryAt) return { wakeAt: [attempt.retryAt] };
  const overrides = isDue || options.force;
  if (attempt?.kind === 'refused' && now < attempt.retryAt && (attempt.wasDeletion || !overrides)) {
    const wakeAt = attempt.retryAt;
    return blocked({ kind: 'eviction-refused', message: attempt.message, givesWayAt: dueAt }, wakeAt);
  }

  const hold = overrides
    ? undefined
    : (waitsToComplete(pod) ?? (options.isCertain ? undefined : objectionOf(pod, now)));
  if (hold) return blocked({ kind: hold.kind, givesWayAt: dueAt }, hold.until);

  const budgets = budgetsOf(pod, contents.budgets);
  const refusal = attempt?.kind === 'budget' && attempt.budgetVersions === versionsOf(budgets) ? attempt : undefined;
  const isRefused = refusal !== undefined && now < refusal.retryAt;
  const wasTurnedDown = refusal || attempt?.kind === 'refused' || attempt?.kind === 'namespace-terminating';
  if (!isRefused && !(overrides && wasTurnedDown)) {
    if (attempt?.kind === 'namespace-terminating') return blocked({ kind: 'namespace-terminating' });
    if (spend(pod, budgets, ledger)) return { actions: [eviction(pod, budgets, options)] };
  }
  if (overrides) {
    const graceSeconds = graceWithin(pod, options.deadline, now);
    return { actions: [{ kind: 'delete', pod, graceSeconds, why: options.force ? 'force' : 'deadline' }] };
  }
  const waiting = blocked(budgetReason(pod, budgets, refusal?.message ?? '', dueAt), refusal?.retryAt);
  return combine(waiting, {
    actions: !isRefused && shouldAsk(budgets, context) ? [eviction(pod, budgets, options)] : [],
  });
}

function spend(pod: Pod, budgets: readonly Budget[], { spent, asked }: Ledger): boolean {
  const [budget, second] = budgets;
  if (!budget) return true;
  if (second) return false;
  if (isFree(pod, budget)) return true;
  const given = spent.get(budget.key) ?? 0;
  if (budget.isStale || given >= budget.allowed) return false;
  spent.set(budget.key, given + 1);
  asked.add(budget.key);
  return true;
}

/** The server has the last word, so it is asked once for each budget. After that, the budget's watch says when. */
function shouldAsk([budget]: readonly Budget[], { contents, ledger }: Context): boolean {
  if (!budget || !contents.asksBudgets || ledger.asked.has(budget.key)) return false;
  ledger.asked.add(budget.key);
  return true;
}

function eviction(pod: Pod, budgets: readonly Budget[], { deadline, now }: DrainOptions): PodAction {
  const grace = graceWithin(pod, deadline, now);
  const isOwnGrace = grace === fullGrace(pod) && pod.graceSeconds > 0;
  return { kind: 'evict', pod, graceSeconds: isOwnGrace ? undefined : grace, budget: budgets[0]?.key };
}

function budgetReason(pod: Pod, budgets: readonly Budget[], message: string, givesWayAt?: number): Reason {
  const [budget, second] = budgets;
  if (!budget) return { kind: 'eviction-refused', message, givesWayAt };
  if (second) return { kind: 'overlapping-budgets', budgets: budgets.map(({ key }) => key).sort(), givesWayAt };
  const { key, healthy, desired } = budget;
  return { kind: 'budget', budget: key, healthy, desired, isUnready: !pod.isReady, givesWayAt };
}
