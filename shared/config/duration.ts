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
