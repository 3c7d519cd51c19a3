import type { Request } from '../events/request.js';
import type { Blocker } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { isoTime } from '../text/printable.js';
import { isSchedulable, leavesNoNode } from './nodes.js';
import { about, refusalOf } from './rules.js';

export function manualCause({ force, deadline }: Request, now: number): Cause {
  const cause = { kind: 'manual', occurrence: isoTime(now), state: 'open', since: now } as const;
  return { ...cause, force: force || undefined, deadline: deadline === undefined ? undefined : now + deadline };
}

/** The safety rule that forbids draining this node together with the other targets. */
export function manualRefusal(
  cause: Cause,
  node: Node,
  targets: readonly Node[],
  snapshot: Snapshot,
): Blocker | undefined {
  const takesTheLast = isSchedulable(node) && leavesNoNode(targets, snapshot.nodes);
  const reason = refusalOf(cause, node, snapshot) ?? (takesTheLast ? ({ kind: 'last-node' } as const) : undefined);
  return reason && about(snapshot, reason);
}
