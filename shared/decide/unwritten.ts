import {
  type Action,
  combine,
  type Decision,
  type DrainOptions,
  type NodeUpdate,
  type Snapshot,
} from '../model/decision.js';
import { SECOND } from '../time.js';
import { afterUpdate, type Marks, updateFor } from './facts/marks.js';
import { isOurTaint, standingCordon } from './facts/nodes.js';
import { about } from './facts/subject.js';
import { whyPaused, whyReadOnly } from './rules/read-only.js';

/**
 * Decides as if a failed write to the Node had been made, so that a webhook that refuses it cannot make a drain miss
 * its deadline. The write is retried while the drain goes on, with every change that has been added since.
 */
export function decideUnwritten<Made extends Decision>(snapshot: Snapshot, decide: (snapshot: Snapshot) => Made): Made {
  const { node, unwritten, now } = snapshot;
  const pending = node && unwritten && updateFor(node, marksAfter(unwritten.update));
  if (!pending || whyReadOnly(snapshot) || whyPaused(snapshot)) return decide({ ...snapshot, unwritten: undefined });

  const made = decide({ ...snapshot, node: afterUpdate(pending), incoming: [] });
  const { waitAtMost } = unwritten.update;
  const isOnlyNoted = now < unwritten.retryAt;
  const [first] = made.actions;
  if (first?.kind === 'update-node') {
    const whole = updateFor(node, marksAfter(first)) ?? { kind: 'update-node', node, record: node.record };
    // The out-of-service taint needs a fresh answer from EC2, so a write that adds it is never kept for later.
    return { ...made, actions: [first.outOfService ? whole : { ...whole, waitAtMost, isOnlyNoted }] };
  }
  const isOver = made.unfinished.length === 0;
  if (isOver && standingCordon(node)) return { ...made, actions: [pending] };
  if (!isOnlyNoted && !isOver && made.actions.length === 0) return { ...made, actions: [{ ...pending, waitAtMost }] };
  const said = [about(snapshot, { kind: 'node-unwritable', message: unwritten.message }, unwritten.since)];
  return { ...made, ...combine(made, isOver ? { notes: said } : { blockers: said, wakeAt: [unwritten.retryAt] }) };
}

function marksAfter(update: NodeUpdate): Marks {
  const { record, taints } = afterUpdate(update);
  return { causes: record?.causes ?? [], cordon: record?.cordon, isOutOfService: taints.some(isOurTaint) };
}

/** Lets the drain go on if this write fails or hangs. The less time is left, the less of it is spent waiting. */
export function withoutDelay(
  actions: readonly Action[],
  { now, deadline, isImposed }: DrainOptions,
): readonly Action[] {
  if (!isImposed || deadline === undefined) return actions;
  const waitAtMost = Math.min(5 * SECOND, Math.max(1.5 * SECOND, (deadline - now) / 8));
  return actions.map((action) =>
    action.kind === 'update-node' && !action.outOfService ? { ...action, waitAtMost } : action,
  );
}
