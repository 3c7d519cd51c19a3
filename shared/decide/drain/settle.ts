import { SECOND } from '../../time.js';
import { SETTLE } from '../facts/nodes.js';
import { DONE, type StageInput, type StageResult, waitsUntil } from './stage.js';

const ASKS_EVERY = SECOND / 5;
/** To answer, the API server may have to read every pod. In a larger cluster that costs more than the wait. */
const MOST_NODES_TO_ASK = 100;

/**
 * Keeps an empty node from counting as drained while the scheduler may still be binding a pod to it. The wait ends
 * early if every pod in the cluster has a node already.
 */
export function settleCordon({ snapshot, node, contents, cordon, options }: StageInput): StageResult {
  // Without a cordon, pods can arrive right up to the deadline.
  if (options.isUncordoned) return { isDone: snapshot.now >= (options.deadline ?? 0) };
  const until = cordon.at + SETTLE;
  if (snapshot.now >= until) return DONE;
  const waiting = waitsUntil({ kind: 'settling', object: `node/${node.name}`, since: cordon.at, until });
  const { bindings } = contents;
  if (!bindings || (snapshot.nodeCount ?? snapshot.nodes.length) > MOST_NODES_TO_ASK) return waiting;
  // The time in the record is when the cordon was decided, and the write may have been slow.
  const heardAt =
    Math.max(cordon.at, bindings.cordonSeenAt ?? snapshot.now) + snapshot.config.timings.schedulerHearsWithin;
  if (bindings.askedAt >= heardAt && !bindings.mayBeInFlight) return DONE;
  const askAt = Math.max(heardAt, bindings.askedAt + ASKS_EVERY);
  return snapshot.now >= askAt
    ? { ...waiting, actions: [{ kind: 'check-bindings' }] }
    : { ...waiting, wakeAt: [askAt, until] };
}
