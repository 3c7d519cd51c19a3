import { lastReplyOf } from '../../model/attempt.js';
import type { Blocker } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import { combine, type PodAction } from '../../model/decision.js';
import type { Cordon } from '../../model/record.js';
import { SECOND } from '../../time.js';
import { withFreshProof } from '../facts/instances.js';
import { presentPods } from '../facts/pod-groups.js';
import { isDaemonSetPod, isFinished, isMirror, podObject } from '../facts/pods.js';
import { mayReturn, returnedNote } from '../facts/returning-pods.js';
import { refusalReason } from './evict-pod.js';
import type { StageInput, StageResult } from './stage.js';

/**
 * Whether the pod is deleted when its instance is down. A stopped instance keeps its bare pods, because they can run
 * again.
 */
export function isFreed(pod: Pod, { snapshot, cordon }: StageInput): boolean {
  if (isDaemonSetPod(pod) || isMirror(pod) || isFinished(pod) || isReplacement(pod, cordon)) return false;
  return snapshot.proof?.state === 'terminated' || pod.owner !== undefined;
}

/** Deletes the pods of an instance that is down, without waiting for its kubelet. */
export function freePods(input: StageInput): StageResult {
  const { snapshot, contents, cordon } = input;
  const present = presentPods(contents);
  const replacements = present.filter((pod) => !isDaemonSetPod(pod) && isReplacement(pod, cordon));
  const notes = replacements.map(returnedNote);
  // A pod that has been deleted with no grace is still listed only because of somebody's finalizer, so it is not
  // deleted again.
  const pods = present.filter((pod) => isFreed(pod, input) && pod.deletion?.graceSeconds !== 0);
  const spared = input.pods.leaving.filter(
    (pod) => !isFreed(pod, input) && !isFinished(pod) && !replacements.includes(pod),
  );
  if (pods.length === 0) return { isDone: true, notes, spared };

  const actions: PodAction[] = [];
  const blockers: Blocker[] = [];
  const wakeAt: number[] = [];
  for (const pod of pods) {
    const attempt = contents.attempts.get(pod.uid);
    const reply = lastReplyOf(attempt);
    if (reply?.kind === 'refused')
      blockers.push({ ...refusalReason(reply), object: podObject(pod), since: reply.since });
    if (attempt?.kind === 'sending') continue;
    const wasOnlyEvicted = attempt?.kind === 'budget' || (attempt?.kind === 'accepted' && attempt.graceSeconds > 0);
    const retryAt = attempt && 'retryAt' in attempt && !wasOnlyEvicted ? attempt.retryAt : 0;
    if (snapshot.now < retryAt) wakeAt.push(retryAt);
    else actions.push({ kind: 'delete', pod, graceSeconds: 0, why: 'dead-instance' });
  }
  const acts = actions.length > 0 ? withFreshProof(snapshot, { actions }) : {};
  return { ...combine(acts, { blockers, notes, wakeAt }), isDone: false, hasUnaskedPods: true };
}

/**
 * Whether the pod is a replacement that was sent here despite the cordon. Deleting such pods would never end, and this
 * one never ran, so it has no data to lose.
 */
function isReplacement(pod: Pod, cordon: Cordon): boolean {
  return pod.phase === 'Pending' && pod.createdAt >= cordon.at - SECOND && mayReturn(pod, cordon);
}
