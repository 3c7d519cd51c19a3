import * as z from 'zod';
import { DAY, HOUR, MINUTE, SECOND } from '../time.js';

const UNITS: Record<string, number> = { ms: 1, s: SECOND, m: MINUTE, h: HOUR, d: DAY };
const PART = /(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h|d)/g;
const WHOLE = new RegExp(`^(?:${PART.source}){1,5}$`);
const LONGEST = 365 * DAY;

export const DURATION_FORMAT = 'a duration such as 90s, 5m or 1h30m, up to 365d';

/** Returns milliseconds. A bare number is refused, because people mean different units by it. */
export function parseDuration(text: string): number | undefined {
  if (!WHOLE.test(text)) return undefined;
  const total = [...text.matchAll(PART)].reduce(
    (sum, [, count, unit = '']) => sum + Number(count) * (UNITS[unit] ?? 0),
    0,
  );
  return total <= LONGEST ? Math.round(total) : undefined;
}

/** The two largest units, rounded to the second. */
export function formatDuration(milliseconds: number): string {
  const seconds = Math.round(Math.max(0, milliseconds) / SECOND);
  const parts = [
    `${Math.floor(seconds / 86_400)}d`,
    `${Math.floor(seconds / 3600) % 24}h`,
    `${Math.floor(seconds / 60) % 60}m`,
    `${seconds % 60}s`,
  ];
  const isSet = (part: string): boolean => !part.startsWith('0');
  const first = parts.findIndex(isSet);
  return first < 0
    ? '0s'
    : parts
        .slice(first, first + 2)
        .filter(isSet)
        .join('');
}

export function duration(): z.ZodType<number, string> {
  const error = `must be ${DURATION_FORMAT}`;
  return z
    .string({ error })
    .refine((text) => parseDuration(text) !== undefined, error)
    .transform((text) => parseDuration(text) ?? 0);
}

/** A time, or a duration from now. */
export type Moment = { readonly at: number } | { readonly after: number };

export const MOMENT_FORMAT = 'a time with its zone, such as 2027-01-04T08:00+01:00, or a duration from now, such as 3d';

export function parseMoment(text: string): Moment | undefined {
  const after = parseDuration(text);
  if (after !== undefined) return { after };
  const time = text
    .toUpperCase()
    .replace(' ', 'T')
    .replace(/(T\d\d:\d\d)(?=[Z+-])/, '$1:00');
  return z.iso.datetime({ offset: true }).safeParse(time).success ? { at: Date.parse(time) } : undefined;
}

export function moment(): z.ZodType<Moment, string> {
  return z
    .string()
    .refine(parseMoment, `must be ${MOMENT_FORMAT}`)
    .transform((text) => parseMoment(text) ?? { after: 0 });
}

export function timeOfMoment(given: Moment, now: number): number {
  return 'at' in given ? given.at : now + given.after;
}
