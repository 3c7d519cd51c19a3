import { groupBy } from '../../group.js';
import type { Budget, Node, Pod } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Deployment, ReplicaSet, Workloads } from '../../model/workloads.js';
import { UPSTREAM } from '../../names.js';
import { covers, neverAllows } from './budgets.js';
import { isOpen, recordedCauses } from './causes.js';
import { standingCordon } from './nodes.js';
import { hasExited, stayReason, workloadOf } from './pods.js';

/** Set while other drains can see that the node is leaving. It differs each time that the node begins to leave. */
export function leavingMark(node: Node): string | undefined {
  const cordon = standingCordon(node);
  const causes = recordedCauses(node)
    .filter(isOpen)
    .map(({ kind, occurrence }) => `${kind} ${occurrence}`);
  return cordon && causes.length > 0 ? [cordon.at, ...causes].join() : undefined;
}

/** The names of the nodes whose pods are all about to go: this one, and those of every other drain. */
export function leavingNodes({ node, nodes, alsoLeaving = [] }: Snapshot): Set<string> {
  const draining = nodes.filter((each) => each.isCordoned && leavingMark(each));
  return new Set([...alsoLeaving, ...[...draining, ...(node ? [node] : [])].map(({ name }) => name)]);
}

export function isServing(pod: Pod): boolean {
  return pod.isReady && !pod.deletion;
}

function isReplica(pod: Pod): boolean {
  return !pod.deletion && !hasExited(pod);
}

/** The pods of the same workload that are not on their way out, this one included. */
export function replicasOf(pod: Pod, { pods }: Workloads): Pod[] {
  // The namespace's list can lag behind the node's, and a detached pod must not be taken for its own replacement.
  return (pods.get(workloadOf(pod)) ?? []).map((other) => (other.uid === pod.uid ? pod : other)).filter(isReplica);
}

/** Whether the workload has no Ready pod that outlasts the drains. */
export function hasNoSurvivor(pod: Pod, workloads: Workloads, leaving: ReadonlySet<string>): boolean {
  return !replicasOf(pod, workloads).some(
    (other) => other.isReady && (!leaving.has(other.node ?? '') || stayReason(other)),
  );
}

/**
 * Whether the budget allows no eviction at this number of replicas. A budget with a plain `minAvailable` expects every
 * pod that it selects, even one that has finished, is stopping or is detached, so its replicas are counted here.
 */
export function isTooTight(budget: Budget, workloads: Workloads | undefined): boolean {
  if (!budget.countsPods || !workloads) return neverAllows(budget);
  const replicas = [...workloads.pods.values()].flatMap((pods) =>
    pods.filter((pod) => covers(budget, pod) && isReplica(pod) && !pod.detached),
  );
  return neverAllows({ ...budget, expected: replicas.length || budget.expected });
}

export function replicaSetOf({ owner }: Pod, { controllers }: Workloads): ReplicaSet | undefined {
  return controllers?.replicaSets.find(({ uid }) => uid === owner?.uid);
}

export function deploymentOf(pod: Pod, workloads: Workloads): Deployment | undefined {
  const replicaSet = replicaSetOf(pod, workloads);
  return replicaSet?.selectsOnHash
    ? workloads.controllers?.deployments.find(({ uid }) => uid === replicaSet.deploymentUid)
    : undefined;
}

/** Judges by the pod alone, without reading its ReplicaSet. */
export function mayBelongToDeployment(pod: Pod): boolean {
  return pod.owner?.kind === 'ReplicaSet' && (UPSTREAM.templateHash in pod.labels || pod.detached !== undefined);
}

export function groupByWorkload(pods: readonly Pod[]): Map<string, Pod[]> {
  return groupBy(pods, workloadOf);
}
