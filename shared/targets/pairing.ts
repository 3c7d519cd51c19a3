import { machineObject } from '../decide/facts/machine-kinds.js';
import type { Reason } from '../model/blocker.js';
import type { Machine, Node } from '../model/cluster.js';
import { CLUSTER_API } from '../names.js';

/** Matches by instance id or UID, never by name, because a name may have passed to another instance. */
export function belongTogether(node: Node, machine: Machine): boolean {
  if (node.instanceId && machine.instanceId) return node.instanceId === machine.instanceId;
  return machine.nodeUid === node.uid;
}

/** A node can have Machines of two kinds, as under Karpenter's Cluster API provider. One that is being deleted counts first. */
export function machineFor(node: Node, machines: readonly Machine[]): Machine | undefined {
  const own = machines.filter((machine) => belongTogether(node, machine));
  return own.find(({ deletedAt }) => deletedAt !== undefined) ?? own[0];
}

/**
 * The Machines that drainward may act on. Of an OpenShift Machine and its Cluster API twin, that is the one in charge. A
 * management cluster also holds other clusters' Machines, which would look as if they had no Node.
 */
export function actingMachines(machines: readonly Machine[], nodes: readonly Node[]): Machine[] {
  const clusterApi = machines.filter(({ kind }) => kind === 'cluster-api');
  if (clusterApi.length === 0) return [...machines];
  const clusterOf = ({ namespace, clusterName }: Machine): string => `${namespace}/${clusterName}`;
  const instances = new Set(nodes.flatMap(({ instanceId }) => instanceId ?? []));
  const ownClusters = new Set(clusterApi.filter(({ instanceId = '' }) => instances.has(instanceId)).map(clusterOf));
  const openShift = new Map(
    machines.filter(({ kind }) => kind === 'openshift').map((machine) => [machine.name, machine]),
  );
  const twins = new Set(
    clusterApi.filter(({ namespace }) => namespace === CLUSTER_API.twinNamespace).map(({ name }) => name),
  );
  return machines.filter((machine) => {
    if (machine.kind === 'openshift') return machine.authority !== 'ClusterAPI' || !twins.has(machine.name);
    if (machine.kind !== 'cluster-api') return true;
    if (machine.namespace !== CLUSTER_API.twinNamespace) return ownClusters.has(clusterOf(machine));
    const twin = openShift.get(machine.name);
    return !twin || twin.authority === 'ClusterAPI';
  });
}

/**
 * Reports a Node that names a Machine which cannot be read from this cluster. Such a Machine is never assumed to be
 * gone.
 */
export function outOfReach(node: Node | undefined, machine: Machine | undefined): Reason | undefined {
  return node?.claimedBy && !machine
    ? { kind: 'machine-out-of-reach', machine: machineObject(node.claimedBy) }
    : undefined;
}
