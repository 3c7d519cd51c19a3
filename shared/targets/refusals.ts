import { machineObject } from '../decide/facts/machine-kinds.js';
import { isSchedulable, leavesNoNode } from '../decide/facts/nodes.js';
import { isReportOnly } from '../decide/facts/pause.js';
import { about } from '../decide/facts/subject.js';
import { machineRefusal, whyPaused, whyReadOnly, whyRefused, whyTooNew } from '../decide/index.js';
import type { Blocker } from '../model/blocker.js';
import type { Machine, Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';

/** The rule that forbids a person to drain this node together with the other targets. */
export function whyNotDrain(
  cause: Cause,
  node: Node,
  targets: readonly Node[],
  snapshot: Snapshot,
): Blocker | undefined {
  const takesTheLast = !snapshot.profile.hidesNodes && isSchedulable(node) && leavesNoNode(targets, snapshot.nodes);
  const reason = whyRefused(cause, node, snapshot) ?? (takesTheLast ? ({ kind: 'last-node' } as const) : undefined);
  return reason && about(snapshot, reason);
}

export function whyNotFinish(machine: Machine, snapshot: Snapshot): Blocker | undefined {
  const reason = machineRefusal(machine, snapshot.node);
  const notDeleting: Blocker = { kind: 'not-deleting', object: machineObject(machine), since: snapshot.now };
  return (
    whyReadOnly(snapshot) ??
    (reason && about(snapshot, reason)) ??
    (machine.deletedAt === undefined ? notDeleting : whyPaused(snapshot))
  );
}

/** A pause does not forbid `undo`, because pausing and then undoing is how a person backs out. */
export function whyNotUndo(snapshot: Snapshot): Blocker | undefined {
  return isReportOnly(snapshot.profile) ? about(snapshot, { kind: 'report-mode' }) : whyTooNew(snapshot);
}

export function whyNotSetPause({ profile, now }: Snapshot): Blocker | undefined {
  return isReportOnly(profile) ? { kind: 'report-mode', object: 'the cluster', since: now } : undefined;
}
