import * as z from 'zod';
import { jsonOrNothing } from '../input/document.js';
import { validate } from '../input/validate.js';
import { HOUR } from '../time.js';
import { REAL_TIMINGS, type Timings } from '../timings.js';

const VARIABLE = 'DRAINWARD_TIMINGS';

/** The real timings, apart from those that a test has set in the environment. */
export function timingsFrom({ [VARIABLE]: text }: NodeJS.ProcessEnv): Timings {
  if (text === undefined) return REAL_TIMINGS;
  const milliseconds = z.int().min(1).max(HOUR).optional();
  const schema = z.strictObject(Object.fromEntries(Object.keys(REAL_TIMINGS).map((name) => [name, milliseconds])));
  return { ...REAL_TIMINGS, ...validate(schema, jsonOrNothing(text), VARIABLE) };
}
