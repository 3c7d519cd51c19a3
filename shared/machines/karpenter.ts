import type { WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { parseProviderId } from '../model/instance.js';
import { KARPENTER } from '../names.js';
import { readMachineMetadata } from './common.js';

export function readNodeClaim(wire: WireObject & { status?: { providerID?: string } }, apiVersion: string): Machine {
  return {
    ...readMachineMetadata(wire, apiVersion, [KARPENTER.terminationTime]),
    ...parseProviderId(wire.status?.providerID),
    kind: 'karpenter',
    isControlPlane: false,
    reportsNoInstance: false,
    hasOurHook: false,
    preDrainHooks: [],
    preTerminateHooks: [],
  };
}
