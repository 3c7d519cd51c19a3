import type { Blocker } from '../../model/blocker.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import { isSingleNode } from '../facts/nodes.js';
import { activePause, hasNewerRecord, isReportOnly } from '../facts/pause.js';
import { about } from '../facts/subject.js';

/** Why nothing is done to this node, now or later. */
export function whyReadOnly(snapshot: Snapshot): Blocker | undefined {
  if (isReportOnly(snapshot.profile)) return about(snapshot, { kind: 'report-mode' });
  // A node that we cordoned while the cluster had other nodes must still be put back in service.
  const isUntouched = snapshot.node && !snapshot.node.record?.cordon;
  return isUntouched && isSingleNode(snapshot.nodes, snapshot.profile)
    ? about(snapshot, { kind: 'single-node' })
    : undefined;
}

/** Why nothing is written for now. */
export function whyPaused(snapshot: Snapshot): Blocker | undefined {
  const pause = activePause(snapshot);
  return pause
    ? about(snapshot, { kind: 'paused', scope: pause.scope, asker: pause.asker }, pause.since)
    : whyTooNew(snapshot);
}

export function whyTooNew(snapshot: Snapshot): Blocker | undefined {
  const isNewer = hasNewerRecord({ node: snapshot.node, machine: machineOf(snapshot) });
  return isNewer ? about(snapshot, { kind: 'record', fault: 'newer' }) : undefined;
}

/** A note that the Node's or the Machine's record cannot be used, unless `said` has one already. */
export function recordFaultNotes(snapshot: Snapshot, said: readonly Blocker[] = []): Blocker[] {
  const fault = snapshot.node?.recordFault ?? machineOf(snapshot)?.recordFault;
  return fault && !said.some(({ kind }) => kind === 'record') ? [about(snapshot, { kind: 'record', fault })] : [];
}
