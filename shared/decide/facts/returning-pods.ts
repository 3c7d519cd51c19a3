import type { Blocker } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import type { Cordon } from '../../model/record.js';
import { UPSTREAM } from '../../names.js';
import { SETTLE } from './nodes.js';
import { podObject } from './pods.js';
import { tolerates } from './selectors.js';

// A pod that tolerates the cordon, or names the node, is evicted once. Evicting its replacements would never end.

const CORDON_TAINT = { key: UPSTREAM.unschedulable, effect: 'NoSchedule' };

export function toleratesCordon(pod: Pod): boolean {
  return tolerates(pod.tolerations, CORDON_TAINT);
}

/**
 * Whether the pod's replacement could land here despite the cordon. A pod that arrived well after the cordon must have
 * named the node.
 */
export function mayReturn(pod: Pod, cordon: Cordon): boolean {
  return toleratesCordon(pod) || pod.createdAt > cordon.at + SETTLE;
}

export function hasReturned(pod: Pod, cordon: Cordon): boolean {
  const chased = pod.owner && cordon.chased?.[pod.owner.uid];
  return Array.isArray(chased) && mayReturn(pod, cordon) && !chased.includes(pod.uid);
}

export function returnedNote(pod: Pod): Blocker {
  return { kind: 'returned', object: podObject(pod), since: pod.createdAt };
}

/**
 * Records the pods whose replacements may come back. This is done before the first eviction, so that any runner can
 * tell the two apart.
 */
export function recordPodsThatMayReturn(cordon: Cordon, leaving: readonly Pod[], causeKeys: readonly string[]): Cordon {
  const added = new Map<string, string[]>();
  for (const pod of leaving) {
    if (!pod.owner || cordon.chased?.[pod.owner.uid] || !mayReturn(pod, cordon)) continue;
    added.set(pod.owner.uid, [...(added.get(pod.owner.uid) ?? []), pod.uid]);
  }
  if (added.size === 0) return cordon;
  return { ...cordon, chased: { ...cordon.chased, ...Object.fromEntries(added) }, chasedFor: [...causeKeys] };
}

/**
 * Forgets those pods when a new cause arrives, so that a pod that came back after an earlier drain is told to stop too.
 */
export function forCauses(cordon: Cordon, causeKeys: readonly string[]): Cordon {
  const isKnown = causeKeys.every((key) => cordon.chasedFor?.includes(key));
  return !cordon.chased || isKnown ? cordon : { ...cordon, chased: undefined, chasedFor: undefined };
}
