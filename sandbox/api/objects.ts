import type * as k8s from '@kubernetes/client-node';

/** A client-node model as it is on the wire, where times are strings. */
export type Json<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Json<T[K]> } : T;

export type Metadata = Json<k8s.V1ObjectMeta> & { name: string; uid: string; resourceVersion: string };
type Stored<T> = Omit<Json<T>, 'metadata'> & { metadata: Metadata };

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
  spec?: Record<string, unknown>;
  status?: Record<string, unknown>;
  data?: Record<string, string>;
}

export interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface LifecycleHook {
  name: string;
  owner: string;
}

/** OpenShift's Machine, Cluster API's, or a NodeClaim. */
export interface Machine {
  metadata: Metadata;
  spec: {
    providerID?: string;
    clusterName?: string;
    deletion?: Record<string, number>;
    nodeDrainTimeout?: string;
    nodeVolumeDetachTimeout?: string;
    terminationGracePeriod?: string;
    providerSpec?: { value?: { instanceType?: string } };
    lifecycleHooks?: { preDrain?: LifecycleHook[]; preTerminate?: LifecycleHook[] };
  };
  status?: {
    phase?: string;
    nodeRef?: { name: string };
    providerID?: string;
    conditions?: Condition[];
    authoritativeAPI?: string;
    deletion?: Record<string, string>;
  };
}

export type Pod = Stored<k8s.V1Pod>;
export type Node = Stored<k8s.V1Node>;
export type VolumeAttachment = Stored<k8s.V1VolumeAttachment>;
export type Budget = Stored<k8s.V1PodDisruptionBudget>;
export type Taint = Json<k8s.V1Taint>;
export type PodSpec = Json<k8s.V1PodSpec>;

export interface KnownObjects {
  pods: Pod;
  nodes: Node;
  volumeattachments: VolumeAttachment;
  poddisruptionbudgets: Budget;
  machines: Machine;
  'cluster-api-v1beta1': Machine;
  'cluster-api-v1beta2': Machine;
  nodeclaims: Machine;
  daemonsets: Stored<k8s.V1DaemonSet>;
  deployments: Stored<k8s.V1Deployment>;
  statefulsets: Stored<k8s.V1StatefulSet>;
  services: Stored<k8s.V1Service>;
  endpointslices: Stored<k8s.V1EndpointSlice>;
  events: Stored<k8s.CoreV1Event>;
  persistentvolumes: Stored<k8s.V1PersistentVolume>;
  persistentvolumeclaims: Stored<k8s.V1PersistentVolumeClaim>;
  clusteroperators: { metadata: Metadata; status?: { conditions?: Condition[] } };
}

/** `namespace/name`, or the bare name of a cluster-wide object. */
export function keyOf({ metadata }: { metadata: { name: string; namespace?: string } }): string {
  return metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;
}

export function hasCondition(
  object: { status?: { conditions?: Condition[] } },
  type: string,
  status = 'True',
): boolean {
  return object.status?.conditions?.some((found) => found.type === type && found.status === status) ?? false;
}

export function isReady(object: Pod | Node): boolean {
  return hasCondition(object, 'Ready') && !object.metadata.deletionTimestamp;
}

/** Whether a taint, other than a cordon's, keeps away the pods that do not tolerate it. */
export function repelsPods(node: Node): boolean {
  return (node.spec?.taints ?? []).some(
    ({ key, effect }) => effect !== 'PreferNoSchedule' && key !== 'node.kubernetes.io/unschedulable',
  );
}

export function isFinished(pod: Pod): boolean {
  return pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed';
}

export function isDaemonSetPod(pod: Pod): boolean {
  return pod.metadata.ownerReferences?.some((owner) => owner.controller && owner.kind === 'DaemonSet') ?? false;
}

export const MIRROR_ANNOTATION = 'kubernetes.io/config.mirror';

export function isMirrorPod(pod: Pod): boolean {
  return pod.metadata.annotations?.[MIRROR_ANNOTATION] !== undefined;
}

export function instanceIdOf(object: Node | Machine): string | undefined {
  return (object.spec?.providerID ?? (object as Machine).status?.providerID)?.split('/').at(-1);
}

/** Now, to the second, as Kubernetes writes times. */
export function timestamp(): string {
  return new Date().toISOString().replace(/\.\d+Z$/, 'Z');
}
