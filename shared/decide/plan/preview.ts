import type { Node } from '../../model/cluster.js';
import type { NodeUpdate, Snapshot } from '../../model/decision.js';
import { OURS, UPSTREAM } from '../../names.js';
import { taintsWith } from '../nodes.js';
import type { Remediation } from '../remediation.js';
import { decide } from '../remediation.js';

const MOST_UPDATES = 10;

/** The Node as it would be after the write. */
export function afterUpdate({ node, record, cordon, exclude, outOfService }: NodeUpdate): Node {
  const { [UPSTREAM.excludeFromBalancers]: _, ...included } = node.labels;
  const excluded = { ...included, [UPSTREAM.excludeFromBalancers]: OURS };
  return {
    ...node,
    record,
    recordFault: undefined,
    isCordoned: cordon ?? node.isCordoned,
    labels: exclude === undefined ? node.labels : exclude ? excluded : included,
    taints: outOfService === undefined ? node.taints : taintsWith(node, outOfService),
  };
}

/** Decides as a runner would, but only imagines the writes to the Node. So `plan` and `status` cannot drift from it. */
export function preview(start: Snapshot): { snapshot: Snapshot; decision: Remediation } {
  let snapshot = start;
  for (let updates = 0; ; updates++) {
    const decision = decide(snapshot);
    const [first] = decision.actions;
    if (first?.kind !== 'update-node' || updates === MOST_UPDATES) return { snapshot, decision };
    snapshot = { ...snapshot, node: afterUpdate(first), incoming: first.record ? [] : snapshot.incoming };
  }
}
