import type { Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { CAUSE_KINDS, MOST_CAUSES, unknownCauseFields } from '../../model/record.js';
import { DAY } from '../../time.js';
import { KINDS_IN_ENDING_ORDER, POLICIES, policyOf } from './index.js';
import { isLive, ofKind, recordedCauses } from './states.js';

const REMEMBERED_FOR = 30 * DAY;
const MOST_REMEMBERED = 16;
const MOST_LIVE = MOST_CAUSES - MOST_REMEMBERED;

/** Collects the causes in the record, in the task and in the facts, and brings each up to date. */
export function refreshCauses(snapshot: Snapshot): Cause[] {
  const { node, now } = snapshot;
  const all = [...snapshot.incoming, ...evidentCauses(snapshot)].reduce(admit, [...recordedCauses(node)]);
  if (!node) return all;
  return pruned(
    all.flatMap((cause) => policyOf(cause).refresh(cause, node, snapshot) ?? []),
    now,
  );
}

function evidentCauses(snapshot: Snapshot): Cause[] {
  return KINDS_IN_ENDING_ORDER.flatMap((kind): Cause[] => {
    const occurrence = POLICIES[kind].find(snapshot);
    return occurrence === undefined ? [] : [{ kind, occurrence, state: 'open', since: snapshot.now }];
  });
}

/** Adds a cause, or merges it with an earlier report of the same one. */
export function admit(causes: readonly Cause[], incoming: Cause): Cause[] {
  const { isOnePerNode, merge } = policyOf(incoming);
  const known = ofKind(causes, incoming.kind).find(
    ({ occurrence }) => isOnePerNode || occurrence === incoming.occurrence,
  );
  if (!known) return [...causes, incoming];
  return causes.map((cause) => (cause === known ? { ...unknownCauseFields(known), ...merge(known, incoming) } : cause));
}

/** Keeps the record small. A cause that is over is remembered only so that a late event cannot revive it. */
function pruned(causes: readonly Cause[], now: number): Cause[] {
  const lastRelevant = (cause: Cause): number => Math.max(cause.since, cause.deadline ?? 0);
  const remembered = causes
    .filter((cause) => !isLive(cause) && now < lastRelevant(cause) + REMEMBERED_FOR)
    .sort((a, b) => lastRelevant(b) - lastRelevant(a))
    .slice(0, MOST_REMEMBERED);
  const live = mostPressing(causes.filter(isLive));
  return causes.filter((cause) => live.includes(cause) || remembered.includes(cause));
}

/**
 * When there are too many causes, keeps those with the earliest deadlines, taking from each kind in turn so that one
 * kind cannot crowd out another.
 */
function mostPressing(live: readonly Cause[]): readonly Cause[] {
  if (live.length <= MOST_LIVE) return live;
  const byDeadline = (a: Cause, b: Cause): number => (a.deadline ?? a.since) - (b.deadline ?? b.since);
  return CAUSE_KINDS.flatMap((kind) =>
    ofKind(live, kind)
      .sort(byDeadline)
      .map((cause, turn) => ({ cause, turn })),
  )
    .sort((a, b) => a.turn - b.turn)
    .slice(0, MOST_LIVE)
    .map(({ cause }) => cause);
}

export function isRecordFull(causes: readonly Cause[]): boolean {
  return causes.filter(isLive).length >= MOST_LIVE;
}
