import { afterUpdate } from '../../decide/facts/marks.js';
import { decide, type Remediation } from '../../decide/index.js';
import type { Snapshot } from '../../model/decision.js';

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

/** The snapshot as it would be if nothing were paused or in report mode. */
export function unrestrained(snapshot: Snapshot): Snapshot {
  const { node, profile, config, state } = snapshot;
  const causes =
    config.causes && Object.fromEntries(Object.entries(config.causes).filter(([, level]) => level !== 'report'));
  return {
    ...snapshot,
    config: { ...config, causes },
    state: state && { ...state, pausedAt: undefined, resumedAt: undefined, places: [] },
    profile: { ...profile, mode: 'enforce' },
    node: node && { ...node, pausedAt: undefined },
  };
}
