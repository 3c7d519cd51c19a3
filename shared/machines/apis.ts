import type { MachineKindName } from '../config/schema.js';
import type { Address } from '../kubernetes/paths.js';
import { pathUnder } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { CLUSTER_API, KARPENTER, MACHINE_NAMESPACE, OURS } from '../names.js';
import { readClusterApiMachine } from './cluster-api.js';
import { readNodeClaim } from './karpenter.js';
import { readOpenShiftMachine } from './openshift.js';

/** Where the API server keeps a kind of Machine, how to read one, and where its pre-drain hook goes. */
export interface MachineApi {
  /** The first that the cluster serves is used. */
  readonly versions: readonly string[];
  readonly resource: string;
  readonly namespace?: string;
  read(wire: WireObject, apiVersion: string): Machine;
  hookPatch(machine: Machine, isOn: boolean): { annotations?: object; spec?: object };
}

export const MACHINE_APIS: Record<MachineKindName, MachineApi> = {
  openshift: {
    versions: ['machine.openshift.io/v1beta1'],
    resource: 'machines',
    namespace: MACHINE_NAMESPACE,
    read: readOpenShiftMachine,
    hookPatch({ otherHookEntries = [] }, isOn) {
      const preDrain = isOn ? [...otherHookEntries, { name: OURS, owner: OURS }] : otherHookEntries;
      return { spec: { lifecycleHooks: { preDrain: preDrain.length > 0 ? preDrain : null } } };
    },
  },
  'cluster-api': {
    versions: [`${CLUSTER_API.group}/v1beta2`, `${CLUSTER_API.group}/v1beta1`],
    resource: 'machines',
    read: readClusterApiMachine,
    hookPatch: (_machine, isOn) => ({ annotations: { [CLUSTER_API.ourHook]: isOn ? OURS : null } }),
  },
  karpenter: {
    versions: [`${KARPENTER.group}/v1`],
    resource: 'nodeclaims',
    read: readNodeClaim,
    hookPatch: () => ({}),
  },
};

export function machinePath(kind: MachineKindName, apiVersion: string, address: Address): string {
  return pathUnder(`/apis/${apiVersion}`, MACHINE_APIS[kind].resource, address);
}
