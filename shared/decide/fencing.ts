import type { FenceObstacle } from '../model/blocker.js';
import type { Node, Pod } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Instance } from '../model/instance.js';
import { isSilent, leavesNoNode } from './nodes.js';
import { isDaemonSetPod, isFinished, isMirror } from './pods.js';
import { mayBeRunning } from './proof.js';

/** With more silent workers than this share, the network is a likelier cause than the nodes. */
const MOST_SILENT = 1 / 5;

/** Whether the node has been silent for `fenceAfter`. An instance that has been started again gets that long afresh. */
export function isDueForFence({ now, config: { fenceAfter }, node, proof }: Snapshot): boolean {
  if (fenceAfter === undefined || !node || !isSilent(node) || proof?.state !== 'running') return false;
  return now >= Math.max(node.readyChangedAt, proof.instance?.launchedAt ?? 0) + fenceAfter;
}

/** Why the instance must not be stopped. A part of the snapshot that has not been looked at gives no reason. */
export function whyNotFence(node: Node, snapshot: Snapshot): FenceObstacle | undefined {
  const { nodes, contents, proof, profile } = snapshot;
  // Once the instance is on its way down, the fence is made.
  if (!mayBeRunning(proof)) return undefined;
  const workers = nodes.filter(({ isControlPlane }) => !isControlPlane);
  const silent = workers.filter(isSilent).length;
  const instance = proof?.instance;
  const isForeign = instance && profile.clusterName !== undefined && !instance.clusters.includes(profile.clusterName);

  if (!isSilent(node)) return 'not-silent';
  if (node.isControlPlane) return 'control-plane';
  if (silent > 1 && silent > workers.length * MOST_SILENT) return 'many-silent';
  // The only worker would count as a hibernating cluster once it is stopped, and keep its pods.
  if (workers.length === 1 || leavesNoNode([node], nodes)) return 'no-other-node';
  if (node.isUpdating) return 'updating';
  if (node.isAutoMode || instance?.isManaged) return 'managed';
  if (proof?.state === 'unknown') return 'not-listed';
  if (isForeign) return 'foreign';
  if (proof?.hasInstanceStore) return 'instance-store';
  return contents && !contents.pods.some(cannotMove) ? 'nothing-held' : undefined;
}

/** Kubernetes replaces any other pod of a silent node by itself. A stopped instance would keep a bare one. */
function cannotMove(pod: Pod): boolean {
  if (!pod.owner || isDaemonSetPod(pod) || isMirror(pod) || isFinished(pod)) return false;
  return pod.owner.kind === 'StatefulSet' || pod.claims.length > 0 || pod.ownDisk !== undefined;
}

/** Auto Scaling replaces an instance that is stopped, and so may Karpenter. */
export function endsWhenStopped(node: Node, { tagKeys }: Instance): boolean {
  return tagKeys.includes('aws:autoscaling:groupName') || node.claimedBy?.kind === 'karpenter';
}
