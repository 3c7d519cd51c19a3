import type { Reason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import { decision, type Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import type { Task } from '../../model/task.js';
import { isoTime } from '../../printable.js';
import { closed, isOpen, ofKind, recordedCauses, wasUncordonedSince } from '../facts/causes.js';
import { isAlive, isDead, mayBeRunning, withFreshProof } from '../facts/instances.js';
import { isSilent } from '../facts/nodes.js';
import { about } from '../facts/subject.js';
import { USUAL_TASK, VOLUNTARY } from './bases.js';
import { DEAD_INSTANCE } from './dead-instance.js';
import { endsWhenStopped, isDueForFence } from './fence-obstacles.js';
import type { CausePolicy } from './policy.js';

/**
 * The kubelet is silent while its instance runs, so nothing proves that the pods have stopped. Stopping the instance
 * proves it, and the cause `dead-instance` then frees the pods.
 */
export const FENCE: CausePolicy = {
  ...VOLUNTARY,
  find: (snapshot) => (snapshot.node && isDueForFence(snapshot) ? silenceOf(snapshot.node) : undefined),
  isBackedByFacts: ({ proof, contents }) => proof !== undefined && contents !== undefined,
  isSame: () => true,
  isAboutInstance: true,
  merge(known, incoming) {
    if (known.occurrence !== incoming.occurrence) return incoming;
    if (!incoming.isRequested) return known;
    return isOpen(known) ? { ...known, isRequested: true, asker: incoming.asker } : incoming;
  },

  standing: ({ isRequested }) => (isRequested ? 'asked' : 'voluntary'),
  safeguards: () => ['fence'],
  obeys: 'nothing',
  ownWait({ isUnsealed }, { proof }) {
    if (isUnsealed && mayBeRunning(proof)) return { kind: 'unsealed', cause: 'fence' };
    const isUnknown = proof?.state === 'running' && proof.hasInstanceStore === undefined;
    return isUnknown ? { kind: 'not-fenced', why: 'storage-unknown' } : undefined;
  },

  drain: 'cordon-only',
  overridesBudgets: () => false,
  isCertain: (_cause, { proof }) => isDead(proof),
  outwaitsSurges: true,
  endsWithDrain: (snapshot) => isDead(snapshot.proof) && DEAD_INSTANCE.endsWithDrain(snapshot),
  ending({ isRequested = false, since }, _drain, snapshot) {
    const { node, proof } = snapshot;
    if (!node || !proof?.instance || isDead(proof)) return undefined;
    const { state, instance } = proof;
    if (state !== 'running')
      return decision({ blockers: [about(snapshot, { kind: 'instance-unconfirmed', state }, since)] });
    const notes = endsWhenStopped(node, instance) ? [about(snapshot, { kind: 'stop-ends-instance' })] : [];
    return withFreshProof(snapshot, {
      notes,
      actions: [{ kind: 'stop', instanceId: instance.id, isAskedFor: isRequested }],
    });
  },

  refresh(cause, node, snapshot) {
    const { proof, config, stopRefusal } = snapshot;
    if (!isAlive(proof)) return cause;
    const hasRestarted = (proof?.instance?.launchedAt ?? 0) > cause.since;
    const isUnwanted =
      !cause.isRequested && (isOpen(cause) ? !isDueForFence(snapshot) : config.fenceAfter === undefined);
    if (hasRestarted || isUnwanted || !isSilent(node) || silenceOf(node) !== cause.occurrence) return undefined;
    if (!isOpen(cause)) return cause;
    return stopRefusal || wasUncordonedSince(cause, node) ? { ...closed(cause), stopRefusal } : cause;
  },

  task: {
    ...USUAL_TASK,
    instanceCheck: ({ config }) => ({ every: config.timings.checkWhileDownEvery, isRequired: true }),
    outcomes: { drained: 'freed', restored: 'restored', refused: 'refused' },
  },
};

function silenceOf({ readyChangedAt }: Node): string {
  return isoTime(readyChangedAt);
}

export function requestedFence(node: Node, now: number): Cause {
  return { kind: 'fence', occurrence: silenceOf(node), state: 'open', since: now, isRequested: true };
}

export function isFenceTask({ cause }: Pick<Task, 'cause'>): boolean {
  return cause === 'fence';
}

/** Whether a fence is due or has begun. Only then is it worth asking EC2 whether the instance has an instance store. */
export function mayBeFenced(snapshot: Snapshot): boolean {
  const { node, incoming, proof } = snapshot;
  const isOnItsWay = ofKind([...recordedCauses(node), ...incoming], 'fence').some(isOpen);
  return proof?.state === 'running' && (isOnItsWay || isDueForFence(snapshot));
}

/**
 * The note for a stop that EC2 has refused. Somebody must be told, because it is not tried again while the node stays
 * silent.
 */
export function stopRefusalIn(causes: readonly Cause[]): Reason | undefined {
  const message = ofKind(causes, 'fence')[0]?.stopRefusal;
  return message === undefined ? undefined : { kind: 'not-fenced', why: 'stop-refused', message };
}
