import { Cron } from 'croner';
import * as z from 'zod';
import { messageOf } from '../errors.js';
import { duration } from './duration.js';

export interface Window {
  /** Five-field cron. */
  readonly start: string;
  readonly duration: number;
  readonly timeZone: string;
}

const schedules = new Map<string, Cron>();

/** When the window next opens, after `time`. Croner's answer does not depend on when it is asked, even as clocks change. */
export function nextOpening({ start, timeZone }: Omit<Window, 'duration'>, time: number): number | undefined {
  const key = `${timeZone} ${start}`;
  const schedule = schedules.get(key) ?? new Cron(start, { timezone: timeZone, mode: '5-part' });
  schedules.set(key, schedule);
  return schedule.nextRun(new Date(time))?.getTime();
}

function failureOf(attempt: () => unknown): string | undefined {
  try {
    attempt();
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

function problemWithStart(start: string): string | undefined {
  const format = 'must be five-field cron, such as "0 22 * * SAT"';
  // Croner would also take a date, or a name such as @daily.
  if (start.trim().split(/\s+/).length !== 5 || start.includes(':')) return format;
  const first = (): number | undefined => nextOpening({ start, timeZone: 'UTC' }, Date.UTC(2020, 0));
  const failure = failureOf(first);
  if (failure) return `${format}: ${failure.replace('CronPattern: ', '')}`;
  return first() === undefined ? 'names a day that never comes, so the window never opens' : undefined;
}

const windowSchema = z.strictObject({
  start: z.string().check(({ value, issues }) => {
    const message = problemWithStart(value);
    if (message) issues.push({ code: 'custom', input: value, message });
  }),
  duration: duration().refine((time) => time > 0, 'must be more than 0s, or the window never opens'),
  timeZone: z.string().refine(
    // An abbreviation such as EST or IST names another place than people expect, or ignores summer time.
    (timeZone) =>
      !/^(?!UTC|GMT)[a-z]{3}$/i.test(timeZone) && !failureOf(() => new Intl.DateTimeFormat('en', { timeZone })),
    'must be a time zone such as Europe/Berlin or UTC',
  ),
});

export const windowsSchema = z
  .array(windowSchema)
  .min(1, 'must list a window, or none ever opens. Without the key, work may begin at any time')
  .max(20);

/** Windows that have been read already, as a roll stores them. */
export const storedWindowsSchema = z.array(windowSchema.extend({ duration: z.number().positive() }).loose()).min(1);
