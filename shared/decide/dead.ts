import { SECOND } from '../config/duration.js';
import type { Node, Pod } from '../model/cluster.js';
import { type Decision, decision, type PodAction, type Snapshot, type Workload } from '../model/decision.js';
import type { InstanceProof } from '../model/instance.js';
import type { Cordon } from '../model/record.js';
import { presentPods } from './census.js';
import type { Drain } from './drain.js';
import { isDaemonSetPod, isFinished, isMirror } from './pods.js';
import { decideDetach } from './volumes.js';

/** A stopped instance can start at any moment, so an older answer from EC2 justifies no force. */
const PROOF_LIFETIME = 3 * SECOND;

export function isFreshProof(proof: InstanceProof | undefined, now: number): boolean {
  return proof !== undefined && now - proof.checkedAt <= PROOF_LIFETIME;
}

export function withFreshProof({ now, proof }: Snapshot, act: Partial<Decision>): Decision {
  return decision(isFreshProof(proof, now) ? act : { actions: [{ kind: 'check-instance' }] });
}

/** Frees the pods and volumes of an instance that EC2 has confirmed as stopped or terminated. */
export function decideDead(snapshot: Snapshot, node: Node, workload: Workload, cordon: Cordon): Drain {
  const { now } = snapshot;
  const isTerminated = snapshot.proof?.state === 'terminated';
  const isFreed = (pod: Pod): boolean =>
    !isDaemonSetPod(pod) && !isMirror(pod) && !isFinished(pod) && (isTerminated || pod.owner !== undefined);
  const pods = presentPods(workload);
  // At grace 0, only somebody's finalizer keeps the object.
  const toFree = pods.filter((pod) => isFreed(pod) && pod.deletion?.graceSeconds !== 0 && !isReplacement(pod, cordon));
  const result = (made: Decision, next: Cordon, isComplete: boolean): Drain => ({
    decision: made,
    cordon: next,
    isComplete,
    hasAskedAll: toFree.length === 0,
    wedged: [],
  });

  if (toFree.length > 0) return result(free(toFree, snapshot, workload), cordon, false);
  const since = cordon.emptyAt ?? now;
  const detach = decideDetach(snapshot, workload, { node, remaining: pods.filter((pod) => !isFreed(pod)), since });
  if (detach.blockers.length > 0) return result(detach, { ...cordon, emptyAt: since }, false);
  return result(detach, cordon, detach.actions.length === 0);
}

/** A pod that tolerates every taint can be sent here again for ever. It never ran, so it holds nothing. */
function isReplacement(pod: Pod, cordon: Cordon): boolean {
  return pod.phase === 'Pending' && pod.createdAt >= cordon.at - SECOND && !pod.hasVolumes;
}

function free(pods: readonly Pod[], snapshot: Snapshot, { attempts }: Workload): Decision {
  const actions: PodAction[] = [];
  const wakeAt: number[] = [];
  for (const pod of pods) {
    const attempt = attempts.get(pod.uid);
    if (attempt?.kind === 'sending' || (attempt?.kind === 'accepted' && attempt.graceSeconds === 0)) continue;
    const waitsUntil = attempt?.kind === 'retry' || attempt?.kind === 'refused' ? attempt.retryAt : 0;
    if (snapshot.now < waitsUntil) wakeAt.push(waitsUntil);
    else actions.push({ kind: 'delete', pod, graceSeconds: 0, why: 'dead-instance' });
  }
  return actions.length > 0 ? withFreshProof(snapshot, { actions }) : decision({ wakeAt });
}
