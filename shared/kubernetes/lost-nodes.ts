import { groupBy } from '../group.js';
import type { LostNode, Node } from '../model/cluster.js';
import { OURS, UPSTREAM } from '../names.js';
import { unless } from './answer.js';
import { listAttachmentsOn } from './attachments.js';
import type { Kube } from './client.js';
import { pathOf } from './paths.js';
import { readNode } from './read.js';
import type { WireNode } from './wire.js';

/**
 * The deleted Nodes that still have a volume which nobody is detaching. `nodes` must be every Node. A name is left out
 * unless its attachments agree on one instance, because a name can pass from one instance to another.
 */
export async function findLostNodes(kube: Kube, nodes: readonly Node[]): Promise<LostNode[]> {
  const names = new Set(nodes.map(({ name }) => name));
  const { items } = await listAttachmentsOn(kube, { has: (name) => !names.has(name) });
  return [...groupBy(items, ({ node }) => node)].flatMap(([name, attachments]) => {
    const [instanceId, other] = new Set(attachments.flatMap(({ instanceId }) => instanceId ?? []));
    const isStuck = attachments.some(({ isDetaching }) => !isDetaching);
    return instanceId && !other && isStuck ? [{ name, instanceId }] : [];
  });
}

/** Creates the Node again, already cordoned and out of service. Returns undefined if there is one of that name. */
export async function recreateNode(kube: Kube, { name, instanceId }: LostNode): Promise<Node | undefined> {
  const taints = [{ key: UPSTREAM.outOfService, value: OURS, effect: 'NoSchedule' }];
  const spec = { providerID: `aws:////${instanceId}`, unschedulable: true, taints };
  const body = { apiVersion: 'v1', kind: 'Node', metadata: { name }, spec };
  const created = await kube.create<WireNode>(pathOf('nodes'), body).catch(unless(409));
  return created && readNode(created);
}
