import type { Group, Hook } from '../aws/auto-scaling.js';
import type { Observer } from '../observe/observer.js';
import { findClusterName } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';

/** The Auto Scaling groups that hold the cluster's nodes or carry its tag, each with our hook if it has one. */
export async function clusterGroups(ports: Ports, observer: Observer): Promise<(Group & { hook?: Hook })[]> {
  const { aws, config, signal } = ports;
  const ids = observer.nodes.items.flatMap(({ instanceId }) => instanceId ?? []);
  if (ids.length === 0) return [];
  const autoScaling = await aws.autoScaling();
  const [memberships, clusterName] = await Promise.all([
    autoScaling.memberships(ids, signal),
    findClusterName(ports, observer),
  ]);
  const tagged = clusterName ? await autoScaling.groupsOfCluster(clusterName, signal) : [];
  const untagged = memberships.map(({ group }) => group).filter((name) => !tagged.some((group) => group.name === name));
  const groups: (Group & { hook?: Hook })[] = [];
  for (const group of [...tagged, ...(await autoScaling.groups(untagged, signal))]) {
    const hooks = await autoScaling.hooks(group.name, signal);
    groups.push({
      ...group,
      hook: hooks?.find(({ name, isForTermination }) => name === config.hookName && isForTermination),
    });
  }
  return groups;
}
