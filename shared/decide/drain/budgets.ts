import type { Budget, Pod } from '../../model/cluster.js';
import { selects } from '../selectors.js';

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

/** Changes whenever a refusal might be answered differently. */
export function versionsOf(budgets: readonly Budget[]): string {
  return budgets.map(({ version }) => version).join();
}

/** Allows nothing even when every pod is healthy. */
export function neverAllows(budget: Budget): boolean {
  return !budget.isStale && budget.expected > 0 && budget.desired >= budget.expected;
}
