import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Cordon } from '../../model/record.js';
import { withFreshProof } from '../facts/instances.js';
import { updateFor } from '../facts/marks.js';
import { hasBegunToDrain, standingCordon } from '../facts/nodes.js';
import type { PodGroups } from '../facts/pod-groups.js';
import { servesLocalTraffic } from '../facts/pods.js';
import { forCauses } from '../facts/returning-pods.js';
import type { StageInput, StageResult } from './stage.js';

/**
 * Returns our present cordon, or a new one. A new one keeps nothing of an earlier one, because pods may have arrived in
 * between.
 */
export function cordonFor(node: Node, snapshot: Snapshot, pods: PodGroups, causeKeys: readonly string[]): Cordon {
  const standing = standingCordon(node);
  const cordon = standing
    ? forCauses(standing, causeKeys)
    : { at: snapshot.now, ours: !node.isCordoned, bootId: node.bootId };
  // `kubectl safe-drain` sets no exclusion label, because a script that ends with `kubectl uncordon` would leave it
  // behind.
  const mustExclude =
    cordon.excludedAt === undefined && !snapshot.isKubectlOnly && !mayServeLocalTraffic(snapshot, pods);
  return mustExclude ? { ...cordon, excludedAt: snapshot.now } : cordon;
}

/**
 * A Service with `externalTrafficPolicy: Local` reaches a pod only through that pod's node. So the node stays in its
 * load balancers while such a pod runs.
 */
function mayServeLocalTraffic({ contents, localServices }: Snapshot, { leaving }: PodGroups): boolean {
  if (localServices.length === 0) return false;
  return !contents || leaving.some((pod) => servesLocalTraffic(pod, localServices));
}

/** Writes the record, the cordon, the label and the taint. A runner that has not read the pods stops at this stage. */
export function cordonNode({ snapshot, node, marks, cordon, options }: StageInput): StageResult {
  const entry = updateFor(node, { ...marks, cordon });
  if (!entry) return { isDone: snapshot.contents !== undefined };
  const needsPlace = options.isVoluntary && !hasBegunToDrain(node);
  // Record the cause before claiming one of the `maxVoluntaryDrains` places. A claim with no cause on its Node looks
  // abandoned, and another runner would take it.
  const causeAlone = needsPlace ? updateFor(node, { ...marks, cordon: standingCordon(node) }) : undefined;
  const act = { actions: [causeAlone ?? { ...entry, needsPlace }] };
  return { isDone: false, ...(entry.outOfService ? withFreshProof(snapshot, act) : act) };
}
