import * as z from 'zod';
import { BadInput } from '../errors.js';
import { LIMITS, parseJson } from '../input/document.js';

const MOST_WRAPPINGS = 5;

/**
 * How to open each kind of wrapping, by the field that identifies it. Inside is an object, its JSON text, or a list of
 * either.
 */
const WRAPPINGS: Record<string, z.ZodType<unknown>> = {
  Records: z.object({ Records: z.custom(Array.isArray) }).transform(({ Records }) => Records),
  Messages: z.object({ Messages: z.custom(Array.isArray) }).transform(({ Messages }) => Messages),
  body: z.object({ body: z.string() }).transform(({ body }) => body),
  Body: z.object({ Body: z.string() }).transform(({ Body }) => Body),
  Sns: z.object({ Sns: z.object({ Message: z.string() }) }).transform(({ Sns }) => Sns.Message),
  Type: z.object({ Type: z.literal('Notification'), Message: z.string() }).transform(({ Message }) => Message),
  requestContext: z
    .object({ requestContext: z.object({}), requestPayload: z.unknown() })
    .transform((it) => it.requestPayload),
};

/**
 * Extracts the events from a message of SQS, SNS or a dead-letter queue. An event with no wrapping is returned as it
 * is.
 */
export function unwrap(whole: unknown, source: string): unknown[] {
  const events: unknown[] = [];
  let budget = LIMITS.events * MOST_WRAPPINGS;
  const open = (value: unknown, depth: number): void => {
    if (depth > 2 * MOST_WRAPPINGS) throw new BadInput(`Cannot use ${source}: it is wrapped too many times`);
    if (--budget < 0 || events.length >= LIMITS.events) throw tooManyEvents(source);
    if (Array.isArray(value)) {
      if (value.length > LIMITS.events) throw tooManyEvents(source);
      for (const each of value) open(each, depth + 1);
      return;
    }
    const inside = typeof value === 'string' ? { data: parseJson(value, `a message in ${source}`) } : wrappedIn(value);
    if (inside) open(inside.data, depth + 1);
    else events.push(value);
  };
  open(whole, 0);
  return events;
}

export function tooManyEvents(source: string): BadInput {
  return new BadInput(`Cannot use ${source}: it holds more than ${LIMITS.events} events or affected instances`);
}

function wrappedIn(value: unknown): { data?: unknown } | undefined {
  if (typeof value !== 'object' || value === null || 'detail-type' in value) return undefined;
  const key = Object.keys(WRAPPINGS).find((name) => name in value);
  const parsed = key ? WRAPPINGS[key]?.safeParse(value) : undefined;
  return parsed?.success ? parsed : undefined;
}
