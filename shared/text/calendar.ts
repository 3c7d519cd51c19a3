import type { CalendarReason, MoveObstacle, SchedulingReason } from '../model/blocker.js';
import { isoTime, shortened } from '../printable.js';
import { askedBy } from './accounts.js';
import { fix, type Words } from './remedy.js';

const OBSTACLES: Record<MoveObstacle, string> = {
  fixed: 'AWS does not let that event be moved',
  'too-soon': 'it is too late to move it',
  'no-window': 'no window comes before the latest start that AWS allows',
  crowded: 'each window that AWS allows has as many events as maxVoluntaryDrains',
  refused: 'EC2 has refused to move it',
};

function whenItBegins({ until, outcome }: CalendarReason): string {
  if (outcome === 'lapses') return `The calendar opens at ${isoTime(until)}, and the cause lapses before then.`;
  return `The work begins at ${isoTime(until)}${outcome === 'imposed' ? ', because it can then wait no longer' : ''}.`;
}

export function calendarWords(blocker: SchedulingReason, target: string): Words {
  switch (blocker.kind) {
    case 'outside-window':
    case 'frozen': {
      const now = blocker.isOfRoll
        ? "To begin now, add --now to the roll's command."
        : fix('To drain it now', 'drainward', 'drain', target);
      if (blocker.kind === 'outside-window') return ['waits for a window', whenItBegins(blocker), now];
      const { until, asker } = blocker.freeze;
      return [
        `is held by a freeze until ${isoTime(until)}${askedBy(asker)}`,
        whenItBegins(blocker),
        fix('If its author agrees, end the freeze', 'drainward', 'thaw'),
      ];
    }
    case 'outside-calendar':
      return [
        `is drained outside the calendar, ${blocker.freeze ? `during a freeze${askedBy(blocker.freeze.asker)}` : 'while no window is open'}`,
        `A person's drain begins at once. Work that can wait would begin at ${isoTime(blocker.until)}.`,
      ];
    case 'not-rescheduled':
      return [
        `has maintenance at ${isoTime(blocker.start)}, outside the calendar, and ${OBSTACLES[blocker.why]}${blocker.message ? `: ${shortened(blocker.message, 400)}` : ''}`,
        'It is drained at the last safe moment.',
        fix('To choose the time yourself, drain it then', 'drainward', 'drain', target),
      ];
  }
}
