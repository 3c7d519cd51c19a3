import type { CalendarReason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { halfwayOf, isVoluntary, policyOf } from '../causes/index.js';
import { type Calendar, calendarOf, openSince, whyClosed } from '../facts/calendar.js';
import { isLive, isOpen } from '../facts/causes.js';
import { hasBegunToDrain } from '../facts/nodes.js';

function calendarFor(cause: Cause, snapshot: Pick<Snapshot, 'config' | 'state'>): Calendar {
  const { obeys } = policyOf(cause);
  const { windows, freezes } = calendarOf(snapshot);
  return { windows: obeys === 'calendar' ? windows : undefined, freezes: obeys === 'nothing' ? [] : freezes };
}

/** Why the cause's work may not begin now. Work that has begun goes on to its end. */
export function whyOffCalendar(cause: Cause, node: Node, snapshot: Snapshot): CalendarReason | undefined {
  if (!isVoluntary(cause, snapshot) || hasBegunToDrain(node) || node.shieldedBy?.isForCause) return undefined;
  const closed = whyClosed(calendarFor(cause, snapshot), snapshot.now);
  if (!closed) return undefined;
  const policy = policyOf(cause);
  const cannotWait = (now: number | undefined): now is number =>
    now !== undefined && now > snapshot.now && !isVoluntary(cause, { ...snapshot, now });
  const until = Math.min(closed.until, ...policy.turningPoints(cause, node, snapshot).filter(cannotWait));
  const then = policy.refresh(cause, node, { ...snapshot, now: until });
  return {
    ...closed,
    until,
    outcome: !then || !isLive(then) ? 'lapses' : until < closed.until ? 'imposed' : undefined,
  };
}

/** Whether the calendar holds a cause so near its deadline that a pod's long grace could leave no time to wait. */
export function mayBePressing(cause: Cause, node: Node, snapshot: Snapshot): boolean {
  return snapshot.now >= halfwayOf(cause, snapshot) && whyOffCalendar(cause, node, snapshot) !== undefined;
}

/** When the cause's drain will begin, if that is still to come. */
export function startOf(cause: Cause, snapshot: Snapshot): number | undefined {
  const now = Math.max(snapshot.now, policyOf(cause).beginsAt(cause, snapshot));
  const hold = isOpen(cause) && snapshot.node ? whyOffCalendar(cause, snapshot.node, { ...snapshot, now }) : undefined;
  if (hold?.outcome === 'lapses') return undefined;
  return hold?.until ?? (now > snapshot.now ? now : undefined);
}

/** Since when the cause has had work that it was free to do. The alarm for old work counts from this time. */
export function waitingSince(cause: Cause, snapshot: Snapshot): number {
  const { node, now } = snapshot;
  const freeSince = Math.min(node?.record?.cordon?.at ?? now, openSince(calendarFor(cause, snapshot), now));
  return Math.max(policyOf(cause).hasWorkSince(cause, snapshot), freeSince);
}
