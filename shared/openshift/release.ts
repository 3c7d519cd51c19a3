import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import { conditionOf, type WireCondition } from '../kubernetes/wire.js';

interface WireClusterVersion {
  status?: {
    desired?: { version?: string };
    history?: { state?: string; version?: string }[];
    conditions?: WireCondition[];
  };
}

/** During an upgrade the operators may still be the old ones, so the last completed release is the one that counts. */
export async function readRelease(kube: Kube): Promise<{ version?: string; isUpgrading: boolean }> {
  const status = (await kube.find<WireClusterVersion>(pathOf('clusterversions', { name: 'version' })))?.status;
  const version = status?.history?.find(({ state }) => state === 'Completed')?.version ?? status?.desired?.version;
  const isUpgrading =
    conditionOf(status?.conditions, 'Progressing')?.status === 'True' || status?.history?.[0]?.state === 'Partial';
  return { version, isUpgrading };
}
