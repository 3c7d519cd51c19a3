import type * as k8s from '@kubernetes/client-node';

/** A client-node model as the server sends it, where times are strings. */
export type Wire<T> = T extends Date ? string : T extends object ? { [K in keyof T]: Wire<T[K]> } : T;

export type Metadata = Wire<k8s.V1ObjectMeta>;

export interface WireObject {
  metadata?: Metadata;
}

export type WireNode = Wire<k8s.V1Node>;
export type WirePod = Wire<k8s.V1Pod>;
export type WireBudget = Wire<k8s.V1PodDisruptionBudget>;
export type WireAttachment = Wire<k8s.V1VolumeAttachment>;
export type WireService = Wire<k8s.V1Service>;
export type WireClaim = Wire<k8s.V1PersistentVolumeClaim>;
export type WireVolume = Wire<k8s.V1PersistentVolume>;
export type WireDaemonSet = Wire<k8s.V1DaemonSet>;
export type WireDeployment = Wire<k8s.V1Deployment>;
export type WireReplicaSet = Wire<k8s.V1ReplicaSet>;
export type WireAutoscaler = Wire<k8s.V2HorizontalPodAutoscaler>;
export type WireJob = Wire<k8s.V1Job>;
export type WireNetworkPolicy = Wire<k8s.V1NetworkPolicy>;
export type WireEndpointSlice = Wire<k8s.V1EndpointSlice>;
export type WireCsiNode = Wire<k8s.V1CSINode>;
export type WireSecret = Wire<k8s.V1Secret>;

export interface WireCondition {
  type?: string;
  status?: string;
  lastTransitionTime?: string;
  reason?: string;
  message?: string;
}

export function timeOf(text: string | null | undefined): number | undefined {
  const time = Date.parse(text ?? '');
  return Number.isNaN(time) ? undefined : time;
}

export function conditionOf(conditions: readonly WireCondition[] | undefined, type: string): WireCondition | undefined {
  return conditions?.find((condition) => condition.type === type);
}

export function identityOf({ metadata }: WireObject): {
  name: string;
  uid: string;
  version: string;
  createdAt: number;
} {
  return {
    name: metadata?.name ?? '',
    uid: metadata?.uid ?? '',
    version: metadata?.resourceVersion ?? '',
    createdAt: timeOf(metadata?.creationTimestamp) ?? 0,
  };
}
