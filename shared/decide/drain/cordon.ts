import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Cordon } from '../../model/record.js';
import { updateFor } from '../marks.js';
import { standingCordon } from '../nodes.js';
import { servesLocalTraffic } from '../pods.js';
import { withFreshProof } from '../proof.js';
import type { PodGroups } from './pod-groups.js';
import { forCauses } from './returns.js';
import type { StageInput, StageResult } from './stage.js';

/** The cordon that stands, or a new one. Pods may have arrived while it was lifted, so nothing carries over. */
export function cordonFor(node: Node, snapshot: Snapshot, pods: PodGroups, causeKeys: readonly string[]): Cordon {
  const standing = standingCordon(node);
  const cordon = standing
    ? forCauses(standing, causeKeys)
    : { at: snapshot.now, ours: !node.isCordoned, bootId: node.bootId };
  // A script that ends with `kubectl uncordon` would leave our label on the node.
  const mustExclude = cordon.excludedAt === undefined && !snapshot.terms && !mayServeLocalTraffic(snapshot, pods);
  return mustExclude ? { ...cordon, excludedAt: snapshot.now } : cordon;
}

/** Such a Service reaches its pods through their own node alone, so the node stays a target while they run. */
function mayServeLocalTraffic({ contents, localServices }: Snapshot, { leaving }: PodGroups): boolean {
  if (localServices.length === 0) return false;
  return !contents || leaving.some((pod) => servesLocalTraffic(pod, localServices));
}

/** Puts the record and every mark on the Node. A runner that has not looked at the pods goes no further. */
export function cordonNode({ snapshot, node, marks, cordon, options }: StageInput): StageResult {
  const entry = updateFor(node, { ...marks, cordon });
  if (!entry) return { isDone: snapshot.contents !== undefined };
  const needsPlace = options.isVoluntary && !standingCordon(node);
  // Record the cause first: a place with no cause on its Node looks abandoned, and another runner would take it.
  const causeAlone = needsPlace ? updateFor(node, marks) : undefined;
  const act = { actions: [causeAlone ?? { ...entry, needsPlace }] };
  return { isDone: false, ...(entry.outOfService ? withFreshProof(snapshot, act) : act) };
}
