import type { Subject } from '../decide/facts/subject.js';
import { groupBy } from '../group.js';
import type { Machine, Node } from '../model/cluster.js';
import { machineFor } from './pairing.js';

export function subjectsOf(nodes: readonly Node[], machines: readonly Machine[]): Subject[] {
  const byInstance = groupBy(machines, ({ instanceId = '' }) => instanceId);
  const byNode = groupBy(machines, ({ nodeUid = '' }) => nodeUid);
  const paired = nodes.map((node) => {
    const near = [...((node.instanceId && byInstance.get(node.instanceId)) || []), ...(byNode.get(node.uid) ?? [])];
    return { node, machine: machineFor(node, near) };
  });
  const instances = new Set(nodes.flatMap(({ instanceId }) => instanceId ?? []));
  const taken = new Set([
    ...paired.map(({ machine }) => machine),
    ...machines.filter(({ instanceId = '' }) => instances.has(instanceId)),
  ]);
  return [...paired, ...machines.filter((machine) => !taken.has(machine)).map((machine) => ({ machine }))];
}
