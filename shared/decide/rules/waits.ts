import type { Blocker, Reason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { MINUTE, SECOND } from '../../time.js';
import { isVoluntary, policyOf } from '../causes/index.js';
import { isDrainedByHand, isOpen } from '../facts/causes.js';
import { hasBegunToDrain } from '../facts/nodes.js';
import { about } from '../facts/subject.js';
import { machineHold } from '../machines/rungs.js';
import { asLastNode } from './last-node.js';
import { canHavePlace } from './places.js';
import { whyAwaitingRoll, whyAwaitingSuccessor } from './replacements.js';

/** After a pause ends, a cancellation that arrived during it may take this long to be written on the Node. */
export const NEWS_ARRIVES_WITHIN = 15 * SECOND;

/** Why a cause that has been taken up must wait. */
export function whyWaiting(cause: Cause, node: Node, snapshot: Snapshot): Blocker | undefined {
  const policy = policyOf(cause);
  const hold = policy.followsMachine ? machineHold(machineOf(snapshot)) : undefined;
  const waitsAsLast = policy.safeguards(snapshot).includes('last-node') && asLastNode(node, snapshot);
  const reason: Reason | undefined =
    whyWaitingAfterResume(cause, snapshot) ??
    policy.ownWait(cause, snapshot) ??
    (waitsAsLast ? { kind: 'last-node' } : undefined) ??
    (cause.isUnsealed ? whyNotByChoice(node, snapshot) : undefined) ??
    (policy.followsMachine ? whyAwaitingSuccessor(node, snapshot) : undefined) ??
    (isVoluntary(cause, snapshot) ? whyNotVolunteer(cause, node, snapshot) : undefined);
  return hold ?? (reason && about(snapshot, reason, cause.since));
}

/** Only AWS can have these nodes drained. */
function whyNotByChoice(node: Node, snapshot: Snapshot): Reason | undefined {
  if (node.isControlPlane) return { kind: 'control-plane' };
  return asLastNode(node, snapshot) && { kind: 'last-node' };
}

function whyNotVolunteer(cause: Cause, node: Node, snapshot: Snapshot): Reason | undefined {
  const reason = whyNotByChoice(node, snapshot);
  if (reason) return reason;
  if (node.isUpdating) return { kind: 'node-updating' };
  // A person who has drained the node has overruled its opt-out.
  if (node.refusesDisruption && !isDrainedByHand(node)) return { kind: 'node-do-not-disrupt' };
  if (!hasBegunToDrain(node) && !canHavePlace(node, snapshot)) return { kind: 'no-place' };
  return whyAwaitingRoll(cause, node, snapshot);
}

/**
 * Nothing is written during a pause, so another runner may still hold an update to this cause. This waits briefly for
 * it.
 */
function whyWaitingAfterResume(cause: Cause, { now, state, resumedAt = 0 }: Snapshot): Reason | undefined {
  if (!policyOf(cause).isRevised) return undefined;
  const until = Math.max(resumedAt, state?.resumedAt ?? 0) + NEWS_ARRIVES_WITHIN;
  const timeLeft = (cause.deadline ?? 0) - now;
  const isUrgent = timeLeft > 0 && timeLeft < MINUTE;
  return now < until && !isUrgent ? { kind: 'just-resumed', until } : undefined;
}

/** A voluntary drain that finds its node to be the last one lifts its cordon while it waits. */
export function mustUncordonLastNode(cause: Cause, node: Node, snapshot: Snapshot): boolean {
  return isOpen(cause) && isVoluntary(cause, snapshot) && asLastNode(node, snapshot) === 'refuse';
}
