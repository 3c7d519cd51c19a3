import * as z from 'zod';

export const LONGEST_REASON = 500;

/** Who asked for something, and why. Whoever can write the object can write this, so it is only ever shown. */
export const askerSchema = z.object({ by: z.string().optional(), reason: z.string().optional() });
export type Asker = z.output<typeof askerSchema>;
