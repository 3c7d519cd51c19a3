import type { Pod } from '../../model/cluster.js';
import { NO_CONTENTS, type NodeContents, type Snapshot } from '../../model/decision.js';
import type { StayReason } from '../../model/plan.js';
import { standingCordon } from './nodes.js';
import { isMountHelper, stayReason } from './pods.js';
import { hasReturned } from './returning-pods.js';
import { wedgedAfter } from './wedged.js';

/** A node's pods, by what a drain does with them. */
export interface PodGroups {
  readonly leaving: readonly Pod[];
  readonly wedged: readonly Pod[];
  readonly staying: readonly { readonly pod: Pod; readonly why: StayReason }[];
}

export function groupPods(snapshot: Snapshot): PodGroups {
  const { now, node, contents = NO_CONTENTS } = snapshot;
  const cordon = node && standingCordon(node);
  const pods = presentPods(contents);
  const ownReason = (pod: Pod): StayReason | undefined =>
    stayReason(pod, cordon?.at) ?? (cordon && hasReturned(pod, cordon) ? 'returned' : undefined);
  const mountsAreInUse = pods.some((pod) => mayUseHelper(pod, ownReason(pod)));
  const groups = { leaving: [] as Pod[], wedged: [] as Pod[], staying: [] as { pod: Pod; why: StayReason }[] };
  for (const pod of pods) {
    const why = ownReason(pod) ?? (mountsAreInUse && isMountHelper(pod) ? 'needed' : undefined);
    if (why) groups.staying.push({ pod, why });
    else if (pod.deletion && now > wedgedAfter(pod, snapshot)) groups.wedged.push(pod);
    else groups.leaving.push(pod);
  }
  return groups;
}

/**
 * A pod does not say which driver serves its claim, so any claim of a pod that stays is assumed to need a mount helper.
 */
function mayUseHelper(pod: Pod, why: StayReason | undefined): boolean {
  if (!why || why === 'finished' || isMountHelper(pod)) return false;
  return why === 'skipped' ? pod.hasVolumes : pod.claims.length > 0;
}

/**
 * The listed pods, without those that the server has since reported as gone. An accepted eviction does not count as
 * gone.
 */
export function presentPods({ pods, attempts }: NodeContents): Pod[] {
  return pods.filter(({ uid }) => attempts.get(uid)?.kind !== 'gone');
}
