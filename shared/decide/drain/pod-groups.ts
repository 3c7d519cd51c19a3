import type { Pod } from '../../model/cluster.js';
import type { NodeContents, Snapshot } from '../../model/decision.js';
import { NO_CONTENTS } from '../../model/decision.js';
import type { StayReason } from '../../model/plan.js';
import type { Cordon } from '../../model/record.js';
import { UPSTREAM } from '../../names.js';
import { SECOND } from '../../time.js';
import { SETTLE, standingCordon } from '../nodes.js';
import { isMountHelper, stayReason } from '../pods.js';
import { tolerates } from '../selectors.js';

const CORDON_TAINT = { key: UPSTREAM.unschedulable, effect: 'NoSchedule' };

/** A node's pods, by what a drain does with them. */
export interface PodGroups {
  readonly leaving: readonly Pod[];
  readonly wedged: readonly Pod[];
  readonly staying: readonly { readonly pod: Pod; readonly why: StayReason }[];
}

export function groupPods({ now, config, node, contents = NO_CONTENTS }: Snapshot): PodGroups {
  const cordon = node && standingCordon(node);
  const pods = presentPods(contents);
  const mountsAreInUse = pods.some((pod) => stayReason(pod) === 'skipped' && pod.hasVolumes);
  const groups = { leaving: [] as Pod[], wedged: [] as Pod[], staying: [] as { pod: Pod; why: StayReason }[] };
  for (const pod of pods) {
    const why =
      stayReason(pod) ??
      (cordon && hasReturned(pod, cordon) ? 'returned' : undefined) ??
      (mountsAreInUse && isMountHelper(pod) ? 'needed' : undefined);
    if (why) groups.staying.push({ pod, why });
    else if (pod.deletion && now > pod.deletion.endsAt + config.overdueAfter) groups.wedged.push(pod);
    else groups.leaving.push(pod);
  }
  return groups;
}

/** The list, corrected by the answers that it may not show yet. */
export function presentPods({ pods, attempts }: NodeContents): Pod[] {
  return pods.flatMap((pod) => {
    const attempt = attempts.get(pod.uid);
    if (attempt?.kind === 'gone') return [];
    if (attempt?.kind !== 'accepted' || pod.deletion) return [pod];
    const { at, graceSeconds } = attempt;
    return [{ ...pod, deletion: { endsAt: at + graceSeconds * SECOND, graceSeconds } }];
  });
}

/** Its replacement can pass the cordon, by a toleration or by naming the node. */
function mayReturn(pod: Pod, cordon: Cordon): boolean {
  return tolerates(pod.tolerations, CORDON_TAINT) || pod.createdAt > cordon.at + SETTLE;
}

function hasReturned(pod: Pod, cordon: Cordon): boolean {
  const chased = pod.owner && cordon.chased?.[pod.owner.uid];
  return Array.isArray(chased) && mayReturn(pod, cordon) && !chased.includes(pod.uid);
}

/** Written down before the first eviction, so that any runner can tell these pods from their replacements. */
export function withChased(cordon: Cordon, leaving: readonly Pod[]): Cordon {
  const added = new Map<string, string[]>();
  for (const pod of leaving) {
    if (!pod.owner || cordon.chased?.[pod.owner.uid] || !mayReturn(pod, cordon)) continue;
    added.set(pod.owner.uid, [...(added.get(pod.owner.uid) ?? []), pod.uid]);
  }
  return added.size === 0 ? cordon : { ...cordon, chased: { ...cordon.chased, ...Object.fromEntries(added) } };
}
