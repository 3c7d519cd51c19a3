import type { Resource } from '../kubernetes/paths.js';
import type { NodeTerm } from '../model/cluster.js';
import { ACCOUNT, HISTORY, MANAGED_BY, MCO, OURS, ROLLS, STATE } from '../names.js';
import { admissionPolicySpec } from './admission-policy.js';
import { ROLE_FOR_PEOPLE, rightsOfPeople } from './people.js';
import { type Permission, type Powers, permissionsFor } from './permissions.js';

export interface Manifest {
  readonly apiVersion: string;
  readonly kind: string;
  readonly metadata: { readonly name: string; readonly namespace?: string; readonly [field: string]: unknown };
  readonly [field: string]: unknown;
}

export interface InstalledObject {
  readonly resource: Resource;
  readonly manifest: Manifest;
}

export const TOKEN_SECRET = { namespace: ACCOUNT.namespace, name: 'drainward-token' };

const RBAC = 'rbac.authorization.k8s.io';
const ADMISSION = 'admissionregistration.k8s.io/v1';

function part(
  resource: Resource,
  apiVersion: string,
  kind: string,
  metadata: Manifest['metadata'],
  body: object = {},
): InstalledObject {
  return { resource, manifest: { apiVersion, kind, metadata: { ...metadata, labels: MANAGED_BY }, ...body } };
}

function rulesFor(permissions: readonly Omit<Permission, 'why'>[]): object[] {
  return permissions.map(({ group, resource, verbs, name }) => ({
    apiGroups: [group],
    resources: [resource],
    verbs,
    ...(name && { resourceNames: [name] }),
  }));
}

function binding(kind: string): object {
  // The group is what an EKS access entry maps the functions' roles to.
  const subjects = [
    { kind: 'ServiceAccount', name: ACCOUNT.name, namespace: ACCOUNT.namespace },
    { kind: 'Group', apiGroup: RBAC, name: ACCOUNT.group },
  ];
  return { roleRef: { apiGroup: RBAC, kind, name: OURS }, subjects };
}

/** The manifests in the order of installation. The admission policy comes before the rights that it limits. */
export function manifests({
  hasPolicies,
  withToken,
  powers,
}: {
  hasPolicies: boolean;
  withToken: boolean;
  powers: Powers;
}): InstalledObject[] {
  const isState = ({ resource }: Permission): boolean => resource === 'configmaps';
  const inState = { name: OURS, namespace: STATE.namespace };
  const token = { ...TOKEN_SECRET, annotations: { 'kubernetes.io/service-account.name': ACCOUNT.name } };
  const policy = [
    part(
      'validatingadmissionpolicies',
      ADMISSION,
      'ValidatingAdmissionPolicy',
      { name: OURS },
      { spec: admissionPolicySpec(powers) },
    ),
    part(
      'validatingadmissionpolicybindings',
      ADMISSION,
      'ValidatingAdmissionPolicyBinding',
      { name: OURS },
      { spec: { policyName: OURS, validationActions: ['Deny'] } },
    ),
  ];
  return [
    ...(hasPolicies ? policy : []),
    part('namespaces', 'v1', 'Namespace', { name: ACCOUNT.namespace }),
    part(
      'serviceaccounts',
      'v1',
      'ServiceAccount',
      { name: ACCOUNT.name, namespace: ACCOUNT.namespace },
      { automountServiceAccountToken: false },
    ),
    ...(withToken ? [part('secrets', 'v1', 'Secret', token, { type: 'kubernetes.io/service-account-token' })] : []),
    part('configmaps', 'v1', 'ConfigMap', STATE),
    part('configmaps', 'v1', 'ConfigMap', ROLLS),
    part('configmaps', 'v1', 'ConfigMap', HISTORY),
    part(
      'clusterroles',
      `${RBAC}/v1`,
      'ClusterRole',
      { name: ROLE_FOR_PEOPLE },
      { rules: rulesFor(rightsOfPeople(powers)) },
    ),
    part(
      'clusterroles',
      `${RBAC}/v1`,
      'ClusterRole',
      { name: OURS },
      { rules: rulesFor(permissionsFor(powers).filter((it) => !isState(it))) },
    ),
    part('roles', `${RBAC}/v1`, 'Role', inState, { rules: rulesFor(permissionsFor(powers).filter(isState)) }),
    part('clusterrolebindings', `${RBAC}/v1`, 'ClusterRoleBinding', { name: OURS }, binding('ClusterRole')),
    part('rolebindings', `${RBAC}/v1`, 'RoleBinding', inState, binding('Role')),
  ];
}

/** A part of the MCO's own DaemonSet, so a GitOps tool must merge it into that, and never delete it. */
export function affinityManifest(nodeSelectorTerms: readonly NodeTerm[]): Manifest {
  const annotations = {
    'argocd.argoproj.io/sync-options': 'ServerSideApply=true,Validate=false,Prune=false,Delete=false',
    'kustomize.toolkit.fluxcd.io/ssa': 'merge',
    'kustomize.toolkit.fluxcd.io/prune': 'disabled',
  };
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } };
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: { name: MCO.daemonSet, namespace: MCO.namespace, annotations },
    spec: { template: { spec: { affinity } } },
  };
}

export function describePart({ manifest: { kind, metadata } }: InstalledObject): string {
  return `${kind} ${metadata.namespace ? `${metadata.namespace}/` : ''}${metadata.name}`;
}

/** Whether `live` has all that `wanted` says. The server adds defaults, so the two are never equal. */
export function satisfies(live: unknown, wanted: unknown): boolean {
  if (typeof wanted !== 'object' || wanted === null) return live === wanted;
  if (typeof live !== 'object' || live === null) return false;
  if (Array.isArray(wanted) && (!Array.isArray(live) || live.length !== wanted.length)) return false;
  return Object.entries(wanted).every(([key, value]) => satisfies((live as Record<string, unknown>)[key], value));
}
