import type { Config } from '../config/schema.js';
import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import { isDue, policyOf } from './causes/index.js';
import { isOpen, recordedCauses } from './causes/states.js';
import { leavesNoNode } from './nodes.js';

/** How many voluntary drains may run at once. */
export function placeCount({ maxVoluntaryDrains: { amount, isPercent } }: Config, nodeCount: number): number {
  return isPercent ? Math.ceil((amount * nodeCount) / 100) : amount;
}

type Clock = Pick<Snapshot, 'config' | 'now' | 'nodeCount'>;

/** A claim lasts while its node has our cordon, or is about to get it. So a killed runner leaks no place. */
function holdsPlace(node: Node, clock: Clock): boolean {
  if (node.record?.cordon) return node.isCordoned;
  return recordedCauses(node).some(
    (cause) => isOpen(cause) && !cause.isPutOff && policyOf(cause).takesPlace && isDue(cause, clock),
  );
}

export function canHavePlace(node: Node, snapshot: Snapshot): boolean {
  return claimPlace(node, snapshot.state?.places ?? [], snapshot.nodes, snapshot) !== undefined;
}

/** The claims to store so that `node` has a place, or nothing if it must wait. `nodes` must be newer than `places`. */
export function claimPlace(
  node: Node,
  places: readonly string[],
  nodes: readonly Node[],
  clock: Clock,
): string[] | undefined {
  const claimed = new Set(places);
  const holders = nodes.filter((other) => other.uid !== node.uid && claimed.has(other.uid) && holdsPlace(other, clock));
  if (
    holders.length >= placeCount(clock.config, clock.nodeCount ?? nodes.length) ||
    leavesNoNode([node, ...holders], nodes)
  )
    return undefined;
  return [...holders, node].map(({ uid }) => uid);
}

/**
 * Among only some of the Nodes, a claim whose Node has not been read must be taken to hold. Gives `claimed` with those
 * claims kept, or nothing if they would fill the ration, in which case every Node must be read.
 */
export function withUnseenClaims(
  claimed: readonly string[],
  { state, nodes, nodeCount, config }: Snapshot,
): string[] | undefined {
  if (nodeCount === undefined) return [...claimed];
  const seen = new Set(nodes.map(({ uid }) => uid));
  const all = [...(state?.places ?? []).filter((uid) => !seen.has(uid)), ...claimed];
  return all.length <= placeCount(config, nodeCount) ? all : undefined;
}
