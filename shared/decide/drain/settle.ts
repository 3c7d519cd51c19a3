import { SECOND } from '../../time.js';
import { SETTLE } from '../nodes.js';
import type { StageInput, StageResult } from './stage.js';
import { DONE, waitsUntil } from './stage.js';

/** A scheduler that has not yet heard of the cordon could still choose the node for a pod that is made later. */
const SCHEDULER_HEARS_WITHIN = SECOND;
const ASKS_EVERY = SECOND / 5;

/**
 * Keeps an empty node from counting as drained while a pod may still be on its way to it. If every pod of the cluster
 * has its node, none is on its way. Otherwise the drain waits until the cordon has had time to settle.
 */
export function settleCordon({ snapshot, node, contents, cordon, options }: StageInput): StageResult {
  // Without a cordon, pods can arrive right up to the deadline.
  if (options.isUncordoned) return { isDone: snapshot.now >= (options.deadline ?? 0) };
  const until = cordon.at + SETTLE;
  if (snapshot.now >= until) return DONE;
  const waiting = waitsUntil({ kind: 'settling', object: `node/${node.name}`, since: cordon.at, until });
  const { bindings } = contents;
  if (!bindings) return waiting;
  const heardAt = cordon.at + SCHEDULER_HEARS_WITHIN;
  if (bindings.askedAt >= heardAt && !bindings.mayBeInFlight) return DONE;
  const askAt = Math.max(heardAt, bindings.askedAt + ASKS_EVERY);
  return snapshot.now >= askAt
    ? { ...waiting, actions: [{ kind: 'check-bindings' }] }
    : { ...waiting, wakeAt: [askAt, until] };
}
