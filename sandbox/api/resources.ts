import { isAtLeast } from '../programs/versions.js';
import type { KnownObjects, KubeObject } from './objects.js';

const FLOW_CONTROL = `flowcontrol.apiserver.k8s.io/${isAtLeast(29) ? 'v1' : 'v1beta2'}`;

type Row = readonly [apiVersion: string, kind: string, scope: 'Namespaced' | 'Cluster', plural?: string];

export const RESOURCES = {
  configmaps: ['v1', 'ConfigMap', 'Namespaced'],
  events: ['v1', 'Event', 'Namespaced'],
  namespaces: ['v1', 'Namespace', 'Cluster'],
  nodes: ['v1', 'Node', 'Cluster'],
  persistentvolumeclaims: ['v1', 'PersistentVolumeClaim', 'Namespaced'],
  persistentvolumes: ['v1', 'PersistentVolume', 'Cluster'],
  pods: ['v1', 'Pod', 'Namespaced'],
  secrets: ['v1', 'Secret', 'Namespaced'],
  serviceaccounts: ['v1', 'ServiceAccount', 'Namespaced'],
  services: ['v1', 'Service', 'Namespaced'],
  daemonsets: ['apps/v1', 'DaemonSet', 'Namespaced'],
  deployments: ['apps/v1', 'Deployment', 'Namespaced'],
  replicasets: ['apps/v1', 'ReplicaSet', 'Namespaced'],
  statefulsets: ['apps/v1', 'StatefulSet', 'Namespaced'],
  jobs: ['batch/v1', 'Job', 'Namespaced'],
  horizontalpodautoscalers: ['autoscaling/v2', 'HorizontalPodAutoscaler', 'Namespaced'],
  endpointslices: ['discovery.k8s.io/v1', 'EndpointSlice', 'Namespaced'],
  networkpolicies: ['networking.k8s.io/v1', 'NetworkPolicy', 'Namespaced'],
  resourcequotas: ['v1', 'ResourceQuota', 'Namespaced'],
  targetgroupbindings: ['elbv2.k8s.aws/v1beta1', 'TargetGroupBinding', 'Namespaced'],
  'auto-mode-bindings': ['eks.amazonaws.com/v1', 'TargetGroupBinding', 'Namespaced', 'targetgroupbindings'],
  leases: ['coordination.k8s.io/v1', 'Lease', 'Namespaced'],
  poddisruptionbudgets: ['policy/v1', 'PodDisruptionBudget', 'Namespaced'],
  volumeattachments: ['storage.k8s.io/v1', 'VolumeAttachment', 'Cluster'],
  clusterrolebindings: ['rbac.authorization.k8s.io/v1', 'ClusterRoleBinding', 'Cluster'],
  clusterroles: ['rbac.authorization.k8s.io/v1', 'ClusterRole', 'Cluster'],
  rolebindings: ['rbac.authorization.k8s.io/v1', 'RoleBinding', 'Namespaced'],
  roles: ['rbac.authorization.k8s.io/v1', 'Role', 'Namespaced'],
  flowschemas: [FLOW_CONTROL, 'FlowSchema', 'Cluster'],
  prioritylevelconfigurations: [FLOW_CONTROL, 'PriorityLevelConfiguration', 'Cluster'],
  mutatingwebhookconfigurations: ['admissionregistration.k8s.io/v1', 'MutatingWebhookConfiguration', 'Cluster'],
  validatingwebhookconfigurations: ['admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'Cluster'],
  validatingadmissionpolicies: ['admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy', 'Cluster'],
  validatingadmissionpolicybindings: ['admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicyBinding', 'Cluster'],
  customresourcedefinitions: ['apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'Cluster'],
  machines: ['machine.openshift.io/v1beta1', 'Machine', 'Namespaced'],
  machinesets: ['machine.openshift.io/v1beta1', 'MachineSet', 'Namespaced'],
  'cluster-api-v1beta1': ['cluster.x-k8s.io/v1beta1', 'Machine', 'Namespaced', 'machines'],
  'cluster-api-v1beta2': ['cluster.x-k8s.io/v1beta2', 'Machine', 'Namespaced', 'machines'],
  machinedeployments: ['cluster.x-k8s.io/v1beta2', 'MachineDeployment', 'Namespaced'],
  'cluster-api-sets': ['cluster.x-k8s.io/v1beta2', 'MachineSet', 'Namespaced', 'machinesets'],
  'drain-rules-v1beta1': ['cluster.x-k8s.io/v1beta1', 'MachineDrainRule', 'Namespaced', 'machinedrainrules'],
  'drain-rules-v1beta2': ['cluster.x-k8s.io/v1beta2', 'MachineDrainRule', 'Namespaced', 'machinedrainrules'],
  'clusters-v1beta1': ['cluster.x-k8s.io/v1beta1', 'Cluster', 'Namespaced', 'clusters'],
  'clusters-v1beta2': ['cluster.x-k8s.io/v1beta2', 'Cluster', 'Namespaced', 'clusters'],
  awsmachines: ['infrastructure.cluster.x-k8s.io/v1beta2', 'AWSMachine', 'Namespaced'],
  nodeclaims: ['karpenter.sh/v1', 'NodeClaim', 'Cluster'],
  clusteroperators: ['config.openshift.io/v1', 'ClusterOperator', 'Cluster'],
  clusterversions: ['config.openshift.io/v1', 'ClusterVersion', 'Cluster'],
  infrastructures: ['config.openshift.io/v1', 'Infrastructure', 'Cluster'],
  machineconfigpools: ['machineconfiguration.openshift.io/v1', 'MachineConfigPool', 'Cluster'],
  sriovoperatorconfigs: ['sriovnetwork.openshift.io/v1', 'SriovOperatorConfig', 'Namespaced'],
  sriovnetworknodestates: ['sriovnetwork.openshift.io/v1', 'SriovNetworkNodeState', 'Namespaced'],
} as const satisfies Record<string, Row>;

export type Resource = keyof typeof RESOURCES;
export type ObjectOf<R extends Resource> = R extends keyof KnownObjects ? KnownObjects[R] : KubeObject;

export type ClusterApiResource = 'cluster-api-v1beta1' | 'cluster-api-v1beta2';
export type MachineResource = 'machines' | ClusterApiResource | 'nodeclaims';

/** The kinds that come with each version of Cluster API's Machines. */
export const CLUSTER_API_KINDS = {
  'cluster-api-v1beta1': { rules: 'drain-rules-v1beta1', clusters: 'clusters-v1beta1', provider: 'awsmachines' },
  'cluster-api-v1beta2': { rules: 'drain-rules-v1beta2', clusters: 'clusters-v1beta2', provider: 'awsmachines' },
} as const satisfies Record<ClusterApiResource, Record<string, Resource>>;

export function pluralOf(resource: Resource): string {
  const row: Row = RESOURCES[resource];
  return row[3] ?? resource;
}

export function isNamespaced(resource: Resource): boolean {
  return RESOURCES[resource][2] === 'Namespaced';
}

/** Without a namespace, the collection spans all of them. */
export function collectionPath(resource: Resource, namespace?: string): string {
  const [apiVersion] = RESOURCES[resource];
  const scope = namespace && isNamespaced(resource) ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${scope}/${pluralOf(resource)}`;
}

/** A key is `namespace/name`. A bare name is cluster-wide, or in the namespace `default`. */
export function fullKey(resource: Resource, key: string): string {
  return isNamespaced(resource) && !key.includes('/') ? `default/${key}` : key;
}

export function objectPath(resource: Resource, key: string): string {
  const [name = '', namespace] = fullKey(resource, key).split('/').reverse();
  return `${collectionPath(resource, namespace)}/${encodeURIComponent(name)}`;
}
