import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import { SECOND } from '../../time.js';
import { policyOf } from '../causes/index.js';
import { isLive, recordedCauses } from '../facts/causes.js';
import { leavesNoNode, standingCordon } from '../facts/nodes.js';
import { stayReason } from '../facts/pods.js';

/** If a drain finds no other node in service this soon after its own cordon, it has raced another drain. */
const RACE_WINDOW = 30 * SECOND;
const RIVAL_TIME = 10 * SECOND;

/** When a drain stops waiting for the later drain in a race to lift its cordon. */
export function rivalsBackOutBy(node: Node): number | undefined {
  const cordon = standingCordon(node);
  return cordon && cordon.at + RIVAL_TIME;
}

/**
 * Decides what an optional drain does if no other node could take its pods. Two drains can each see the other's node in
 * service, and both cordon. So each looks again after its cordon, and the later one backs out.
 */
export function asLastNode(node: Node, snapshot: Snapshot): 'refuse' | 'wait' | undefined {
  const { now, nodes, contents } = snapshot;
  if (snapshot.profile.hidesNodes || !leavesNoNode([node], nodes)) return undefined;
  const cordon = standingCordon(node);
  if (!cordon) return 'refuse';
  if (recordedCauses(node).some((cause) => isLive(cause) && policyOf(cause).isCertain(cause, snapshot)))
    return undefined;
  if (now >= cordon.at + RACE_WINDOW) {
    // A drain that has begun goes on. But if two nodes were cordoned at nearly the same time, their runners may have
    // died before one backed out, so it waits.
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
