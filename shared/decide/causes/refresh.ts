import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { ScheduledEvent } from '../../model/instance.js';
import { hasPowers, withoutNewPowers } from '../../model/powers.js';
import { CAUSE_KINDS, type Cause, MOST_CAUSES, unknownCauseFields } from '../../model/record.js';
import { DAY } from '../../time.js';
import { isHook, isLive, isOpen, ofKind, recordedCauses } from '../facts/causes.js';
import { isStaleTwin, twinsOf } from '../facts/twins.js';
import { KINDS_IN_ENDING_ORDER, POLICIES, policyOf } from './index.js';
import { listedCause } from './maintenance.js';

const REMEMBERED_FOR = 30 * DAY;
const MOST_REMEMBERED = 16;
const MOST_LIVE = MOST_CAUSES - MOST_REMEMBERED;

/** Collects the causes in the record, in the task and in the facts, and brings each up to date. */
export function refreshCauses(snapshot: Snapshot): Cause[] {
  const { node, now } = snapshot;
  const all = [...inheritedCauses(snapshot), ...snapshot.incoming, ...evidentCauses(snapshot)].reduce(admit, [
    ...recordedCauses(node),
  ]);
  if (!node) return all;
  // A stale twin keeps only what the live Node has to inherit from it.
  const belongsHere = (cause: Cause): boolean => !isLeftToTwin(cause, node, snapshot) || policyOf(cause).outlivesNode;
  return pruned(
    all.filter(belongsHere).flatMap((cause) => {
      const fresh = policyOf(cause).refresh(cause, node, snapshot);
      return fresh ? withoutNewPowers(cause, fresh) : [];
    }),
    now,
  );
}

/** Whether the cause is about the instance, which has registered again as another Node. */
export function isLeftToTwin(cause: Cause, node: Node, { nodes }: Snapshot): boolean {
  return policyOf(cause).isAboutInstance && isStaleTwin(node, nodes);
}

/**
 * The sealed causes on the instance's earlier Nodes that this one has not heard of. A hook is not among them, because
 * Auto Scaling shows it.
 */
function inheritedCauses({ node, nodes }: Snapshot): Cause[] {
  if (!node || isStaleTwin(node, nodes)) return [];
  return twinsOf(node, nodes)
    .flatMap(recordedCauses)
    .filter((cause) => isOpen(cause) && policyOf(cause).outlivesNode && !isHook(cause))
    .filter((cause) => hasPowers(cause) && !sameAs(cause, recordedCauses(node)));
}

function sameAs(cause: Cause, causes: readonly Cause[]): Cause | undefined {
  const same = ofKind(causes, cause.kind).filter((known) => policyOf(cause).isSame(known, cause));
  return same.find(({ occurrence }) => occurrence === cause.occurrence) ?? same[0];
}

function evidentCauses(snapshot: Snapshot): Cause[] {
  return KINDS_IN_ENDING_ORDER.flatMap((kind): Cause[] => {
    const occurrence = POLICIES[kind].find(snapshot);
    return occurrence === undefined
      ? []
      : [{ kind, occurrence, state: 'open', since: snapshot.now, ...POLICIES[kind].describe(snapshot) }];
  });
}

/** Adds a cause, or merges it with an earlier report of the same one. */
export function admit(causes: readonly Cause[], incoming: Cause): Cause[] {
  const known = sameAs(incoming, causes);
  if (!known) return [...causes, incoming];
  // An unsealed report must not lend its powers to one that is believed. Only how far it has come is kept.
  const isReplaced = known.isUnsealed && !incoming.isUnsealed && (isLive(known) || isHook(known));
  const merged = policyOf(incoming).merge(isReplaced ? { ...incoming, state: known.state } : known, incoming);
  return causes.map((cause) => (cause === known ? { ...unknownCauseFields(known), ...merged } : cause));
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

/** The first of these events of EC2's that tells the Node's record something new. */
export function newsIn(events: readonly ScheduledEvent[], node: Node, now: number): Cause | undefined {
  return events
    .map((event) => listedCause(event, node, now))
    .find((listed) => {
      const { deadline: start = 0, event } = listed;
      const known = sameAs(listed, recordedCauses(node));
      // EC2 can be slow to mark an event as completed, so one is not taken up if the node has been down since its start.
      if (!known) return isOpen(listed) && start > Math.min(now, node.readyChangedAt);
      if (!isOpen(listed)) return isLive(known);
      const hasMoved = known.state !== 'undone' && known.deadline !== start;
      const isPaired = known.event !== undefined && known.event.latestStart === event?.latestStart;
      return hasMoved || (isLive(known) && (!isPaired || known.isUnsealed === true));
    });
}
