// Kubernetes keeps a volume attached for six minutes if its Node was deleted while the volume was mounted, and only a
// Node can tell it otherwise. So that Node is created again, and is then freed and deleted like any dead instance's.
import { type Decision, decision, type Snapshot } from '../model/decision.js';
import { isFreshProof } from './facts/instances.js';
import { isGuarded } from './rules/scope.js';

/** A deleted Node has no labels to match a `nodeSelector`. In a cluster with no other Node, nothing needs the volume. */
export function mayRecreateNodes({ config, nodes }: Pick<Snapshot, 'config' | 'nodes'>): boolean {
  return nodes.length > 0 && isGuarded('dead-instance', { config });
}

export function decideLostNode(snapshot: Snapshot): Decision | undefined {
  const { lostNode, proof, now } = snapshot;
  if (!lostNode || !mayRecreateNodes(snapshot)) return undefined;
  if (!isFreshProof(proof, now)) return decision({ actions: [{ kind: 'check-instance' }] });
  // The new Node would be too young for EC2's silence to prove anything, so EC2 must still list the instance.
  const isTerminated = proof?.instance?.id === lostNode.instanceId && proof.state === 'terminated';
  return isTerminated ? decision({ actions: [{ kind: 'recreate-node', lostNode }] }) : undefined;
}
