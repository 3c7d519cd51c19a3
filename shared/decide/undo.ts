import type { Node } from '../model/cluster.js';
import type { NodeUpdate } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { policyOf } from './causes/index.js';
import { isLive } from './causes/states.js';
import { updateFor } from './marks.js';
import { mustStayCordoned } from './other-drainers.js';

function undone(causes: readonly Cause[]): Cause[] {
  return causes
    .filter((cause) => policyOf(cause).remembersUndo)
    .map((cause) => (isLive(cause) ? { ...cause, state: 'undone' } : cause));
}

/** The write that stops every cause and takes our marks off. The uncordon waits while the MCO updates the node. */
export function decideUndo(
  node: Node,
  { forgets, isMachineDeleting }: { forgets: boolean; isMachineDeleting?: boolean },
): NodeUpdate | undefined {
  const standing = node.record?.cordon;
  const staysCordoned = mustStayCordoned(node, { isMachineDeleting });
  const cordon = !staysCordoned && standing?.ours && node.isCordoned && node.isUpdating ? standing : undefined;
  const causes = forgets ? [] : undone(node.record?.causes ?? []);
  const update = updateFor(node, { causes, cordon, isOutOfService: false, staysCordoned });
  return update ?? (node.recordFault ? { kind: 'update-node', node, record: undefined } : undefined);
}
