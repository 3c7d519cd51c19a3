import { allInOrder } from '../wait.js';
import { unless } from './answer.js';
import type { Kube } from './client.js';
import { pathOf, pathUnder } from './paths.js';
import type { WireNode } from './wire.js';
import { timeOf } from './wire.js';

/**
 * When the node's kubelet was last heard from. It renews its Lease every ten seconds. A caller that may not read that
 * still has the Node's status, which is renewed every five minutes.
 */
export async function readHeartbeat(kube: Kube, name: string): Promise<number> {
  const leasePath = pathUnder('/apis/coordination.k8s.io/v1', 'leases', { namespace: 'kube-node-lease', name });
  const [lease, node] = await allInOrder([
    kube.find<{ spec?: { renewTime?: string } }>(leasePath).catch(unless(403)),
    kube.find<WireNode>(pathOf('nodes', { name })),
  ]);
  const reportedAt = node?.status?.conditions?.find(({ type }) => type === 'Ready')?.lastHeartbeatTime;
  return Math.max(timeOf(lease?.spec?.renewTime) ?? 0, timeOf(reportedAt) ?? 0);
}
