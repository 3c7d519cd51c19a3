import { isHook, isOpen, recordedCauses } from '../../decide/facts/causes.js';
import { activePause } from '../../decide/facts/pause.js';
import { policyOf } from '../../decide/index.js';
import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import { claimsPowers, powersIn } from '../../model/powers.js';
import type { Cause } from '../../model/record.js';
import type { Task } from '../../model/task.js';

/** Notes in the task what the cluster does not keep, so that the task's next step knows it too. */
export function remember(task: Task, snapshot: Snapshot): Task {
  const { now, node } = snapshot;
  const wasPaused = activePause(snapshot) !== undefined;
  const isOwnNode = node !== undefined && node.uid === task.node?.uid;
  const open = recordedCauses(node).filter(
    (cause) => isOpen(cause) && (policyOf(cause).outlivesNode || claimsPowers(cause)),
  );
  return {
    ...task,
    remembered: isOwnNode ? (open.length > 0 ? open : undefined) : task.remembered,
    // A Node that the task has never seen may have been deleted just before the event.
    nodeLostAt: !node && (task.node || task.hook || task.incoming) ? (task.nodeLostAt ?? now) : undefined,
    wasPaused: wasPaused || undefined,
    resumedAt: task.wasPaused && !wasPaused ? now : task.resumedAt,
  };
}

/**
 * The Node, with its powers given back to each unsealed cause that the task has from a better source: the flags of its
 * command, its event, or the record while that was sealed.
 */
export function vouchedBy({ hook, remembered = [] }: Task, node: Node): Node {
  const { record } = node;
  if (!record?.causes.some(({ isUnsealed }) => isUnsealed)) return node;
  const believed = remembered.filter(({ isUnsealed }) => !isUnsealed).map(powersIn);
  const causes = record.causes.map((cause): Cause => {
    const { isUnsealed, ...rest } = cause;
    if (!isUnsealed || believed.includes(powersIn(cause))) return rest;
    return hook && isHook(cause) ? { ...hook, state: cause.state } : cause;
  });
  return { ...node, record: { ...record, causes } };
}

/** The causes that the task knows of, and that this Node's record does not have. */
export function incomingCauses(task: Task, { node, hook }: Pick<Snapshot, 'node' | 'hook'>): Cause[] {
  const lacksHook = !recordedCauses(node).some(isHook) && hook !== 'closed';
  const lostWithNode =
    node?.uid === task.node?.uid ? [] : (task.remembered ?? []).filter((cause) => policyOf(cause).outlivesNode);
  return [task.incoming ?? [], (lacksHook && task.hook) || [], lostWithNode].flat();
}
