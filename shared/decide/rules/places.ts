import type { Config } from '../../config/schema.js';
import type { Node } from '../../model/cluster.js';
import { type Decision, decision, machineOf, type Snapshot } from '../../model/decision.js';
import { isDue, policyOf } from '../causes/index.js';
import { isOpen, ofKind, recordedCauses } from '../facts/causes.js';
import { hasWeatheredStorm } from '../facts/health.js';
import { mayBeRunning } from '../facts/instances.js';
import { isSilent, leavesNoNode } from '../facts/nodes.js';
import { about } from '../facts/subject.js';
import { isStaleTwin } from '../facts/twins.js';

/** How many voluntary drains may run at once. Each must claim one of this many places in the state ConfigMap. */
export function placeCount({ maxVoluntaryDrains: { amount, isPercent } }: Config, nodeCount: number): number {
  return isPercent ? Math.ceil((amount * nodeCount) / 100) : amount;
}

type Clock = Pick<Snapshot, 'config' | 'now' | 'nodeCount' | 'state'>;

/**
 * A claim counts only while its node has our cordon or is about to get it, so a runner that is killed does not block a
 * place.
 */
function holdsPlace(node: Node, clock: Clock): boolean {
  // A node that a roll has rebooted keeps its place until it is whole.
  if (node.shieldedBy?.isForCause) return true;
  if (node.record?.cordon) return node.isCordoned;
  return recordedCauses(node).some(
    (cause) => isOpen(cause) && !cause.isPutOff && policyOf(cause).takesPlace && isDue(cause, clock),
  );
}

/** A node that is drained and waits for a person is no longer being repaired. */
function isBeingRepaired(node: Node): boolean {
  const repairs = ofKind(recordedCauses(node), 'unhealthy');
  return repairs.some(isOpen) || (repairs.length > 0 && node.shieldedBy?.isForCause === true);
}

export function canHavePlace(node: Node, snapshot: Snapshot): boolean {
  return claimPlace(node, snapshot.state?.places ?? [], snapshot.nodes, snapshot) !== undefined;
}

/**
 * The claims to store so that `node` has a place, or undefined if it must wait. `nodes` must have been read after
 * `places`.
 */
export function claimPlace(
  node: Node,
  places: readonly string[],
  nodes: readonly Node[],
  clock: Clock,
): string[] | undefined {
  const claimed = new Set(places);
  const holders = nodes.filter(
    (other) =>
      other.uid !== node.uid && claimed.has(other.uid) && holdsPlace(other, clock) && !isStaleTwin(other, nodes),
  );
  if (
    holders.length >= placeCount(clock.config, clock.nodeCount ?? nodes.length) ||
    leavesNoNode([node, ...holders], nodes) ||
    (hasWeatheredStorm(node, clock) && holders.some(isBeingRepaired))
  )
    return undefined;
  return [...holders, node].map(({ uid }) => uid);
}

/**
 * When only some Nodes have been read, the claims of the others must be assumed to count. Returns `claimed` with those
 * claims added. Returns undefined if that exceeds `maxVoluntaryDrains`, and the caller must then read every Node.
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

/**
 * Many kubelets can fall silent for one reason, such as a network fault, while their pods still run. So skipping such a
 * node's drain, or stopping or terminating its instance, counts against `maxVoluntaryDrains` unless a person asked for
 * it.
 */
export function withPlaceIfSilent(ending: Decision, node: Node, snapshot: Snapshot): Decision {
  const [action] = ending.actions;
  if (action?.kind !== 'update-machine' && action?.kind !== 'terminate' && action?.kind !== 'stop') return ending;
  const isAskedFor =
    action.kind === 'stop' ? action.isAskedFor : machineOf(snapshot)?.record?.requestedAt !== undefined;
  if (!isSilent(node) || !mayBeRunning(snapshot.proof) || isAskedFor) return ending;
  if (canHavePlace(node, snapshot)) return { ...ending, actions: [{ ...action, needsPlace: true }] };
  return decision({ blockers: [about(snapshot, { kind: 'no-place' }, node.record?.cordon?.at)] });
}
