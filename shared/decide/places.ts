import type { Config } from '../config/schema.js';
import type { Node } from '../model/cluster.js';
import { policyOf } from './causes/index.js';
import { isOpen, recordedCauses } from './causes/states.js';
import { leavesNoNode } from './nodes.js';

/** How many voluntary drains may run at once. */
export function placeCount({ maxVoluntaryDrains: { amount, isPercent } }: Config, nodeCount: number): number {
  return isPercent ? Math.ceil((amount * nodeCount) / 100) : amount;
}

/** A claim lasts while its node is cordoned, or is about to be. So a killed runner leaks no place. */
function holdsPlace(node: Node): boolean {
  const wants = recordedCauses(node).some((cause) => isOpen(cause) && policyOf(cause).takesPlace);
  return node.isCordoned || (wants && !node.record?.cordon);
}

/** The claims to store so that `node` has a place, or nothing if it must wait. `nodes` must be newer than `places`. */
export function claimPlace(
  node: Node,
  places: readonly string[],
  nodes: readonly Node[],
  config: Config,
): string[] | undefined {
  const holders = nodes.filter((other) => other.uid !== node.uid && places.includes(other.uid) && holdsPlace(other));
  if (holders.length >= placeCount(config, nodes.length) || leavesNoNode([node, ...holders], nodes)) return undefined;
  return [...holders, node].map(({ uid }) => uid);
}
