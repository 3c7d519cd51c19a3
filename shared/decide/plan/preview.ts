import type { Snapshot } from '../../model/decision.js';
import { afterUpdate } from '../marks.js';
import type { Remediation } from '../remediation.js';
import { decide } from '../remediation.js';

const MOST_UPDATES = 10;

/**
 * Decides as a runner would, but only pretends to write to the Node. This keeps `plan` and `status` in line with a real
 * drain.
 */
export function preview(start: Snapshot): { snapshot: Snapshot; decision: Remediation } {
  let snapshot = start;
  for (let updates = 0; ; updates++) {
    const decision = decide(snapshot);
    const [first] = decision.actions;
    if (first?.kind === 'add-node-finalizer') return preview({ ...snapshot, cannotHoldNode: true });
    if (first?.kind !== 'update-node' || updates === MOST_UPDATES) return { snapshot, decision };
    snapshot = { ...snapshot, node: afterUpdate(first), incoming: first.record ? [] : snapshot.incoming };
  }
}
