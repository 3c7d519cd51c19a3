import type { Pod } from '../../model/cluster.js';
import type { PodAction, Snapshot } from '../../model/decision.js';
import type { Cordon } from '../../model/record.js';
import { SECOND } from '../../time.js';
import { isDaemonSetPod, isFinished, isMirror } from '../pods.js';
import { withFreshProof } from '../proof.js';
import { presentPods } from './pod-groups.js';
import type { StageInput, StageResult } from './stage.js';
import { DONE } from './stage.js';

/** Whether the pod is taken from an instance that is down. A stopped one keeps its bare pods, which can run again. */
export function isFreed(pod: Pod, { proof }: Snapshot): boolean {
  if (isDaemonSetPod(pod) || isMirror(pod) || isFinished(pod)) return false;
  return proof?.state === 'terminated' || pod.owner !== undefined;
}

/** Deletes the pods of an instance that is down, without waiting for its kubelet. */
export function freePods({ snapshot, contents, cordon }: StageInput): StageResult {
  // At grace 0, only somebody's finalizer keeps the object.
  const pods = presentPods(contents).filter(
    (pod) => isFreed(pod, snapshot) && pod.deletion?.graceSeconds !== 0 && !isReplacement(pod, cordon),
  );
  if (pods.length === 0) return DONE;
  const actions: PodAction[] = [];
  const wakeAt: number[] = [];
  for (const pod of pods) {
    const attempt = contents.attempts.get(pod.uid);
    if (attempt?.kind === 'sending' || (attempt?.kind === 'accepted' && attempt.graceSeconds === 0)) continue;
    const retryAt = attempt?.kind === 'retry' || attempt?.kind === 'refused' ? attempt.retryAt : 0;
    if (snapshot.now < retryAt) wakeAt.push(retryAt);
    else actions.push({ kind: 'delete', pod, graceSeconds: 0, why: 'dead-instance' });
  }
  const next = actions.length > 0 ? withFreshProof(snapshot, { actions }) : { wakeAt };
  return { ...next, isDone: false, hasUnaskedPods: true };
}

/** A pod that tolerates every taint can be sent here again for ever. It never ran, so it holds nothing. */
function isReplacement(pod: Pod, cordon: Cordon): boolean {
  return pod.phase === 'Pending' && pod.createdAt >= cordon.at - SECOND && !pod.hasVolumes;
}
