import { budgetsOf, isFree } from '../../decide/facts/budgets.js';
import { deploymentOf, isTooTight } from '../../decide/facts/replicas.js';
import { wishOf } from '../../decide/index.js';
import type { Pod } from '../../model/cluster.js';
import type { NodeContents } from '../../model/decision.js';
import type { Move } from './fit/index.js';

/** What the estimate of fit needs to know of how the drain would treat this pod. */
export function moveOf(
  pod: Pod,
  { budgets, workloads: byNamespace }: NodeContents,
  { order, isSurged, isForced }: { order: number; isSurged: boolean; isForced: boolean },
): Move {
  const [budget, second] = budgetsOf(pod, budgets);
  // Two budgets are a blocker of their own, and a surge that has begun reports its own.
  const isHeld = budget && !second && !isForced && !pod.deletion && !pod.detached && !isFree(pod, budget);
  const workloads = byNamespace.get(pod.namespace);
  const deployment = workloads && deploymentOf(pod, workloads);
  const isAlways = (): boolean => wishOf(pod) === 'always' || (budget !== undefined && isTooTight(budget, workloads));
  return {
    pod,
    order,
    budget: isHeld ? budget : undefined,
    surge: isSurged && !pod.detached ? { most: deployment?.maxSurge ?? 1, isAlways: isAlways() } : undefined,
    namesItsNode: deployment?.namesItsNode,
  };
}
