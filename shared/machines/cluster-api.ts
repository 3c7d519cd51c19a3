import { conditionOf, type WireCondition, type WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { parseProviderId } from '../model/instance.js';
import { CLUSTER_API } from '../names.js';
import { readMachineMetadata } from './common.js';

interface WireClusterApiMachine extends WireObject {
  spec?: { providerID?: string; clusterName?: string };
  /** In API version v1beta1, the newer conditions are under `status.v1beta2`. */
  status?: { conditions?: WireCondition[]; v1beta2?: { conditions?: WireCondition[] } };
}

export function readClusterApiMachine(wire: WireClusterApiMachine, apiVersion: string): Machine {
  const { metadata: { labels = {}, annotations = {} } = {}, spec, status } = wire;
  const hooks = (prefix: string): string[] =>
    Object.entries(annotations)
      .filter(([key]) => key.startsWith(prefix) && key !== CLUSTER_API.ourHook)
      .map(([key, owner]) => `${key.slice(prefix.length + 1) || key}${owner ? ` (${owner})` : ''}`);
  const conditions = status?.v1beta2?.conditions ?? status?.conditions;
  return {
    ...readMachineMetadata(wire, apiVersion, [CLUSTER_API.excludeDrain, CLUSTER_API.excludeVolumeWait]),
    ...parseProviderId(spec?.providerID),
    kind: 'cluster-api',
    clusterName: spec?.clusterName,
    isControlPlane: `${CLUSTER_API.group}/control-plane` in labels,
    isPaused: `${CLUSTER_API.group}/paused` in annotations || conditionOf(conditions, 'Paused')?.status === 'True',
    reportsNoInstance: false,
    hasOurHook: CLUSTER_API.ourHook in annotations,
    preDrainHooks: hooks(CLUSTER_API.preDrain),
    preTerminateHooks: hooks(CLUSTER_API.preTerminate),
  };
}
