import { isLive, isManual, recordedCauses, requestOf } from '../../decide/facts/causes.js';
import { hasStraySeal, updateFor } from '../../decide/facts/marks.js';
import { isOurTaint, standingCordon } from '../../decide/facts/nodes.js';
import { mustStayCordoned } from '../../decide/facts/other-drainers.js';
import { policyOf } from '../../decide/index.js';
import type { Node } from '../../model/cluster.js';
import type { NodeUpdate } from '../../model/decision.js';
import { withoutNewPowers } from '../../model/powers.js';
import type { Cause } from '../../model/record.js';

function undone(causes: readonly Cause[]): Cause[] {
  return causes
    .filter((cause) => policyOf(cause).remembersUndo)
    .map((cause) => (isLive(cause) ? withoutNewPowers(cause, { ...cause, state: 'undone' }) : cause));
}

/**
 * The write that stops every cause and removes our cordon, label and taint. The uncordon waits while the MCO updates
 * the node.
 */
export function decideUndo(
  node: Node,
  { forgets, isMachineDeleting }: { forgets: boolean; isMachineDeleting?: boolean },
): NodeUpdate | undefined {
  const standing = node.record?.cordon;
  const staysCordoned = mustStayCordoned(node, { isMachineDeleting });
  const cordon = !staysCordoned && standing?.ours && node.isCordoned && node.isUpdating ? standing : undefined;
  const causes = forgets ? [] : undone(node.record?.causes ?? []);
  const update = updateFor(node, { causes, cordon, isOutOfService: false, staysCordoned });
  return (
    update ?? (node.recordFault || hasStraySeal(node) ? { kind: 'update-node', node, record: node.record } : undefined)
  );
}

export interface EndOfDrain {
  /** See `requestOf`. */
  readonly request?: string;
  readonly staysCordoned: boolean;
}

/**
 * The write that removes one manual drain from the record. Unlike `undo`, it keeps the other causes. Without
 * `staysCordoned`, the next decision puts the node back in service if nothing else holds it.
 */
export function decideEndOfDrain(node: Node, { request, staysCordoned }: EndOfDrain): NodeUpdate | undefined {
  const causes = recordedCauses(node).filter((cause) => !isManual(cause) || requestOf(cause) !== request);
  const standing = standingCordon(node);
  const isExcluded = standing?.excludedAt !== undefined;
  const isShared = causes.some((cause) => isLive(cause) && (isExcluded || isManual(cause)));
  // A node that we excluded from its load balancers keeps its record, so that the label can be removed later.
  const cordon =
    !staysCordoned || isShared ? standing : standing && isExcluded ? { ...standing, ours: false } : undefined;
  return updateFor(node, {
    causes,
    cordon,
    isOutOfService: node.taints.some(isOurTaint),
    staysCordoned: staysCordoned && node.isCordoned,
  });
}
