import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import { SECOND } from '../time.js';
import { policyOf } from './causes/index.js';
import { isLive, recordedCauses } from './causes/states.js';
import { leavesNoNode, standingCordon } from './nodes.js';
import { stayReason } from './pods.js';

/** A drain that finds no other node in service this soon after its cordon has raced another, and takes its cordon back. */
const RACE_WINDOW = 30 * SECOND;
const RIVAL_TIME = 10 * SECOND;

/** When a drain stops waiting for a later one to take its cordon back. */
export function rivalsBackOutBy(node: Node): number | undefined {
  const cordon = standingCordon(node);
  return cordon && cordon.at + RIVAL_TIME;
}

/**
 * What becomes of a drain that could be called off, if no other node could take the pods. Two drains can each see the
 * other's node in service, and both cordon. So each looks again after its cordon, and the later one backs out.
 */
export function asLastNode(node: Node, snapshot: Snapshot): 'refuse' | 'wait' | undefined {
  const { now, nodes, contents } = snapshot;
  if (snapshot.profile.hidesNodes || !leavesNoNode([node], nodes)) return undefined;
  const cordon = standingCordon(node);
  if (!cordon) return 'refuse';
  if (recordedCauses(node).some((cause) => isLive(cause) && policyOf(cause).isCertain(cause, snapshot)))
    return undefined;
  if (now >= cordon.at + RACE_WINDOW) {
    // A drain that has begun goes on, unless it was in a race that both runners died before settling.
    const hasRaced = nodes.some(
      (other) => other.uid !== node.uid && Math.abs((standingCordon(other)?.at ?? 0) - cordon.at) < RACE_WINDOW,
    );
    return hasRaced && contents?.pods.some((pod) => !stayReason(pod) && !pod.deletion) ? 'wait' : undefined;
  }
  const isLaterRival = (other: Node): boolean => {
    const at = standingCordon(other)?.at ?? 0;
    return at > cordon.at || (at === cordon.at && other.uid > node.uid);
  };
  return now < cordon.at + RIVAL_TIME && nodes.some(isLaterRival) ? 'wait' : 'refuse';
}
