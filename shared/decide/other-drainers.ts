import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import { KARPENTER, UPSTREAM } from '../names.js';
import { taintOf } from './nodes.js';

/** Who else is draining this node, as far as their marks show. */
export function otherDrainer(node: Node): 'karpenter' | 'node-group' | undefined {
  const isKarpenters = node.deletedAt !== undefined && node.finalizers.includes(KARPENTER.finalizer);
  if (isKarpenters || taintOf(node, KARPENTER.disrupted)) return 'karpenter';
  const isCordonedByOthers = node.isCordoned && !node.record?.cordon?.ours;
  return isInNodeGroupUpdate(node) || (UPSTREAM.nodeGroup in node.labels && isCordonedByOthers)
    ? 'node-group'
    : undefined;
}

/** An update cordons on top of our cordon, which cannot be seen. Its label or taint can. */
function isInNodeGroupUpdate(node: Node): boolean {
  const isMarked =
    node.labels[UPSTREAM.excludeFromBalancers] === 'true' || taintOf(node, UPSTREAM.nodeGroup) !== undefined;
  return UPSTREAM.nodeGroup in node.labels && isMarked;
}

/** Pods that landed on such a node would end with its instance, because whoever takes it away does not drain it again. */
export function mustStayCordoned(node: Node, { isMachineDeleting }: Pick<Snapshot, 'isMachineDeleting'>): boolean {
  return isMachineDeleting === true || node.deletedAt !== undefined || isInNodeGroupUpdate(node);
}
