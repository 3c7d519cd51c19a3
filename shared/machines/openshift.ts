import { conditionOf, identityOf, timeOf, type WireCondition, type WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { INSTANCE_ID, parseProviderId } from '../model/instance.js';
import { readMachineRecord } from '../model/record.js';
import { KEYS, UPSTREAM } from '../names.js';

type Hooks = readonly { name?: string; owner?: string }[] | null;

export interface WireMachine extends WireObject {
  spec?: {
    providerID?: string;
    authoritativeAPI?: string;
    lifecycleHooks?: { preDrain?: Hooks; preTerminate?: Hooks };
  };
  status?: {
    phase?: string;
    nodeRef?: { uid?: string };
    authoritativeAPI?: string;
    conditions?: WireCondition[];
    providerStatus?: { instanceId?: unknown; instanceState?: unknown };
  };
}

export function readMachine(wire: WireMachine): Machine {
  const { metadata: { labels = {}, annotations = {}, ...metadata } = {}, spec, status } = wire;
  const identity = identityOf(wire);
  const provider = parseProviderId(spec?.providerID);
  const reportedId = String(status?.providerStatus?.instanceId);
  const authority = status?.authoritativeAPI ?? spec?.authoritativeAPI;
  return {
    ...identity,
    ...readMachineRecord(annotations[KEYS.record], identity.uid),
    kind: 'openshift',
    namespace: metadata.namespace ?? '',
    instanceId: provider.instanceId ?? (INSTANCE_ID.test(reportedId) ? reportedId : undefined),
    zone: provider.zone,
    nodeUid: status?.nodeRef?.uid,
    clusterName: labels['machine.openshift.io/cluster-api-cluster'],
    deletedAt: timeOf(metadata.deletionTimestamp),
    isControlPlane: labels['machine.openshift.io/cluster-api-machine-role'] === 'master',
    belongsToClusterApi: authority === 'ClusterAPI' || authority === 'Migrating',
    reportsNoInstance:
      status?.phase === 'Failed' ||
      status?.providerStatus?.instanceState === 'terminated' ||
      conditionOf(status?.conditions, 'InstanceExists')?.status === 'False',
    skipsDrain: UPSTREAM.excludeNodeDraining in annotations,
    finalizers: metadata.finalizers ?? [],
    preDrainHooks: hookNames(spec?.lifecycleHooks?.preDrain),
    preTerminateHooks: hookNames(spec?.lifecycleHooks?.preTerminate),
  };
}

function hookNames(hooks: Hooks | undefined): string[] {
  return [hooks ?? []].flat().map((hook) => `${hook?.name} (${hook?.owner})`);
}
