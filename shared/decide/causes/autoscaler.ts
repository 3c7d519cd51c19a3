import type { Node } from '../../model/cluster.js';
import { machineOf } from '../../model/decision.js';
import { UPSTREAM } from '../../names.js';
import { taintOf } from '../nodes.js';
import type { CausePolicy } from './policy.js';
import { ROUTINE_CHECK, USUAL_OUTCOMES } from './policy.js';
import { isLive, wasUncordoned } from './states.js';

/** The cluster autoscaler has begun to remove the node, and has said so with its taint. */
export const AUTOSCALER: CausePolicy = {
  // Only a runner that has looked at the Machine knows whether another owner's hook forbids the drain.
  find: ({ node, machine }) => (node && machine ? scaleDownOf(node) : undefined),
  isBackedByFacts: ({ machine }) => machine !== undefined,
  isOnePerNode: false,
  isRevised: false,
  outlivesNode: false,
  merge: (known) => known,

  standing: () => 'asked',
  takesPlace: false,
  safeguards: () => ['machine', 'control-plane', 'last-node'],
  ownWait: () => undefined,
  followsMachine: true,

  beginsAt: () => 0,
  countsFrom: ({ since }) => since,
  hasWorkSince: ({ since }) => since,
  turningPoints: () => [],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: () => false,
  waitsForWedgedPods: false,

  endsWithDrain: () => true,
  ending: () => undefined,
  refresh(cause, node, snapshot) {
    if (scaleDownOf(node) === cause.occurrence) {
      return cause.state === 'drained' && wasUncordoned(node) ? { ...cause, state: 'open' } : cause;
    }
    // A node whose Machine is being deleted must not take pods again, whatever has become of the taint.
    const mayBeDeleting = !snapshot.machine || machineOf(snapshot)?.deletedAt !== undefined;
    return mayBeDeleting && isLive(cause) ? cause : undefined;
  },
  remembersUndo: true,

  task: {
    asksAws: true,
    instanceCheck: () => ROUTINE_CHECK,
    comesInWaves: false,
    hurriesFor: 0,
    outcomes: USUAL_OUTCOMES,
  },
};

/** The taint's value is the time when it was set, which tells one scale-down from the next. */
function scaleDownOf(node: Node): string | undefined {
  const taint = taintOf(node, UPSTREAM.toBeDeleted);
  return taint && (taint.value || 'tainted');
}
