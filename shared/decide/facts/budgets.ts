import type { Blocker, Reason } from '../../model/blocker.js';
import type { Budget, Pod } from '../../model/cluster.js';
import type { NodeContents } from '../../model/decision.js';
import { selects } from './selectors.js';

export function covers(budget: Budget, pod: Pod): boolean {
  return budget.namespace === pod.namespace && budget.selector !== undefined && selects(budget.selector, pod.labels);
}

/** The budgets that the Eviction API consults for a pod. */
export function budgetsOf(pod: Pod, budgets: readonly Budget[]): Budget[] {
  return pod.phase === 'Pending' ? [] : budgets.filter((budget) => covers(budget, pod));
}

/** Whether evicting the pod takes nothing from its budget. */
export function isFree(pod: Pod, budget: Budget): boolean {
  if (pod.isReady) return false;
  return budget.letsUnreadyGo || (budget.healthy >= budget.desired && budget.desired > 0);
}

/** A string that changes when any of the budgets does, which is when a refused eviction is worth trying again. */
export function versionsOf(budgets: readonly Budget[]): string {
  return budgets.map(({ version }) => version).join();
}

/** Whether the budget allows no eviction even when every pod is healthy. */
export function neverAllows(budget: Budget): boolean {
  return !budget.isStale && budget.expected > 0 && budget.desired >= budget.expected;
}

/** For each budget, how many evictions are planned or on their way that its status does not show yet. */
export type Spent = Map<string, number>;

export function spentSoFar(leaving: readonly Pod[], { attempts, budgets }: NodeContents): Spent {
  const spent: Spent = new Map();
  for (const pod of leaving) {
    const attempt = attempts.get(pod.uid);
    if (attempt?.kind !== 'sending' || !attempt.spends) continue;
    for (const { key } of budgetsOf(pod, budgets)) spent.set(key, (spent.get(key) ?? 0) + 1);
  }
  return spent;
}

/** Says whether the pod's budget has room for its eviction, and if so counts that eviction in `spent`. */
export function spend(pod: Pod, [budget, second]: readonly Budget[], spent: Spent): boolean {
  if (!budget) return true;
  if (second) return false;
  if (isFree(pod, budget)) return true;
  const given = spent.get(budget.key) ?? 0;
  if (budget.isStale || given >= budget.allowed) return false;
  spent.set(budget.key, given + 1);
  return true;
}

/** Says why these budgets hold the pod. Returns undefined if there are none. */
export function budgetsReason(pod: Pod, budgets: readonly Budget[], givesWayAt?: number): Reason | undefined {
  const [budget, second] = budgets;
  if (!budget) return undefined;
  if (second) return { kind: 'overlapping-budgets', budgets: budgets.map(({ key }) => key).sort(), givesWayAt };
  const { key, healthy, desired } = budget;
  return { kind: 'budget', budget: key, healthy, desired, isUnready: !pod.isReady, givesWayAt };
}

/** The budgets that cannot let all these pods go at once. */
export function budgetsWithoutRoom(pods: readonly Pod[], all: readonly Budget[]): string[] {
  const spent: Spent = new Map();
  const short = pods.flatMap((pod) => {
    const budgets = budgetsOf(pod, all);
    return pod.deletion || spend(pod, budgets, spent) ? [] : budgets.map(({ key }) => key);
  });
  return [...new Set(short)].sort();
}

/** The budgets that these blockers name. */
export function holdingBudgets(blockers: readonly Blocker[], budgets: readonly Budget[] = []): Budget[] {
  const keys = new Set(blockers.flatMap((blocker) => (blocker.kind === 'budget' ? blocker.budget : [])));
  return keys.size > 0 ? budgets.filter(({ key }) => keys.has(key)) : [];
}
