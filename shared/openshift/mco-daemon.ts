import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import { readPod } from '../kubernetes/read-pod.js';
import type { Pod, Rollout } from '../model/cluster.js';
import { MCO } from '../names.js';
import { findDaemonSet, hasAffinity } from './mco-affinity.js';

export interface McoDaemon {
  readonly hasAffinity: boolean;
  readonly rollout: Rollout;
  readonly pods: readonly Pod[];
}

/** Returns undefined on a cluster that has no Machine Config Operator. A read that fails throws. */
export async function readMcoDaemon(kube: Kube): Promise<McoDaemon | undefined> {
  const daemonSet = await findDaemonSet(kube);
  if (!daemonSet) return undefined;
  const { metadata, status } = daemonSet;
  const { items } = await kube.list(pathOf('pods', { namespace: MCO.namespace }), readPod);
  return {
    hasAffinity: hasAffinity(daemonSet),
    rollout: {
      isObserved: (status?.observedGeneration ?? 0) >= (metadata?.generation ?? 0),
      desired: status?.desiredNumberScheduled ?? 0,
      updated: status?.updatedNumberScheduled ?? 0,
      unavailable: status?.numberUnavailable ?? 0,
    },
    pods: items.filter(({ owner }) => owner?.kind === 'DaemonSet' && owner.name === MCO.daemonSet),
  };
}
