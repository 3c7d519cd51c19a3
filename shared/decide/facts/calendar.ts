// A window permits work to begin, and a freeze forbids it. Both are worked out from the clock, so they need no timer.
import { nextOpening, type Window } from '../../config/windows.js';
import type { CalendarReason } from '../../model/blocker.js';
import type { Freeze } from '../../model/calendar.js';
import type { Snapshot } from '../../model/decision.js';

const NEVER = Number.POSITIVE_INFINITY;
/** Windows that overlap can keep the calendar open for ever, so the search for its end has a limit. */
const MOST_STEPS = 100;

export interface Calendar {
  /** Without them, it is always open. */
  readonly windows?: readonly Window[];
  readonly freezes: readonly Freeze[];
}

export function calendarOf({ config, state }: Pick<Snapshot, 'config' | 'state'>): Calendar {
  return { windows: config.windows, freezes: state?.freezes ?? [] };
}

export function freezeAt({ freezes }: Calendar, time: number): Freeze | undefined {
  return freezes.find(({ from, until }) => from <= time && time < until);
}

/** The start of the window's stretch that covers `time`, or else of its next. */
function startAround(window: Window, time: number): number {
  return nextOpening(window, time - window.duration) ?? NEVER;
}

/** The first moment from `time` on at which work may begin. */
export function opensAt(calendar: Calendar, time: number): number {
  const starts = calendar.windows?.map((window) => startAround(window, time)) ?? [time];
  const inWindow = Math.max(time, Math.min(...starts));
  const freeze = freezeAt(calendar, inWindow);
  return freeze ? opensAt(calendar, freeze.until) : inWindow;
}

/** For a time at which the calendar is open. It gives infinity if no end is in sight. */
export function closesAt({ windows, freezes }: Calendar, time: number): number {
  const frozenAt = Math.min(...freezes.map(({ from }) => from).filter((from) => from > time));
  for (let [end, steps] = [time, 0]; windows && end < frozenAt && steps < MOST_STEPS; steps++) {
    const covering = windows.flatMap((window) => {
      const start = startAround(window, end);
      return start <= end ? start + window.duration : [];
    });
    if (covering.length === 0) return end;
    end = Math.max(...covering);
  }
  return frozenAt;
}

/** Since when the calendar has held nothing back. While it is closed, that is `time` itself. */
export function openSince(calendar: Calendar, time: number): number {
  if (opensAt(calendar, time) > time) return time;
  const starts = calendar.windows?.map((window) => startAround(window, time)) ?? [0];
  return Math.max(Math.min(...starts), ...calendar.freezes.map(({ until }) => until).filter((until) => until <= time));
}

export function whyClosed(calendar: Calendar, time: number): CalendarReason | undefined {
  const until = opensAt(calendar, time);
  if (until <= time) return undefined;
  const freeze = freezeAt(calendar, time);
  return freeze ? { kind: 'frozen', until, freeze } : { kind: 'outside-window', until };
}
