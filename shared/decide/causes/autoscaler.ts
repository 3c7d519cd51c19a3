import type { Node } from '../../model/cluster.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { UPSTREAM } from '../../names.js';
import { MINUTE, SECOND } from '../../time.js';
import { closed, isLive, isOpen, ofKind, wasUncordoned } from '../facts/causes.js';
import { taintOf } from '../facts/nodes.js';
import { ASKED } from './bases.js';
import type { CausePolicy } from './policy.js';

/** The autoscaler deletes an empty node within seconds. */
const DELETES_WITHIN = 10 * SECOND;
/** By default the autoscaler waits 2 minutes for an eviction, and 10 and a half for the pod to stop. */
const GIVES_UP_WITHIN = 13 * MINUTE;

/** The cluster autoscaler has begun to remove the node, and has said so with its taint. */
export const AUTOSCALER: CausePolicy = {
  ...ASKED,
  // Only a runner that has looked at the Machine knows whether another owner's hook forbids the drain.
  find: ({ node, machine }) => (node && machine ? scaleDownOf(node) : undefined),
  isBackedByFacts: ({ machine }) => machine !== undefined,
  isAboutInstance: false,

  safeguards: () => ['machine', 'control-plane', 'last-node'],
  followsMachine: true,

  turningPoints: ({ since }) => [since + GIVES_UP_WITHIN],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: () => false,
  // The autoscaler evicts them itself.
  waitsForJobs: () => 0,

  refresh(cause, node, snapshot) {
    // A node whose Machine is being deleted must not take pods again, whatever has become of the taint.
    const mayBeDeleting = !snapshot.machine || machineOf(snapshot)?.deletedAt !== undefined;
    if (scaleDownOf(node) !== cause.occurrence) return mayBeDeleting && isLive(cause) ? cause : undefined;
    if (!isLive(cause)) return cause;
    if (cause.state === 'drained' && wasUncordoned(node)) return { ...cause, state: 'open', until: undefined };
    // After a restart, the autoscaler of OpenShift 4.11 and 4.12 removes its old taints only from nodes that are not
    // cordoned. So we lift our cordon without waiting for the taint to go. The taint keeps pods away by itself.
    const until = cause.until ?? (isOpen(cause) ? undefined : snapshot.now + DELETES_WITHIN);
    return !mayBeDeleting && snapshot.now >= (until ?? cause.since + GIVES_UP_WITHIN)
      ? closed(cause)
      : { ...cause, until };
  },
};

/** The autoscaler has left its taint on a node that it is no longer removing. */
export function hasStaleTaint(node: Node, causes: readonly Cause[], { now, isMachineDeleting }: Snapshot): boolean {
  const isStale = ({ state, occurrence, since }: Cause): boolean =>
    state === 'closed' && occurrence === scaleDownOf(node) && now >= since + GIVES_UP_WITHIN;
  return !isMachineDeleting && ofKind(causes, 'autoscaler').some(isStale);
}

/** The taint's value is the time when it was set, which tells one scale-down from the next. */
function scaleDownOf(node: Node): string | undefined {
  const taint = taintOf(node, UPSTREAM.toBeDeleted);
  return taint && (taint.value || 'tainted');
}
