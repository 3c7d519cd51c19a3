import type { Node } from '../model/cluster.js';
import type { Instance } from '../model/instance.js';
import type { Observer } from './observer.js';
import type { Ports } from './ports.js';

const WITNESSES = 20;

export interface Candidate {
  readonly node: Node | 'unreachable' | undefined;
  readonly instance: Instance | undefined;
  readonly group?: string;
}

/** The one cluster that all these instances are tagged for. */
export function commonCluster(instances: Iterable<Instance>): string | undefined {
  const [first, ...others] = [...instances].filter(({ clusters }) => clusters.length > 0);
  const common = first?.clusters.filter((name) => others.every(({ clusters }) => clusters.includes(name))) ?? [];
  return common.length === 1 ? common[0] : undefined;
}

/** From the configuration, the cluster, or else the tags of the cluster's own instances. */
export async function findClusterName({ aws, signal }: Ports, observer: Observer): Promise<string | undefined> {
  const { profile, nodes } = observer.snapshot();
  if (profile.clusterName) return profile.clusterName;
  const ids = nodes.flatMap(({ instanceId }) => instanceId ?? []).slice(0, WITNESSES);
  return ids.length === 0 ? undefined : commonCluster((await (await aws.ec2()).byIds(ids, signal)).values());
}

/**
 * An instance with a Node here is ours, whatever its tags say. One without is ours only if it has our tag, or has no
 * cluster's and its group has ours.
 */
export async function isOurs(ports: Ports, observer: Observer, { node, instance, group }: Candidate): Promise<boolean> {
  if (node && node !== 'unreachable') return true;
  const tagged = instance?.clusters ?? [];
  const clusterName = node ? ports.config.clusterName : await findClusterName(ports, observer);
  if (!clusterName) return false;
  if (tagged.length > 0 || !group) return tagged.includes(clusterName);
  const groups = await (await ports.aws.autoScaling()).groups([group], ports.signal);
  return groups.some(({ name, clusters }) => name === group && clusters.includes(clusterName));
}
