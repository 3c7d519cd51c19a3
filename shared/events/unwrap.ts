import * as z from 'zod';
import { BadInput } from '../errors.js';
import { parseJson } from '../input/document.js';

const MOST_WRAPPINGS = 5;

/** Each gives what is inside: an object, its JSON text, or a list of either. */
const WRAPPINGS: readonly z.ZodType<unknown>[] = [
  z.object({ Records: z.array(z.unknown()) }).transform(({ Records }) => Records),
  z.object({ Messages: z.array(z.unknown()) }).transform(({ Messages }) => Messages),
  z.object({ body: z.string() }).transform(({ body }) => body),
  z.object({ Body: z.string() }).transform(({ Body }) => Body),
  z.object({ Sns: z.object({ Message: z.string() }) }).transform(({ Sns }) => Sns.Message),
  z.object({ Type: z.literal('Notification'), Message: z.string() }).transform(({ Message }) => Message),
  z.object({ requestContext: z.object({}), requestPayload: z.unknown() }).transform((it) => it.requestPayload),
];

/** The events in what SQS, SNS or a dead-letter queue hands over. A bare event is itself. */
export function unwrap(value: unknown, source: string, depth = 0): unknown[] {
  if (depth > 2 * MOST_WRAPPINGS) throw new BadInput(`Cannot use ${source}: it is wrapped too many times`);
  if (typeof value === 'string') return unwrap(parseJson(value, `a message in ${source}`), source, depth + 1);
  if (Array.isArray(value)) return value.flatMap((each) => unwrap(each, source, depth + 1));
  if (typeof value === 'object' && value !== null && 'detail-type' in value) return [value];
  const inside = WRAPPINGS.map((wrapping) => wrapping.safeParse(value)).find(({ success }) => success);
  return inside ? unwrap(inside.data, source, depth + 1) : [value];
}
