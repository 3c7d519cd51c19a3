import * as z from 'zod';
import { accountSchema } from './account.js';

export const unstoredSchema = z.object({
  account: accountSchema,
  /** The key under which the runner stored its part while it worked. */
  replaces: z.string(),
});
/** A runner's last part of an account, which is not known to be in the history yet. */
export type Unstored = z.output<typeof unstoredSchema>;
