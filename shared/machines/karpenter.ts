import { parseDuration } from '../config/duration.js';
import { timeOf, type WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import { parseProviderId } from '../model/instance.js';
import { KARPENTER } from '../names.js';
import { readMachineMetadata } from './common.js';

interface WireNodeClaim extends WireObject {
  spec?: { terminationGracePeriod?: string };
  status?: { providerID?: string };
}

export function readNodeClaim(wire: WireNodeClaim, apiVersion: string): Machine {
  const metadata = readMachineMetadata(wire, apiVersion, [KARPENTER.terminationTime]);
  const { deletedAt, skipAnnotations } = metadata;
  // Karpenter writes its termination time from the grace period, unless there is one already.
  const grace = parseDuration(wire.spec?.terminationGracePeriod ?? '');
  const byGrace = deletedAt === undefined || grace === undefined ? undefined : deletedAt + grace;
  const written = skipAnnotations[KARPENTER.terminationTime];
  return {
    ...metadata,
    waitsEndAt: written === undefined ? byGrace : timeOf(written),
    ...parseProviderId(wire.status?.providerID),
    kind: 'karpenter',
    isControlPlane: false,
    reportsNoInstance: false,
    hasOurHook: false,
    preDrainHooks: [],
    preTerminateHooks: [],
  };
}
