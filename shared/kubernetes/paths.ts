import type { Selector } from '../model/cluster.js';

const KINDS = {
  nodes: '/api/v1',
  pods: '/api/v1',
  services: '/api/v1',
  secrets: '/api/v1',
  events: '/api/v1',
  configmaps: '/api/v1',
  namespaces: '/api/v1',
  serviceaccounts: '/api/v1',
  persistentvolumes: '/api/v1',
  persistentvolumeclaims: '/api/v1',
  daemonsets: '/apis/apps/v1',
  deployments: '/apis/apps/v1',
  replicasets: '/apis/apps/v1',
  statefulsets: '/apis/apps/v1',
  horizontalpodautoscalers: '/apis/autoscaling/v2',
  jobs: '/apis/batch/v1',
  networkpolicies: '/apis/networking.k8s.io/v1',
  poddisruptionbudgets: '/apis/policy/v1',
  endpointslices: '/apis/discovery.k8s.io/v1',
  csinodes: '/apis/storage.k8s.io/v1',
  volumeattachments: '/apis/storage.k8s.io/v1',
  roles: '/apis/rbac.authorization.k8s.io/v1',
  rolebindings: '/apis/rbac.authorization.k8s.io/v1',
  clusterroles: '/apis/rbac.authorization.k8s.io/v1',
  clusterrolebindings: '/apis/rbac.authorization.k8s.io/v1',
  subjectaccessreviews: '/apis/authorization.k8s.io/v1',
  selfsubjectaccessreviews: '/apis/authorization.k8s.io/v1',
  selfsubjectreviews: '/apis/authentication.k8s.io/v1',
  validatingadmissionpolicies: '/apis/admissionregistration.k8s.io/v1',
  validatingadmissionpolicybindings: '/apis/admissionregistration.k8s.io/v1',

  infrastructures: '/apis/config.openshift.io/v1',
  clusteroperators: '/apis/config.openshift.io/v1',
  clusterversions: '/apis/config.openshift.io/v1',
  sriovoperatorconfigs: '/apis/sriovnetwork.openshift.io/v1',
  sriovnetworknodestates: '/apis/sriovnetwork.openshift.io/v1',
} as const;

export type Resource = keyof typeof KINDS;

export interface Address {
  readonly namespace?: string;
  readonly name?: string;
}

export function pathOf(resource: Resource, address: Address = {}): string {
  return pathUnder(KINDS[resource], resource, address);
}

export function pathUnder(base: string, resource: string, { namespace, name }: Address): string {
  const scope = namespace === undefined ? '' : `/namespaces/${segment(namespace)}`;
  return `${base}${scope}/${resource}${name === undefined ? '' : `/${segment(name)}`}`;
}

/** An empty name would address the whole collection, and dots would climb out of it. */
function segment(text: string): string {
  if (/^\.{0,2}$/.test(text)) throw new Error(`"${text}" cannot be the name of a Kubernetes object`);
  return encodeURIComponent(text);
}

export function fieldIs(field: string, value: string): string {
  return `${field}=${value.replace(/[\\,=]/g, '\\$&')}`;
}

/** `namespace/name` as an address. */
export function addressOf(key: string): Address {
  const cut = key.indexOf('/');
  return { namespace: key.slice(0, cut), name: key.slice(cut + 1) };
}

export const LIVE_PODS = 'status.phase!=Succeeded,status.phase!=Failed';

/** The selector as the API server takes it in a query. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: Selector): string {
  const terms = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator === 'Exists' || operator === 'DoesNotExist') return operator === 'Exists' ? key : `!${key}`;
    return `${key} ${operator.toLowerCase()} (${values.join()})`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...terms].join();
}
