import { groupBy } from '../group.js';
import type { Machine, Node } from '../model/cluster.js';
import { machineFor } from './machines/pairing.js';

/** What a target refers to: a Node, a Machine, or both. */
export interface Subject {
  readonly node?: Node;
  readonly machine?: Machine;
}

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

export function nameOf({ node, machine }: Subject): string {
  return node?.name ?? machine?.name ?? '';
}

export function instanceOf({ node, machine }: Subject): string | undefined {
  return node?.instanceId ?? machine?.instanceId;
}

export function placesOf(subjects: readonly Subject[]): { id: string; zone?: string }[] {
  return subjects.flatMap((subject) => {
    const id = instanceOf(subject);
    return id ? [{ id, zone: subject.node?.zone ?? subject.machine?.zone }] : [];
  });
}
