import { earliestDeadline, isOpen, recordedCauses } from '../../decide/facts/causes.js';
import { policyOf } from '../../decide/index.js';
import type { Node } from '../../model/cluster.js';
import { SECOND } from '../../time.js';

const QUIET = 1.5 * SECOND;
const LONGEST_WAIT = 10 * SECOND;
const ROOM_TO_WAIT = 60 * SECOND;

function imposedCordonAt({ record }: Node): number | undefined {
  const isImposed = record?.causes.some((cause) => isOpen(cause) && policyOf(cause).task.comesInWaves);
  return isImposed ? record?.cordon?.at : undefined;
}

/**
 * Says until when to put off evictions, or undefined if they can begin. Warnings for many nodes arrive together, in
 * separate invocations. Until all those nodes are cordoned, an evicted pod could land on one of them and be moved
 * twice.
 */
export function waveLastsUntil(node: Node, nodes: readonly Node[], now: number): number | undefined {
  const cordonedAt = imposedCordonAt(node);
  if (cordonedAt === undefined) return undefined;
  const deadline = earliestDeadline(recordedCauses(node).filter(isOpen)) ?? Number.POSITIVE_INFINITY;
  const others = nodes.flatMap((other) => (other.uid === node.uid ? [] : (imposedCordonAt(other) ?? [])));
  const until = Math.min(Math.max(0, ...others) + QUIET, cordonedAt + LONGEST_WAIT, deadline - ROOM_TO_WAIT);
  return now < until ? until : undefined;
}
