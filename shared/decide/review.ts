import { DAY } from '../config/duration.js';
import type { Node } from '../model/cluster.js';
import { machineOf, type Snapshot } from '../model/decision.js';
import type { Cause, CauseKind } from '../model/record.js';
import { autoscalerOccurrence, isDue, isLive, isOpen, isStuck, isVoluntary } from './causes.js';
import { isAlive } from './proof.js';

/** Gives the cause as it now stands, or nothing if it is over and no event could bring it back. */
type Review = (cause: Cause, node: Node, snapshot: Snapshot) => Cause | undefined;

const closed = (cause: Cause): Cause => ({ ...cause, state: 'closed' });

/** Somebody has lifted the cordon. For a drain that could be called off, that calls it off. */
function wasUncordoned(node: Node): boolean {
  return node.record?.cordon !== undefined && !node.isCordoned;
}

function wasUncordonedSince(cause: Cause, node: Node): boolean {
  const isSame = ({ kind, occurrence }: Cause): boolean => kind === cause.kind && occurrence === cause.occurrence;
  return wasUncordoned(node) && node.record?.causes.some(isSame) === true;
}

function hasRestarted({ record }: Node, { proof }: Snapshot): boolean {
  const wasDown = record?.causes.some(({ kind }) => kind === 'dead-instance') === true;
  const cordonedAt = record?.cordon?.at ?? Number.POSITIVE_INFINITY;
  return isAlive(proof) && (wasDown || (proof?.instance?.launchedAt ?? 0) > cordonedAt);
}

export function lapsesAt(cause: Cause, node: Node, { config }: Snapshot): number | undefined {
  if (cause.kind === 'maintenance') return cause.until ?? (cause.deadline ?? 0) + DAY;
  if (cause.kind !== 'rebalance') return undefined;
  const cordonedAt = node.record?.cordon?.at;
  return cordonedAt === undefined ? cause.until : Math.max(cordonedAt, cause.since) + config.rebalanceHold;
}

function hasLapsed(cause: Cause, node: Node, snapshot: Snapshot): boolean {
  return snapshot.now >= (lapsesAt(cause, node, snapshot) ?? Number.POSITIVE_INFINITY);
}

const REVIEWS: Record<CauseKind, Review> = {
  hook(cause, node, { hook, lifecycleState }) {
    const isBackInService = lifecycleState === 'InService' && hook !== 'open';
    if (cause.state === 'drained') return isBackInService || wasUncordoned(node) ? undefined : cause;
    if (hook !== 'closed') return isBackInService && !isOpen(cause) ? undefined : cause;
    return isOpen(cause) && node.record?.cordon && !isBackInService ? { ...cause, state: 'drained' } : undefined;
  },

  spot(cause, node, snapshot) {
    // A late event, or one that the brake has held, must not drain an instance that has been away and come back.
    const launchedAt = isAlive(snapshot.proof) ? (snapshot.proof?.instance?.launchedAt ?? 0) : 0;
    if (isOpen(cause) && cause.mayRestart && launchedAt > (cause.deadline ?? 0)) return closed(cause);
    if (cause.state !== 'drained') return cause;
    return hasRestarted(node, snapshot) || wasUncordoned(node) ? closed(cause) : cause;
  },

  maintenance(cause, node, snapshot) {
    if (!isLive(cause)) return cause;
    const cordon = node.record?.cordon;
    if (!isDue(cause, snapshot)) return { ...cause, state: 'open' };
    const couldBeCalledOff = cause.state === 'drained' || isVoluntary(cause, snapshot);
    if (wasUncordonedSince(cause, node) && couldBeCalledOff) return { ...cause, state: 'undone' };
    // Any other reboot before the window, such as the MCO's, leaves the maintenance still to come.
    const rebootCounts = cause.endsWithReboot || snapshot.now >= (cause.deadline ?? 0);
    const hasRebooted = cordon?.bootId !== undefined && node.bootId !== cordon.bootId && rebootCounts;
    const isOver = hasRebooted || hasLapsed(cause, node, snapshot) || (cordon && hasRestarted(node, snapshot));
    return isOver && node.isReady ? closed(cause) : cause;
  },

  rebalance(cause, node, snapshot) {
    if (!isLive(cause)) return cause;
    const isUnwanted = isOpen(cause) && snapshot.config.rebalance === 'ignore' && !node.record?.cordon;
    return isUnwanted || wasUncordonedSince(cause, node) || hasLapsed(cause, node, snapshot) ? closed(cause) : cause;
  },

  'dead-instance'(cause, _node, { proof }) {
    const isSuperseded = proof?.state === 'terminated' && !cause.occurrence.startsWith('terminated');
    return isAlive(proof) || isSuperseded ? undefined : cause;
  },

  autoscaler(cause, node, snapshot) {
    if (autoscalerOccurrence(node) === cause.occurrence) {
      return cause.state === 'drained' && wasUncordoned(node) ? { ...cause, state: 'open' } : cause;
    }
    // A node whose Machine is being deleted must not take pods again, whatever has become of the taint.
    const mayBeDeleting = !snapshot.machine || machineOf(snapshot)?.deletedAt !== undefined;
    return mayBeDeleting && isLive(cause) ? cause : undefined;
  },

  'stuck-machine'(cause, _node, snapshot) {
    const machine = machineOf(snapshot);
    if (!snapshot.machine) return cause;
    return machine?.uid === cause.occurrence && isStuck(machine, snapshot) ? cause : undefined;
  },

  manual: (cause, node) => (isLive(cause) && !wasUncordonedSince(cause, node) ? cause : undefined),
};

/** Holds each cause against what the cluster and AWS say now. */
export function review(causes: readonly Cause[], node: Node, snapshot: Snapshot): Cause[] {
  return causes.flatMap((cause) => REVIEWS[cause.kind](cause, node, snapshot) ?? []);
}
