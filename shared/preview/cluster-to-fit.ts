import { stayReason } from '../decide/facts/pods.js';
import type { Kube } from '../kubernetes/client.js';
import { residentReader } from '../kubernetes/lean-pods.js';
import { pathOf } from '../kubernetes/paths.js';
import { findVolumes, listVolumeLimits } from '../kubernetes/volumes.js';
import type { Node, Pod } from '../model/cluster.js';
import { allInOrder } from '../wait.js';
import type { ClusterToFit } from './pure/fit/index.js';
import type { Unread } from './unread.js';

export function needsNode(pod: Pod): boolean {
  return pod.owner !== undefined && !pod.deletion && !stayReason(pod);
}

/** Reads what the estimate of fit needs for a few pods. `survey` reads it for all. */
export async function readClusterToFit(
  kube: Kube,
  nodes: readonly Node[],
  moving: readonly Pod[],
  unread: Unread,
): Promise<ClusterToFit> {
  const [pods, volumesByClaim = new Map(), limits = new Map()] = await allInOrder([
    moving.length > 0 ? kube.list(pathOf('pods'), residentReader()) : undefined,
    unread.unlessDenied(findVolumes(kube, moving), 'volumes'),
    moving.some(({ claims }) => claims.length > 0) ? unread.unlessDenied(listVolumeLimits(kube), 'limits') : undefined,
  ]);
  return { nodes, pods: pods?.items ?? [], storage: { volumesByClaim, limits } };
}
