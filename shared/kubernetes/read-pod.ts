import type { Labels, Owner, Pod } from '../model/cluster.js';
import { KEYS, UPSTREAM } from '../names.js';
import { placementOf, requestsOf } from './read-placement.js';
import { conditionOf, identityOf, timeOf, type WireObject, type WirePod } from './wire.js';

const READ_ANNOTATIONS = [
  KEYS.order,
  KEYS.skip,
  KEYS.surge,
  UPSTREAM.mirror,
  UPSTREAM.daemonSetPod,
  UPSTREAM.safeToEvict,
  UPSTREAM.safeToEvictVolumes,
  UPSTREAM.doNotDisrupt,
];
const DEFAULT_GRACE_SECONDS = 30;

/**
 * These owners replace their pods even when the reference does not mark them as the controller. OLM's did not before
 * 0.25.
 */
const ALWAYS_REPLACE = ['DaemonSet', 'CatalogSource'];

export function ownerOf({ metadata }: WireObject): Owner | undefined {
  const owners = metadata?.ownerReferences ?? [];
  const owner = owners.find(({ controller }) => controller) ?? owners.find(({ kind }) => ALWAYS_REPLACE.includes(kind));
  return owner && { kind: owner.kind, name: owner.name, uid: owner.uid };
}

export function detachmentOf({ metadata }: WireObject): Pod['detached'] {
  const { labels = {}, annotations = {} } = metadata ?? {};
  const hash = annotations[KEYS.hash];
  if (hash === undefined || UPSTREAM.templateHash in labels) return undefined;
  return { hash, since: timeOf(annotations[KEYS.detachedAt]) ?? 0 };
}

/** A detached pod keeps its reference to its ReplicaSet, though no longer as its controller. */
function formerOwnerOf(wire: WireObject): Owner | undefined {
  const owner = detachmentOf(wire) && wire.metadata?.ownerReferences?.find(({ kind }) => kind === 'ReplicaSet');
  return owner && { kind: owner.kind, name: owner.name, uid: owner.uid };
}

/** Every container waits for these reasons while it starts, so they are not trouble. */
const STARTING = ['ContainerCreating', 'PodInitializing'];

function troubleOf({ status }: WirePod): string | undefined {
  const unscheduled = status?.conditions?.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  const waiting = containers
    .map(({ state }) => state?.waiting)
    .find((each) => each?.reason && !STARTING.includes(each.reason));
  const trouble = unscheduled ?? waiting;
  return trouble && [trouble.reason, trouble.message].filter(Boolean).join(': ');
}

function isSignalledLate({ spec }: WirePod): boolean {
  const hasSidecar = spec?.initContainers?.some(({ restartPolicy }) => restartPolicy === 'Always');
  return Boolean(hasSidecar || spec?.containers?.some(({ lifecycle }) => lifecycle?.preStop));
}

function exitedAt({ status }: WirePod): number {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  return Math.max(0, ...containers.map(({ state }) => timeOf(state?.terminated?.finishedAt) ?? 0));
}

function runningSince({ status }: WirePod): number {
  const starts = status?.containerStatuses?.map(({ state }) => timeOf(state?.running?.startedAt) ?? 0) ?? [];
  return starts.length > 0 ? Math.min(...starts) : 0;
}

export function readPod(wire: WirePod): Pod {
  const { metadata = {}, spec, status } = wire;
  const identity = identityOf(wire);
  const namespace = metadata.namespace ?? '';
  const volumes = spec?.volumes ?? [];
  const ready = conditionOf(status?.conditions, 'Ready');
  const endsAt = timeOf(metadata.deletionTimestamp);
  const claims = volumes.flatMap(({ name, persistentVolumeClaim, ephemeral }) => {
    const claim = persistentVolumeClaim?.claimName ?? (ephemeral && `${identity.name}-${name}`);
    return claim ? [`${namespace}/${claim}`] : [];
  });
  return {
    // Spreading `identity` here would give every object its own shape in V8, at several times the memory and time.
    name: identity.name,
    uid: identity.uid,
    version: identity.version,
    createdAt: identity.createdAt,
    namespace,
    key: `${namespace}/${identity.name}`,
    node: spec?.nodeName,
    labels: metadata.labels ?? {},
    annotations: readAnnotations(metadata.annotations),
    owner: ownerOf(wire) ?? formerOwnerOf(wire),
    detached: detachmentOf(wire),
    runsToCompletion: (spec?.restartPolicy ?? 'Always') !== 'Always',
    trouble: troubleOf(wire),
    addresses: status?.podIPs?.map(({ ip }) => ip) ?? [],
    ownDisk: volumes.find(({ awsElasticBlockStore }) => awsElasticBlockStore)?.awsElasticBlockStore?.volumeID,
    phase: status?.phase ?? 'Pending',
    isReady: ready?.status === 'True',
    readyChangedAt: timeOf(ready?.lastTransitionTime) ?? identity.createdAt,
    startedAt: timeOf(status?.startTime) ?? identity.createdAt,
    runningSince: runningSince(wire),
    exitedAt: exitedAt(wire),
    graceSeconds: spec?.terminationGracePeriodSeconds ?? DEFAULT_GRACE_SECONDS,
    deletion: endsAt === undefined ? undefined : { endsAt, graceSeconds: metadata.deletionGracePeriodSeconds ?? 0 },
    isSignalledLate: isSignalledLate(wire),
    priorityClass: spec?.priorityClassName,
    tolerations: spec?.tolerations ?? [],
    claims,
    hasVolumes: claims.length > 0 || volumes.some(({ csi, awsElasticBlockStore }) => csi ?? awsElasticBlockStore),
    emptyDirs: volumes.filter(({ emptyDir }) => emptyDir).map(({ name }) => name),
    isCsiPlugin:
      /(^|-)csi(-|$)/.test(identity.name) ||
      volumes.some(({ hostPath }) => hostPath?.path.includes('plugins_registry')),
    requests: requestsOf(wire),
    nodeSelector: spec?.nodeSelector ?? {},
    nodeTerms: spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [],
    placement: placementOf(wire),
  };
}

function readAnnotations(all: Labels = {}): Labels {
  return Object.fromEntries(READ_ANNOTATIONS.flatMap((key) => (all[key] === undefined ? [] : [[key, all[key]]])));
}
