import { SETTLE } from '../nodes.js';
import type { StageInput, StageResult } from './stage.js';
import { DONE, waitsUntil } from './stage.js';

/** Keeps an empty node from counting as drained while a pod may still be on its way to it. */
export function settleCordon({ snapshot, node, cordon, options }: StageInput): StageResult {
  // Without a cordon, pods can arrive right up to the deadline.
  if (options.isUncordoned) return { isDone: snapshot.now >= (options.deadline ?? 0) };
  const until = cordon.at + SETTLE;
  if (snapshot.now >= until) return DONE;
  return waitsUntil({ kind: 'settling', object: `node/${node.name}`, since: cordon.at, until });
}
