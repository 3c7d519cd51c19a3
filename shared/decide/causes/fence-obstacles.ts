import type { FenceObstacle } from '../../model/blocker.js';
import type { Node, Pod } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Instance } from '../../model/instance.js';
import { mayBeRunning } from '../facts/instances.js';
import { isSilent, leavesNoNode } from '../facts/nodes.js';
import { isDaemonSetPod, isFinished, isMirror } from '../facts/pods.js';
import { isStaleTwin, liveTwinOf } from '../facts/twins.js';

/** With more silent workers than this share, the network is a likelier cause than the nodes. */
const MOST_SILENT = 1 / 5;

/** Whether the node has been silent for `fenceAfter`. The time starts again when the instance is restarted. */
export function isDueForFence({ now, config: { fenceAfter }, node, proof }: Snapshot): boolean {
  if (fenceAfter === undefined || !node || !isSilent(node) || proof?.state !== 'running') return false;
  return now >= Math.max(node.readyChangedAt, proof.instance?.launchedAt ?? 0) + fenceAfter;
}

/** Why the instance must not be stopped. A check is skipped if its part of the snapshot has not been read. */
export function whyNotFence(node: Node, snapshot: Snapshot): FenceObstacle | undefined {
  const { nodes, contents, proof, profile } = snapshot;
  // Once the instance is stopping or down, there is nothing left to refuse.
  if (!mayBeRunning(proof)) return undefined;
  const workers = nodes.filter((other) => !other.isControlPlane && !isStaleTwin(other, nodes));
  const silent = workers.filter((other) => isSilent(other) && !proof?.downNodes?.includes(other.uid)).length;
  const instance = proof?.instance;
  const isForeign = instance && profile.clusterName !== undefined && !instance.clusters.includes(profile.clusterName);

  if (!isSilent(liveTwinOf(node, nodes))) return 'not-silent';
  if (node.isControlPlane) return 'control-plane';
  // Until EC2 has answered, it is not known which of the others are silent because they are stopped.
  if (proof && silent > 1 && silent > workers.length * MOST_SILENT) return 'many-silent';
  // Stopping the only worker would look like a hibernating cluster, and then its pods would not be freed.
  if (workers.length === 1 || leavesNoNode([node], nodes)) return 'no-other-node';
  if (node.isUpdating) return 'updating';
  if (node.isAutoMode || instance?.isManaged) return 'managed';
  if (proof?.state === 'unknown') return 'not-listed';
  if (isForeign) return 'foreign';
  if (proof?.hasInstanceStore) return 'instance-store';
  return contents && !contents.pods.some(cannotMove) ? 'nothing-held' : undefined;
}

/**
 * Whether only a fence would free the pod. Kubernetes replaces other pods by itself, and a stopped instance keeps its
 * bare pods.
 */
function cannotMove(pod: Pod): boolean {
  if (!pod.owner || isDaemonSetPod(pod) || isMirror(pod) || isFinished(pod)) return false;
  return pod.owner.kind === 'StatefulSet' || pod.claims.length > 0 || pod.ownDisk !== undefined;
}

/** Auto Scaling replaces an instance that is stopped, and so may Karpenter. */
export function endsWhenStopped(node: Node, { tagKeys }: Instance): boolean {
  return tagKeys.includes('aws:autoscaling:groupName') || node.claimedBy?.kind === 'karpenter';
}
