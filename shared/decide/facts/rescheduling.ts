// Where in the calendar a scheduled event of EC2's belongs. Its drain is due `lead` before its start.
import type { MoveObstacle } from '../../model/blocker.js';
import { HOUR, MINUTE } from '../../time.js';
import { type Calendar, closesAt, opensAt } from './calendar.js';

/** EC2 moves no event that starts within five minutes, and none to a time within the hour. Each has a minute to spare. */
const LAST_MOVE = 6 * MINUTE;
const SOONEST_START = HOUR + MINUTE;
/** About how long a node is still away after its event has started. */
const RETURNS_WITHIN = 30 * MINUTE;
const MOST_WINDOWS = 500;

export interface Planning {
  readonly calendar: Calendar;
  readonly lead: number;
  readonly now: number;
}

/** How long before its event a drain must be able to begin. A short window gives half of its length. */
function timeNeeded({ calendar, lead }: Planning): number {
  return Math.min(lead, ...(calendar.windows ?? []).map(({ duration }) => duration / 2));
}

export function fitsCalendar(start: number, planning: Planning): boolean {
  const dueAt = Math.max(planning.now, start - planning.lead);
  return opensAt(planning.calendar, dueAt) <= Math.max(dueAt, start - timeNeeded(planning));
}

/**
 * The first start that EC2 allows with both the drain and the event in one window. AWS takes the nodes whether they are
 * drained or not, so no time is chosen at which `others` would keep all of the `places` busy.
 */
export function newStartOf(
  { start, latestStart }: { start: number; latestStart?: number },
  planning: Planning,
  { others, places }: { others: readonly number[]; places: number } = { others: [], places: 1 },
): number | MoveObstacle {
  const { calendar, lead, now } = planning;
  if (latestStart === undefined) return 'fixed';
  if (start < now + LAST_MOVE) return 'too-soon';
  const needed = timeNeeded(planning);
  let obstacle: MoveObstacle = 'no-window';
  let from = Math.ceil(Math.max(now, now + SOONEST_START - needed) / MINUTE) * MINUTE;
  for (let tries = 0; tries < MOST_WINDOWS; tries++) {
    const opening = opensAt(calendar, from);
    if (opening + needed > latestStart) break;
    const closing = closesAt(calendar, opening);
    const time = Math.min(latestStart, opening + Math.max(needed, Math.min(lead, (closing - opening) / 2)));
    const near = others.filter((other) => Math.abs(other - time) < lead + RETURNS_WITHIN);
    if (time < closing && near.length < places) return time;
    if (time < closing) obstacle = 'crowded';
    from = time < closing ? Math.max(opening + MINUTE, Math.min(...near) + RETURNS_WITHIN) : closing;
  }
  return obstacle;
}
