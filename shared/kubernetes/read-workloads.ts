import { usesHash } from '../decide/facts/selectors.js';
import type { Selector } from '../model/cluster.js';
import type { Deployment, HashUser, ReplicaSet, Workloads } from '../model/workloads.js';
import { UPSTREAM } from '../names.js';
import { SECOND } from '../time.js';
import { allInOrder } from '../wait.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { fieldIs, pathOf, type Resource } from './paths.js';
import { type Claim, readClaim } from './volumes.js';
import {
  identityOf,
  type WireDeployment,
  type WireNetworkPolicy,
  type WireObject,
  type WireReplicaSet,
  type WireService,
} from './wire.js';

export function readDeployment(wire: WireDeployment): Deployment {
  const { metadata, spec, status } = wire;
  const replicas = spec?.replicas ?? 1;
  const isRecreated = spec?.strategy?.type === 'Recreate';
  const surge = String(spec?.strategy?.rollingUpdate?.maxSurge ?? '25%');
  const amount = Number.parseInt(surge, 10);
  return {
    replicas,
    maxSurge: isRecreated ? 0 : surge.endsWith('%') ? Math.ceil((amount * replicas) / 100) : amount,
    isRecreated,
    isPaused: spec?.paused === true,
    isRollingOut:
      (status?.observedGeneration ?? 0) < (metadata?.generation ?? 0) ||
      (status?.updatedReplicas ?? 0) < (status?.replicas ?? 0),
    namesItsNode: Boolean(spec?.template.spec?.nodeName),
    minReady: (spec?.minReadySeconds ?? 0) * SECOND,
    ...identityOf(wire),
  };
}

export function readReplicaSet(wire: WireReplicaSet): ReplicaSet {
  const owner = wire.metadata?.ownerReferences?.find(({ controller }) => controller);
  return {
    deploymentUid: owner?.kind === 'Deployment' && owner.apiVersion.startsWith('apps/') ? owner.uid : undefined,
    selectsOnHash: UPSTREAM.templateHash in (wire.spec?.selector.matchLabels ?? {}),
    failure: wire.status?.conditions?.find(({ type, status }) => type === 'ReplicaFailure' && status === 'True')
      ?.message,
    ...identityOf(wire),
  };
}

export interface Surroundings extends NonNullable<Workloads['surroundings']> {
  readonly claims: readonly Claim[];
}

/**
 * Reads the Services, NetworkPolicies and claims that could be affected when a pod loses its hash label or runs twice.
 * Without a namespace, it reads them all.
 */
export async function readSurroundings(kube: Kube, namespace?: string): Promise<Surroundings> {
  const keyOf = ({ metadata }: WireObject): string => `${metadata?.namespace}/${metadata?.name}`;
  const users = (kind: string, wire: WireObject, selectors: readonly (Selector | undefined)[]): HashUser[] =>
    selectors.flatMap((selector) =>
      selector && usesHash(selector) ? [{ object: `${kind}/${keyOf(wire)}`, selector }] : [],
    );
  const [services, policies, claims] = await allInOrder([
    kube.list(pathOf('services', { namespace }), (wire: WireService) =>
      users('service', wire, [{ matchLabels: wire.spec?.selector }]),
    ),
    kube.list(pathOf('networkpolicies', { namespace }), (wire: WireNetworkPolicy) =>
      users('networkpolicy', wire, selectorsOf(wire)),
    ),
    kube.list(pathOf('persistentvolumeclaims', { namespace }), readClaim),
  ]);
  return {
    hashUsers: [...services.items, ...policies.items].flat(),
    shareableClaims: new Set(claims.items.filter((claim) => claim.isShareable).map(({ key }) => key)),
    claims: claims.items,
  };
}

function selectorsOf({ spec }: WireNetworkPolicy): (Selector | undefined)[] {
  // client-node calls this field `_from`, but the server does not.
  const sources = spec?.ingress?.flatMap((rule) => (rule as { from?: typeof rule._from }).from ?? []) ?? [];
  const destinations = spec?.egress?.flatMap(({ to = [] }) => to) ?? [];
  return [spec?.podSelector, ...[...sources, ...destinations].map(({ podSelector }) => podSelector)];
}

const SCALABLE: Record<string, Resource> = {
  deployment: 'deployments',
  replicaset: 'replicasets',
  statefulset: 'statefulsets',
};

/** How many pods a workload such as `deployment/shop/web` wants now, or undefined if that cannot be known. */
export async function readWantedReplicas(kube: Kube, workload: string): Promise<number | undefined> {
  const [kind = '', namespace, name] = workload.split('/');
  const resource = Object.hasOwn(SCALABLE, kind) ? SCALABLE[kind] : undefined;
  if (!resource) return undefined;
  // A list by name needs only the right that the functions have.
  const replicasOf = ({ spec }: { spec?: { replicas?: number } }): number => spec?.replicas ?? 1;
  const query = { fieldSelector: fieldIs('metadata.name', name ?? '') };
  return kube.list(pathOf(resource, { namespace }), replicasOf, query).then(({ items }) => items[0] ?? 0, unless(403));
}
