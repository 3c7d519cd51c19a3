import { setTimeout as sleep } from 'node:timers/promises';
import { type Api, ignoring } from '../api/client.js';
import { isDaemonSetPod, isFinished, isMirrorPod, keyOf, type Pod } from '../api/objects.js';
import type { View } from '../api/view.js';

/**
 * kubectl drains a finished DaemonSet pod, because it checks for that before it applies the option to ignore
 * DaemonSets.
 */
export function isDrainedByKubectl(pod: Pod): boolean {
  return !isMirrorPod(pod) && (!isDaemonSetPod(pod) || isFinished(pod));
}

/** On an unreachable node, a drain no longer waits for such a pod. */
export function isLongOver({ metadata }: Pod): boolean {
  return Date.parse(metadata.deletionTimestamp ?? '') + 1000 < Date.now();
}

/** Evicts the pods all at once, asks again after a refusal, and says whether they all went in time. */
export async function evictAndWait(
  api: Api,
  view: View,
  pods: readonly Pod[],
  { timeoutMs, gracePeriodSeconds, signal }: { timeoutMs: number; gracePeriodSeconds?: number; signal: AbortSignal },
): Promise<boolean> {
  const until = Date.now() + timeoutMs;
  const isThere = (pod: Pod): boolean => view.pods.get(keyOf(pod))?.metadata.uid === pod.metadata.uid;
  const remove = async (pod: Pod): Promise<boolean> => {
    for (let isAccepted = false; isThere(pod); await sleep(isAccepted ? 25 : 250)) {
      if (Date.now() > until || signal.aborted) return false;
      const evict = (): Promise<boolean> => api.evict(pod, { gracePeriodSeconds }).then(() => true);
      isAccepted ||= (await evict().catch(ignoring(404, 409, 429, 500))) ?? false;
    }
    return true;
  };
  return (await Promise.all(pods.map(remove))).every(Boolean);
}
