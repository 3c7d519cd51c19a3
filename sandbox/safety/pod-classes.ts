import type { Pod, VolumeAttachment } from '../api/objects.js';
import { isDaemonSetPod, isFinished, isMirrorPod, keyOf } from '../api/objects.js';
import { volumesOf } from '../simulators/volume-names.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';

export function graceMs(pod: Pod): number {
  return (pod.spec?.terminationGracePeriodSeconds ?? 30) * 1000;
}

/** The longest that a kubelet lets the pod run on. Each container has 2 s after its SIGTERM, however late that is. */
export function stopMs(pod: Pod): number {
  const { spec } = pod;
  const isSignalledLate =
    spec?.containers.some(({ lifecycle }) => lifecycle?.preStop) ||
    spec?.initContainers?.some(({ restartPolicy }) => restartPolicy === 'Always');
  return Math.max(2000, graceMs(pod) + (isSignalledLate ? 2000 : 0));
}

export function isMountPod({ metadata: { labels = {} } }: Pod): boolean {
  return labels['app.kubernetes.io/name'] === 'juicefs-mount' || labels['longhorn.io/component'] === 'instance-manager';
}

export function isServicePod(pod: Pod): boolean {
  return isMountPod(pod) || pod.metadata.annotations?.['cluster-autoscaler.kubernetes.io/daemonset-pod'] === 'true';
}

export function hasOrder({ metadata }: Pod): boolean {
  return 'drainward/order' in { ...metadata.labels, ...metadata.annotations };
}

export function isCriticalPod(pod: Pod): boolean {
  return pod.spec?.priorityClassName?.startsWith('system-') === true;
}

/** A drain leaves it where it is, and it goes on running. */
export function staysRunning(pod: Pod): boolean {
  const { labels = {}, annotations = {} } = pod.metadata;
  const isSkipped =
    'drainward/skip' in { ...labels, ...annotations } || labels['cluster.x-k8s.io/drain']?.toLowerCase() === 'skip';
  return !isFinished(pod) && (isDaemonSetPod(pod) || isMirrorPod(pod) || isSkipped);
}

/** A pod that is stopping gets its last phase before its kubelet has unmounted its volumes and removed it. */
function isOver(pod: Pod): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers } = pod.metadata;
  return isFinished(pod) && (!deletionTimestamp || (deletionGracePeriodSeconds === 0 && finalizers !== undefined));
}

/** The pods that a drain of the node still has to wait for. */
export function podsThatMustLeave(evidence: Evidence, node: string | undefined, time: number): Pod[] {
  const here = evidence.podsOn(node, time);
  const records = evidence.around('nodes', node ?? '', time).map(recordOf);
  const mountsAreInUse = here.some((pod) => staysRunning(pod) && volumesOf(pod).length > 0);
  return here.filter((pod) => {
    const { deletionTimestamp = '', ownerReferences: [owner] = [], uid } = pod.metadata;
    const hasReturned = records.some(({ cordon }) => cordon?.chased?.[owner?.uid ?? '']?.includes(uid) === false);
    const isWedged = Date.parse(deletionTimestamp) <= time - (evidence.settings.overdueAfterMs ?? 60_000);
    const hasFinished = evidence.around('pods', keyOf(pod), time).some(isOver);
    return !(staysRunning(pod) || hasFinished || hasReturned || isWedged || (mountsAreInUse && isMountPod(pod)));
  });
}

/** The pods and volumes that a drain of the node still has to wait for. */
export function leftOn(evidence: Evidence, node: string, time: number): string[] {
  const { history, settings } = evidence;
  const isDetached = ({ metadata }: VolumeAttachment): boolean =>
    metadata.deletionTimestamp !== undefined &&
    evidence.audit.some(
      ({ user, name, subresource, receivedAt }) =>
        user === 'attacher' && name === metadata.name && !subresource && receivedAt <= time + 1,
    );
  const kept = evidence.podsOn(node, time).flatMap(volumesOf);
  const attached = history
    .at('volumeattachments', time)
    .filter(
      (it) => it.spec.nodeName === node && !kept.includes(it.spec.source.persistentVolumeName ?? '') && !isDetached(it),
    );
  const cordonedAt = history.changes('nodes', node).find(({ object }) => object.spec?.unschedulable)?.at ?? time;
  const hasWaited = time + LAG_MS >= cordonedAt + (settings.volumeDetachTimeoutMs ?? 300_000);
  return [...podsThatMustLeave(evidence, node, time), ...(hasWaited ? [] : attached)].map(keyOf);
}
