import type { Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { unknownCauseFields } from '../../model/record.js';
import { DAY } from '../../time.js';
import { KINDS_IN_ENDING_ORDER, POLICIES, policyOf } from './index.js';
import { isLive, ofKind, recordedCauses } from './states.js';

const REMEMBERED_FOR = 30 * DAY;
const MOST_REMEMBERED = 16;

/** The recorded causes, the incoming ones and those that the facts show, each as it stands now. */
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

/** Adds a cause, or merges it with an earlier sighting of the same one. */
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
  return causes.filter((cause) => isLive(cause) || remembered.includes(cause));
}
