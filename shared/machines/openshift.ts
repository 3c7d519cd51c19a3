import { conditionOf, type WireCondition, type WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { INSTANCE_ID, parseProviderId } from '../model/instance.js';
import { OURS, UPSTREAM } from '../names.js';
import { readMachineMetadata } from './common.js';

type Hooks = readonly { name?: string; owner?: string }[] | null;

interface WireMachine extends WireObject {
  spec?: {
    providerID?: string;
    providerSpec?: object;
    authoritativeAPI?: string;
    lifecycleHooks?: { preDrain?: Hooks; preTerminate?: Hooks };
  };
  status?: {
    phase?: string;
    errorReason?: string;
    errorMessage?: string;
    nodeRef?: { uid?: string };
    authoritativeAPI?: string;
    conditions?: WireCondition[];
    providerStatus?: { instanceId?: unknown; instanceState?: unknown; conditions?: WireCondition[] };
  };
}

export function readOpenShiftMachine(wire: WireMachine, apiVersion: string): Machine {
  const { metadata: { labels = {}, annotations = {}, ownerReferences, namespace } = {}, spec, status } = wire;
  const set = ownerReferences?.find(({ kind, controller }) => kind === 'MachineSet' && controller)?.name;
  const creation = conditionOf([status?.providerStatus?.conditions ?? []].flat(), 'MachineCreation');
  const provider = parseProviderId(spec?.providerID);
  const reportedId = String(status?.providerStatus?.instanceId);
  const authority = status?.authoritativeAPI ?? spec?.authoritativeAPI;
  const preDrain = [spec?.lifecycleHooks?.preDrain ?? []].flat();
  const others = preDrain.filter((hook) => hook?.name !== OURS);
  return {
    ...readMachineMetadata(wire, apiVersion, [UPSTREAM.excludeNodeDraining]),
    kind: 'openshift',
    instanceId: provider.instanceId ?? (INSTANCE_ID.test(reportedId) ? reportedId : undefined),
    zone: provider.zone,
    nodeUid: status?.nodeRef?.uid,
    clusterName: labels['machine.openshift.io/cluster-api-cluster'],
    isControlPlane: labels['machine.openshift.io/cluster-api-machine-role'] === 'master',
    authority: authority === 'ClusterAPI' || authority === 'Migrating' ? authority : undefined,
    reportsNoInstance:
      status?.phase === 'Failed' ||
      status?.providerStatus?.instanceState === 'terminated' ||
      conditionOf(status?.conditions, 'InstanceExists')?.status === 'False',
    drainLimit: UPSTREAM.excludeNodeDraining in annotations ? 0 : undefined,
    owner: set ? { kind: 'machineset', name: set, namespace, apiVersion } : undefined,
    deleteMark: annotations[UPSTREAM.deleteMachine] || annotations[UPSTREAM.oldDeleteMachine] || undefined,
    trouble: status?.errorMessage ?? (creation?.status === 'False' ? creation.message : undefined),
    hasFailed: status?.phase === 'Failed' || (status?.errorReason ?? status?.errorMessage) !== undefined,
    specKey: JSON.stringify(spec?.providerSpec),
    hasOurHook: others.length < preDrain.length,
    otherHookEntries: others,
    preDrainHooks: hookNames(others),
    preTerminateHooks: hookNames(spec?.lifecycleHooks?.preTerminate),
  };
}

function hookNames(hooks: Hooks | undefined): string[] {
  return [hooks ?? []].flat().map((hook) => `${hook?.name} (${hook?.owner})`);
}
