import type { Blocker, Reason } from '../../model/blocker.js';
import type { Machine, Node } from '../../model/cluster.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import { machineObject } from './machine-kinds.js';

function subjectObject(snapshot: Snapshot): string {
  const machine = machineOf(snapshot);
  if (snapshot.node) return `node/${snapshot.node.name}`;
  return machine ? machineObject(machine) : `instance/${snapshot.instanceId}`;
}

/** A blocker about the snapshot's Node, or about its Machine or instance if it has no Node. */
export function about(snapshot: Snapshot, reason: Reason, since: number = snapshot.now): Blocker {
  return { ...reason, object: subjectObject(snapshot), since };
}

/** What a target refers to: a Node, a Machine, or both. */
export interface Subject {
  readonly node?: Node;
  readonly machine?: Machine;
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
