import type { Blocker } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import { combine, type Decision, type Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { hasStaleTaint } from './causes/autoscaler.js';
import { stopRefusalIn } from './causes/fence.js';
import { completeHook, waitingHook } from './causes/hook.js';
import { isDue, policyOf } from './causes/index.js';
import { isLeftToTwin, isRecordFull } from './causes/refresh.js';
import { isHook, isLive, isOpen, ofKind, recordedCauses } from './facts/causes.js';
import { otherDrainer } from './facts/other-drainers.js';
import { about } from './facts/subject.js';
import { mayBePressing, whyOffCalendar } from './rules/calendar.js';
import { rivalsBackOutBy } from './rules/last-node.js';
import { recordFaultNotes } from './rules/read-only.js';
import { askingForRoll } from './rules/replacements.js';
import { whyRefused } from './rules/safeguards.js';
import { whyOutOfScope } from './rules/scope.js';
import { whyWaiting } from './rules/waits.js';

/** A node's causes, by what may be done about each. */
export interface Partition {
  /** The causes to store in the Node's record. */
  readonly kept: readonly Cause[];
  /** The causes that drive the drain now. */
  readonly active: readonly Cause[];
  /** Those, and the ones that would if this runner had the facts to confirm them. They say which pods must leave. */
  readonly asking: readonly Cause[];
  /** Why the other causes do not, and when to look again. */
  readonly summary: Decision;
}

export function partitionCauses(snapshot: Snapshot, node: Node, known: readonly Cause[]): Partition {
  const kept: Cause[] = [];
  const asking: Cause[] = [];
  const parts: Partial<Decision>[] = [{ notes: node.recordFault ? recordFaultNotes(snapshot) : [] }];
  if (isRecordFull(known)) parts.push({ notes: [about(snapshot, { kind: 'record-full' })] });
  for (const cause of known) {
    if (isLeftToTwin(cause, node, snapshot)) {
      kept.push(cause);
      continue;
    }
    const isWork = isOpen(cause) && isDue(cause, snapshot);
    // A cause that is out of scope is not even written down, whether it is due or not.
    const isNews = isOpen(cause) || ofKind(recordedCauses(node), cause.kind).length === 0;
    const refusal =
      (isNews ? whyOutOfScope(cause, snapshot) : undefined) ?? (isWork ? whyRefused(cause, node, snapshot) : undefined);
    if (refusal) {
      parts.push({ notes: [about(snapshot, refusal, cause.since)] }, completeHook(waitingHook([cause], snapshot)));
      if (isHook(cause) && node.record?.cordon) kept.push(cause);
      continue;
    }
    const notes = isLive(cause) ? policyOf(cause).notes(cause, snapshot) : [];
    // Waiting for the calendar is no work, so it keeps no runner and sets off no alarm. A sweep takes the cause up in time.
    const closed = isWork ? whyOffCalendar(cause, node, snapshot) : undefined;
    parts.push({ notes: [...notes, closed ?? []].flat().map((note) => about(snapshot, note, cause.since)) });
    const wait = isWork && !closed ? whyWaiting(cause, node, snapshot) : undefined;
    const isRecorded = ofKind(recordedCauses(node), cause.kind).length > 0;
    // While the Machine is paused or has another owner's hook, nothing is written on its Node. The cause is not lost,
    // because it is found again from the Machine.
    if ((wait?.kind !== 'machine-hook' && wait?.kind !== 'machine-paused') || isRecorded) kept.push(cause);
    if (isOpen(cause) && cause.isUnsealed && wait?.kind !== 'unsealed')
      parts.push({ notes: [about(snapshot, { kind: 'unsealed', cause: cause.kind }, cause.since)] });
    if (closed && !snapshot.contents && mayBePressing(cause, node, snapshot)) parts.push({ unfinished: [cause.kind] });
    if (!isWork || closed) continue;
    parts.push({
      actions:
        wait?.kind === 'awaiting-replacement' || wait?.kind === 'awaiting-reboot'
          ? askingForRoll(cause, node, snapshot)
          : [],
      unfinished: [cause.kind],
      blockers: wait ? [wait] : [],
      wakeAt: timersOf(cause, node, snapshot, wait),
    });
    if (!wait) asking.push(cause);
  }
  const active = asking.filter((cause) => policyOf(cause).isBackedByFacts(snapshot));
  const drainer = active.length > 0 ? otherDrainer(node) : undefined;
  if (drainer) parts.push({ notes: [about(snapshot, { kind: 'other-drainer', drainer })] });
  if (hasStaleTaint(node, known, snapshot)) parts.push({ notes: [about(snapshot, { kind: 'stale-taint' })] });
  const stopRefusal = stopRefusalIn(known);
  if (stopRefusal) parts.push({ notes: [about(snapshot, stopRefusal)] });
  return { kept, active, asking, summary: combine(...parts) };
}

function timersOf(cause: Cause, node: Node, snapshot: Snapshot, wait: Blocker | undefined): number[] {
  return [
    cause.deadline,
    ...policyOf(cause).turningPoints(cause, node, snapshot),
    wait && 'until' in wait ? wait.until : undefined,
    // No watch of this runner's sees a MachineSet's new Machine.
    wait?.kind === 'awaiting-replacement' && wait.until
      ? snapshot.now + snapshot.config.timings.askOwnerEvery
      : undefined,
    wait?.kind === 'last-node' ? rivalsBackOutBy(node) : undefined,
  ].filter((time) => time !== undefined);
}
