import { hasLabels } from '../decide/facts/selectors.js';
import { readBalancerReading } from '../model/balancers.js';
import type { Attachment, Budget, LocalService, Node, SharedState } from '../model/cluster.js';
import { parseProviderId } from '../model/instance.js';
import { type NodeRecord, type Recorded, readNodeRecord } from '../model/record.js';
import { CLUSTER_API, KEYS, MANAGED_BY, OURS, UPSTREAM } from '../names.js';
import { readFreezes } from './freezes.js';
import { keeperOf } from './keepers.js';
import { readHealth } from './node-health.js';
import { isMcoUpdating, isSriovUpdating } from './node-updates.js';
import { pausedAt, pausedBy } from './pauses.js';
import { parseResources } from './quantity.js';
import { readShields } from './roll-marks.js';
import { checkedAgainst } from './seal.js';
import {
  conditionOf,
  identityOf,
  timeOf,
  type WireAttachment,
  type WireBudget,
  type WireNode,
  type WireObject,
  type WireService,
} from './wire.js';

export function readNode(wire: WireNode): Node {
  const { metadata: { labels = {}, annotations = {} } = {}, spec, status } = wire;
  const identity = identityOf(wire);
  const { status: ready, lastTransitionTime } = conditionOf(status?.conditions, 'Ready') ?? {};
  const { instanceId, zone = labels['topology.kubernetes.io/zone'] } = parseProviderId(spec?.providerID);
  return {
    // These are named one by one for speed, as in `readPod`.
    name: identity.name,
    uid: identity.uid,
    version: identity.version,
    createdAt: identity.createdAt,
    instanceId,
    zone,
    labels,
    taints: spec?.taints ?? [],
    isCordoned: spec?.unschedulable === true,
    isReady: ready === 'True',
    isUnready: ready === 'False',
    readyChangedAt: timeOf(lastTransitionTime) ?? identity.createdAt,
    isFargate: labels[UPSTREAM.computeType] === 'fargate' || /\/fargate-[^/]*$/.test(spec?.providerID ?? ''),
    isAutoMode: labels[UPSTREAM.computeType] === 'auto',
    isControlPlane: UPSTREAM.controlPlaneRoles.some((role) => role in labels),
    isUpdating: isMcoUpdating(annotations),
    isUpdatingSriov: isSriovUpdating(annotations),
    refusesDisruption: annotations[UPSTREAM.doNotDisrupt] === 'true',
    pausedAt: pausedAt(annotations, identity.createdAt),
    pausedBy: pausedBy(annotations),
    ...readShields(labels, annotations),
    ...readHealth(wire),
    bootId: status?.nodeInfo?.bootID || undefined,
    allocatable: parseResources(status?.allocatable),
    attachedVolumes: status?.volumesAttached?.map(({ name }) => name) ?? [],
    mountCount: status?.volumesInUse?.length ?? 0,
    deletedAt: timeOf(wire.metadata?.deletionTimestamp),
    finalizers: wire.metadata?.finalizers ?? [],
    claimedBy: claimOn(wire),
    ...recordOn(wire, identity.uid),
  };
}

/** The record, as far as the rest of the Node bears it out. */
function recordOn(
  { metadata: { labels, annotations, managedFields = [] } = {} }: WireNode,
  uid: string,
): Recorded<NodeRecord> {
  const read = readNodeRecord(annotations?.[KEYS.record], uid);
  if (!read.record) return read;
  const record = checkedAgainst(labels?.[KEYS.seal], read.record);
  // The API server notes who set each field last, so it shows when somebody has cordoned the node after us.
  const isTakenOver = managedFields.some(
    ({ manager, fieldsV1 }) =>
      manager !== OURS && (fieldsV1 as CordonField | undefined)?.['f:spec']?.['f:unschedulable'],
  );
  return { record: isTakenOver && record.cordon ? { ...record, cordon: { ...record.cordon, ours: false } } : record };
}

type CordonField = { 'f:spec'?: { 'f:unschedulable'?: object } };

function claimOn({ metadata }: WireNode): Node['claimedBy'] {
  const claim = metadata?.ownerReferences?.find(({ kind }) => kind === 'NodeClaim')?.name;
  if (claim) return { kind: 'karpenter', name: claim };
  const machine = metadata?.annotations?.[`${CLUSTER_API.group}/machine`];
  return machine ? { kind: 'cluster-api', name: machine } : undefined;
}

export function readState(wire: WireObject): SharedState {
  const annotations = wire.metadata?.annotations ?? {};
  const identity = identityOf(wire);
  const places = annotations[KEYS.places]?.split(',').filter(Boolean) ?? [];
  return {
    pausedAt: pausedAt(annotations, identity.createdAt),
    pausedBy: pausedBy(annotations),
    resumedAt: timeOf(annotations[KEYS.resumed]),
    freezes: readFreezes(annotations[KEYS.freezes]),
    stormAt: timeOf(annotations[KEYS.storm]),
    places,
    hiddenInstances: annotations[KEYS.hidden]?.split(',') ?? [],
    isInstalled: hasLabels(wire.metadata?.labels ?? {}, MANAGED_BY),
    balancers: readBalancerReading(annotations[KEYS.balancers]),
    podScan: annotations[KEYS.podScan],
    ...identity,
  };
}

export function readBudget(wire: WireBudget): Budget {
  const { metadata: { namespace = '', generation = 0 } = {}, spec, status } = wire;
  const identity = identityOf(wire);
  const { reason, message } = conditionOf(status?.conditions, 'DisruptionAllowed') ?? {};
  return {
    namespace,
    key: `${namespace}/${identity.name}`,
    selector: spec?.selector ?? undefined,
    allowed: status?.disruptionsAllowed ?? 0,
    healthy: status?.currentHealthy ?? 0,
    desired: status?.desiredHealthy ?? 0,
    expected: status?.expectedPods ?? 0,
    countsPods: typeof spec?.minAvailable === 'number',
    leastShare: typeof spec?.minAvailable === 'string' ? Number.parseInt(spec.minAvailable, 10) : undefined,
    failure: reason === 'SyncFailed' ? message || reason : undefined,
    keeper: keeperOf(wire),
    isStale: (status?.observedGeneration ?? 0) < generation,
    letsUnreadyGo: spec?.unhealthyPodEvictionPolicy === 'AlwaysAllow',
    forbidsMoving: /^0%?$/.test(String(spec?.maxUnavailable)) || spec?.minAvailable === '100%',
    ...identity,
  };
}

export function readAttachment(wire: WireAttachment): Attachment {
  const { nodeName, source } = wire.spec;
  return {
    node: nodeName,
    volume: source.persistentVolumeName,
    error: wire.status?.detachError?.message,
    // The attacher notes the driver's name for the node, and EBS's is the instance's id.
    instanceId:
      parseProviderId(wire.metadata?.annotations?.['csi.alpha.kubernetes.io/node-id']).instanceId ??
      /^i-[0-9a-f]{17}\b/.exec(nodeName)?.[0],
    isDetaching: wire.metadata?.deletionTimestamp !== undefined,
    ...identityOf(wire),
  };
}

export function readLocalService({ metadata, spec }: WireService): LocalService | undefined {
  if (spec?.externalTrafficPolicy !== 'Local' || !spec.selector) return undefined;
  return { namespace: metadata?.namespace ?? '', selector: spec.selector };
}
