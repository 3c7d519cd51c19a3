import { parseDuration } from '../config/duration.js';
import { conditionOf, timeOf, type WireCondition, type WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { parseProviderId } from '../model/instance.js';
import { CLUSTER_API, SHIELDS } from '../names.js';
import { SECOND } from '../time.js';
import { readMachineMetadata } from './common.js';

interface WireClusterApiMachine extends WireObject {
  spec?: {
    providerID?: string;
    clusterName?: string;
    infrastructureRef?: { kind?: string; name?: string };
    deletion?: { nodeDrainTimeoutSeconds?: number; nodeVolumeDetachTimeoutSeconds?: number };
    /** In API version v1beta1, the timeouts are these durations. */
    nodeDrainTimeout?: string;
    nodeVolumeDetachTimeout?: string;
  };
  /** In API version v1beta1, the newer conditions are under `status.v1beta2`. */
  status?: {
    conditions?: WireCondition[];
    v1beta2?: { conditions?: WireCondition[] };
    deletion?: { nodeDrainStartTime?: string };
  };
}

export function readClusterApiMachine(wire: WireClusterApiMachine, apiVersion: string): Machine {
  const { metadata: { labels = {}, annotations = {} } = {}, spec, status } = wire;
  const hooks = (prefix: string): string[] =>
    Object.entries(annotations)
      .filter(([key]) => key.startsWith(prefix) && key !== CLUSTER_API.ourHook)
      .map(([key, owner]) => `${key.slice(prefix.length + 1) || key}${owner ? ` (${owner})` : ''}`);
  const conditions = status?.v1beta2?.conditions ?? status?.conditions;
  // A timeout of 0 means that there is none.
  const limitOf = (wait: 'nodeDrain' | 'nodeVolumeDetach', exclusion: string): number | undefined =>
    exclusion in annotations
      ? 0
      : (spec?.deletion?.[`${wait}TimeoutSeconds`] ?? 0) * SECOND ||
        parseDuration(spec?.[`${wait}Timeout`] ?? '') ||
        undefined;
  const drainLimit = limitOf('nodeDrain', CLUSTER_API.excludeDrain);
  // The controller counts from when its own drain began, which is after the hooks.
  const drainingSince = drainLimit === 0 ? 0 : timeOf(status?.deletion?.nodeDrainStartTime);
  const set = labels[`${CLUSTER_API.group}/set-name`];
  const deployment = labels[`${CLUSTER_API.group}/deployment-name`];
  const { namespace } = wire.metadata ?? {};
  const ready = conditionOf(conditions, 'Ready');
  return {
    ...readMachineMetadata(wire, apiVersion, [CLUSTER_API.excludeDrain, CLUSTER_API.excludeVolumeWait]),
    ...parseProviderId(spec?.providerID),
    kind: 'cluster-api',
    clusterName: spec?.clusterName,
    isControlPlane: `${CLUSTER_API.group}/control-plane` in labels,
    isPaused: `${CLUSTER_API.group}/paused` in annotations || conditionOf(conditions, 'Paused')?.status === 'True',
    reportsNoInstance: false,
    drainLimit,
    volumeWaitLimit: limitOf('nodeVolumeDetach', CLUSTER_API.excludeVolumeWait),
    waitsEndAt: drainLimit === undefined || drainingSince === undefined ? undefined : drainingSince + drainLimit,
    labels,
    shield: annotations[SHIELDS.machine],
    deleteMark: annotations[CLUSTER_API.deleteMachine],
    owner: deployment ? { kind: 'machinedeployment', name: deployment, namespace, apiVersion } : undefined,
    trouble: ready?.status === 'False' ? ready.message : undefined,
    awsMachine: spec?.infrastructureRef?.kind === 'AWSMachine' ? spec.infrastructureRef.name : undefined,
    specKey: set && `${namespace}/${set}`,
    hasOurHook: CLUSTER_API.ourHook in annotations,
    preDrainHooks: hooks(CLUSTER_API.preDrain),
    preTerminateHooks: hooks(CLUSTER_API.preTerminate),
  };
}
