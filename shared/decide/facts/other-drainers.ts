import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import { KARPENTER, UPSTREAM } from '../../names.js';
import { taintOf } from './nodes.js';

/** Which other controller is draining this node, judging by the Node's taints, labels and finalizers. */
export function otherDrainer(node: Node): 'karpenter' | 'node-group' | undefined {
  const isKarpenters = node.deletedAt !== undefined && node.finalizers.includes(KARPENTER.finalizer);
  if (isKarpenters || taintOf(node, KARPENTER.disrupted)) return 'karpenter';
  const isCordonedByOthers = node.isCordoned && !node.record?.cordon?.ours;
  return isInNodeGroupUpdate(node) || (UPSTREAM.nodeGroup in node.labels && isCordonedByOthers)
    ? 'node-group'
    : undefined;
}

/**
 * A node group update cannot be told from its cordon if we have cordoned the node too, so this looks for its label or
 * taint.
 */
export function isInNodeGroupUpdate(node: Node): boolean {
  const isMarked =
    node.labels[UPSTREAM.excludeFromBalancers] === 'true' || taintOf(node, UPSTREAM.nodeGroup) !== undefined;
  return UPSTREAM.nodeGroup in node.labels && isMarked;
}

/**
 * Whether another controller is taking the node away. It will not drain the node again, so any pod that landed there
 * would end with the instance.
 */
export function mustStayCordoned(node: Node, { isMachineDeleting }: Pick<Snapshot, 'isMachineDeleting'>): boolean {
  return isMachineDeleting === true || node.deletedAt !== undefined || isInNodeGroupUpdate(node);
}
