import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import { conditionOf, identityOf, timeOf, type WireCondition, type WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { INSTANCE_ID, parseProviderId } from '../model/instance.js';
import { type MachineRecord, readMachineRecord, writeMachineRecord } from '../model/record.js';
import { KEYS, OURS, UPSTREAM } from '../names.js';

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

/** Each write applies only to the Machine as it was read, and gives nothing if that has changed. */
async function patchMachine(kube: Kube, machine: Machine, metadata: object): Promise<Machine | undefined> {
  const patch = { metadata: { ...metadata, resourceVersion: machine.version } };
  const written = await kube.patch<WireMachine>(pathOf('machines', machine), patch).catch(unless(404, 409));
  return written && readMachine(written);
}

export function updateMachine(
  kube: Kube,
  machine: Machine,
  record: MachineRecord | undefined,
  skipDrain?: boolean,
): Promise<Machine | undefined> {
  const isChanged = skipDrain !== undefined && skipDrain !== machine.skipsDrain;
  const skip = isChanged && { [UPSTREAM.excludeNodeDraining]: skipDrain ? OURS : null };
  return patchMachine(kube, machine, {
    annotations: { [KEYS.record]: record ? writeMachineRecord(record) : null, ...skip },
  });
}

export function removeMachineFinalizer(kube: Kube, machine: Machine): Promise<Machine | undefined> {
  return patchMachine(kube, machine, {
    finalizers: machine.finalizers.filter((it) => it !== UPSTREAM.machineFinalizer),
  });
}
