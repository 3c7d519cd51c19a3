import { confirmClusterName } from '../config/cluster-name.js';
import type { Config } from '../config/schema.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import type { Node, Profile } from '../model/cluster.js';
import { MANAGED_NAMESPACE } from '../names.js';

interface WireInfrastructure {
  status?: {
    infrastructureName?: string;
    controlPlaneTopology?: string;
    platformStatus?: { aws?: { resourceTags?: { key?: string; value?: string }[] } };
  };
}

/** Throws if the cluster gives itself another name than the configuration does. Only OpenShift has this object. */
export async function readInfrastructure(kube: Kube, config: Config): Promise<WireInfrastructure | undefined> {
  const infrastructure = await kube.find<WireInfrastructure>(pathOf('infrastructures', { name: 'cluster' }));
  confirmClusterName(config.clusterName, { name: infrastructure?.status?.infrastructureName, server: kube.server });
  return infrastructure;
}

/** What kind of cluster this is, and so what applies to it. */
export async function readProfile(kube: Kube, config: Config, nodes: Promise<readonly Node[]>): Promise<Profile> {
  const infrastructure = await readInfrastructure(kube, config);
  if (!infrastructure) {
    const flavour = (await isEks(kube, await nodes)) ? 'eks' : 'kubernetes';
    return { flavour, isManaged: false, mode: config.mode ?? 'enforce', clusterName: config.clusterName };
  }
  const { status } = infrastructure;
  const tags = status?.platformStatus?.aws?.resourceTags ?? [];
  const isManaged =
    tags.some(({ key, value }) => key === 'red-hat-managed' && value === 'true') ||
    (await kube.find(pathOf('namespaces', { name: MANAGED_NAMESPACE }))) !== undefined;
  return {
    flavour: status?.controlPlaneTopology === 'External' ? 'hosted-openshift' : 'openshift',
    isManaged,
    mode: config.mode ?? (isManaged ? 'report' : 'enforce'),
    clusterName: config.clusterName ?? (status?.infrastructureName || undefined),
  };
}

async function isEks(kube: Kube, nodes: readonly Node[]): Promise<boolean> {
  if (nodes.some(({ labels }) => Object.keys(labels).some((key) => key.startsWith('eks.amazonaws.com/')))) return true;
  // The answer matters only for a single node, so larger clusters are spared the request.
  if (nodes.length !== 1) return false;
  return (await kube.find<{ gitVersion?: string }>('/version'))?.gitVersion?.includes('-eks-') ?? false;
}
