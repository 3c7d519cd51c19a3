import type { Node } from '../../../model/cluster.js';
import type { Resident } from '../../../model/placement.js';

const NAME_LABELS = ['app.kubernetes.io/name', 'k8s-app', 'app'];
/** Its chart puts the name of the cloud in front. */
const CLUSTER_AUTOSCALER = /^(\w+-)?cluster-autoscaler$/;

/** The Ready pods of the cluster autoscaler. */
export function autoscalersAmong(pods: readonly Resident[]): Resident[] {
  return pods.filter(
    ({ labels, isReady, deletion }) =>
      isReady && !deletion && NAME_LABELS.some((key) => CLUSTER_AUTOSCALER.test(labels[key] ?? '')),
  );
}

/** Karpenter, EKS Auto Mode or Fargate made this node for its pods, and would make another. */
export function isMadeOnDemand({ labels, isAutoMode, isFargate }: Node): boolean {
  return isAutoMode || isFargate || 'karpenter.sh/nodepool' in labels;
}
