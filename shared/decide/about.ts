import type { Blocker, Reason } from '../model/blocker.js';
import type { Snapshot } from '../model/decision.js';
import { machineOf } from '../model/decision.js';
import { machineObject } from './machines/kinds.js';

function subjectObject(snapshot: Snapshot): string {
  const machine = machineOf(snapshot);
  if (snapshot.node) return `node/${snapshot.node.name}`;
  return machine ? machineObject(machine) : `instance/${snapshot.instanceId}`;
}

/** A blocker about the snapshot's Node, or about its Machine or instance if it has no Node. */
export function about(snapshot: Snapshot, reason: Reason, since: number = snapshot.now): Blocker {
  return { ...reason, object: subjectObject(snapshot), since };
}
