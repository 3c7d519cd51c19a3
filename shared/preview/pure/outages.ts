import { budgetsOf } from '../../decide/facts/budgets.js';
import { isNodeService } from '../../decide/facts/pods.js';
import {
  deploymentOf,
  groupByWorkload,
  hasNoSurvivor,
  isServing,
  isTooTight,
  leavingNodes,
} from '../../decide/facts/replicas.js';
import { delayOf, namespaceObstacle, ownObstacle } from '../../decide/index.js';
import type { Budget, Pod } from '../../model/cluster.js';
import { type DrainOptions, NO_CONTENTS, type Snapshot } from '../../model/decision.js';
import type { ForetoldOutage } from '../../model/plan.js';
import type { Workloads } from '../../model/workloads.js';

/**
 * Whether the pod's eviction can cause an outage. A pod without a controller does not count, because `plan` lists it as
 * a loss.
 */
export function isServicePod(pod: Pod): boolean {
  return isServing(pod) && pod.owner !== undefined && !pod.runsToCompletion && !isNodeService(pod);
}

/** The workloads that the drain would leave with no Ready pod, less those that it surges. */
export function foretellOutages(
  leaving: readonly Pod[],
  snapshot: Snapshot,
  options: Pick<DrainOptions, 'force' | 'surge'>,
): ForetoldOutage[] {
  const { budgets, workloads: byNamespace } = snapshot.contents ?? NO_CONTENTS;
  const nodes = leavingNodes(snapshot);
  return [...groupByWorkload(leaving.filter(isServicePod))]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([workload, pods]): ForetoldOutage[] => {
      const [pod] = pods;
      const workloads = pod && byNamespace.get(pod.namespace);
      if (!pod || !workloads || !hasNoSurvivor(pod, workloads, nodes)) return [];
      const budget = options.force ? undefined : budgetsOf(pod, budgets).find(({ desired }) => desired > 0);
      // Such a budget lets the pods go one after another, each once the last has been replaced.
      if (budget && !isTooTight(budget, workloads)) return [];
      const hindrance = hindranceOf(pod, budgets, workloads);
      return options.surge && !hindrance ? [] : [{ workload, pods, heldBy: budget?.key, hindrance }];
    });
}

function hindranceOf(pod: Pod, budgets: readonly Budget[], workloads: Workloads): ForetoldOutage['hindrance'] {
  if (pod.detached) return undefined;
  const obstacle = ownObstacle(pod, budgets) ?? namespaceObstacle(pod, workloads);
  const deployment = deploymentOf(pod, workloads);
  if (obstacle || !deployment || !workloads.surroundings)
    return obstacle ?? { kind: 'unread', message: workloads.denial };
  return delayOf(pod, workloads, deployment) === 'unsettled' ? { kind: 'unsettled' } : undefined;
}
