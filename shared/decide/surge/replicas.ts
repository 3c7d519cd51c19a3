import { groupBy } from '../../group.js';
import type { Pod } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Deployment, ReplicaSet, Workloads } from '../../model/workloads.js';
import { UPSTREAM } from '../../names.js';
import { isOpen, recordedCauses } from '../causes/states.js';
import { standingCordon } from '../nodes.js';
import { hasExited, stayReason, workloadOf } from '../pods.js';

/** The names of the nodes whose pods are all about to go: this one, and those of every other drain. */
export function leavingNodes({ node, nodes, alsoLeaving = [] }: Snapshot): Set<string> {
  const draining = nodes.filter((other) => standingCordon(other) && recordedCauses(other).some(isOpen));
  return new Set([...alsoLeaving, ...[...draining, ...(node ? [node] : [])].map(({ name }) => name)]);
}

export function isServing(pod: Pod): boolean {
  return pod.isReady && !pod.deletion;
}

/** The pods of the same workload that are not on their way out, this one included. */
export function replicasOf(pod: Pod, { pods }: Workloads): Pod[] {
  return (pods.get(workloadOf(pod)) ?? []).filter((other) => !other.deletion && !hasExited(other));
}

/** Whether the workload has no Ready pod that outlasts the drains. */
export function hasNoSurvivor(pod: Pod, workloads: Workloads, leaving: ReadonlySet<string>): boolean {
  return !replicasOf(pod, workloads).some(
    (other) => other.isReady && (!leaving.has(other.node ?? '') || stayReason(other)),
  );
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
