import type { Pod } from '../model/cluster.js';
import type { SurgeAction } from '../model/decision.js';
import { KEYS, UPSTREAM } from '../names.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';
import { readPod } from './read-pod.js';
import type { WirePod } from './wire.js';

/**
 * Takes a pod from its ReplicaSet, or gives it back. The hash label and the `controller` flag change in one write: with
 * only the label gone the ReplicaSet would drop its reference, and with only the flag off it would adopt the pod again.
 * Returns undefined if the pod has changed since it was read.
 */
export async function patchDetachment(kube: Kube, { kind, pod }: SurgeAction): Promise<Pod | undefined> {
  const isDetaching = kind === 'detach';
  const metadata = {
    resourceVersion: pod.version,
    labels: { [UPSTREAM.templateHash]: isDetaching ? null : pod.detached?.hash },
    annotations: {
      [KEYS.hash]: isDetaching ? pod.labels[UPSTREAM.templateHash] : null,
      [KEYS.detachedAt]: isDetaching ? new Date(kube.now()).toISOString() : null,
    },
    ownerReferences: pod.owner?.kind === 'ReplicaSet' ? [{ uid: pod.owner.uid, controller: !isDetaching }] : undefined,
  };
  // This kind of patch finds the reference by its UID, and leaves the others as they are.
  const contentType = 'application/strategic-merge-patch+json';
  const request = { method: 'PATCH', path: pathOf('pods', pod), body: { metadata }, contentType } as const;
  const written = await kube.request<WirePod>(request).catch(unless(404, 409));
  return written && readPod(written);
}
