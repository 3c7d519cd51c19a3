import { isDaemonSetPod } from '../decide/pods.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import { detachmentOf, ownerOf } from '../kubernetes/read-pod.js';
import type { WirePod } from '../kubernetes/wire.js';
import { UPSTREAM } from '../names.js';

const LIVE = 'status.phase!=Succeeded,status.phase!=Failed';

/** All that the guards keep of a pod. */
export interface PodReference {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly node?: string;
  /** The autoscaler would evict it with the applications, though it is a DaemonSet pod or is marked as one. */
  readonly isUnguarded: boolean;
  /** The autoscaler's annotation does not say `false`. */
  readonly isExposed: boolean;
  readonly isDetached: boolean;
}

export function podReference(pod: WirePod): PodReference {
  const { namespace = '', name = '', uid = '', annotations = {} } = pod.metadata ?? {};
  const isDaemon = isDaemonSetPod({ owner: ownerOf(pod) }) || annotations[UPSTREAM.daemonSetPod] === 'true';
  const choice = annotations[UPSTREAM.enableDaemonSetEviction];
  // Any value that is there already is somebody's choice.
  const isUnguarded = isDaemon && choice === undefined;
  return {
    namespace,
    name,
    uid,
    node: pod.spec?.nodeName,
    isUnguarded,
    isExposed: choice !== 'false',
    isDetached: detachmentOf(pod) !== undefined,
  };
}

/** The live pods that a guard has work for. Their metadata alone does not say which node they are on. */
export async function listGuardedPods(
  kube: Kube,
  { metadataOnly }: { metadataOnly: boolean },
): Promise<PodReference[]> {
  const project = (pod: WirePod): PodReference | undefined => {
    const reference = podReference(pod);
    return !pod.metadata?.deletionTimestamp && (reference.isUnguarded || reference.isDetached) ? reference : undefined;
  };
  return (await kube.list(pathOf('pods'), project, { fieldSelector: LIVE, metadataOnly })).items;
}

const running = new WeakMap<Kube, Promise<PodReference[]>>();

/** One look at every pod's metadata, which the guards that ask together share. */
export function scanPods(kube: Kube): Promise<PodReference[]> {
  const scan = running.get(kube) ?? listGuardedPods(kube, { metadataOnly: true }).finally(() => running.delete(kube));
  running.set(kube, scan);
  return scan;
}
