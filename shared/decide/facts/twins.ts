import { groupBy } from '../../group.js';
import type { Node } from '../../model/cluster.js';
import { isSilent } from './nodes.js';

// An instance that registers again under another name has two Nodes, called twins. The first stays until somebody
// deletes it, and says nothing true about the instance any more.

/** Of the Nodes that one instance has registered, the one whose kubelet is alive, or else the newest. */
export function liveliest(nodes: readonly Node[]): Node | undefined {
  return nodes.toSorted(
    (a, b) => Number(isSilent(a)) - Number(isSilent(b)) || b.createdAt - a.createdAt || (a.uid < b.uid ? -1 : 1),
  )[0];
}

/** A sweep asks about each of thousands of Nodes, all with the same list. */
const byInstance = new WeakMap<readonly Node[], Map<string, Node[]>>();

/** The other Nodes of the same instance. */
export function twinsOf({ instanceId, uid }: Node, nodes: readonly Node[]): Node[] {
  const groups = byInstance.get(nodes) ?? groupBy(nodes, (node) => node.instanceId ?? '');
  byInstance.set(nodes, groups);
  return (instanceId && groups.get(instanceId)?.filter((other) => other.uid !== uid)) || [];
}

/** The Node that counts for this one's instance. */
export function liveTwinOf(node: Node, nodes: readonly Node[]): Node {
  return liveliest([node, ...twinsOf(node, nodes)]) ?? node;
}

export function isStaleTwin(node: Node, nodes: readonly Node[]): boolean {
  return liveTwinOf(node, nodes) !== node;
}
