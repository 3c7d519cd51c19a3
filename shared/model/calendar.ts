import * as z from 'zod';
import { type Asker, askerSchema } from './asker.js';
import { instant } from './record.js';

export const freezeSchema = z.looseObject({ from: instant, until: instant, asker: askerSchema.optional() });
export type Freeze = z.output<typeof freezeSchema>;

/** What `status` says of the windows and freezes. It is part of the JSON output. */
export interface CalendarStatus {
  /** Whether a voluntary drain or a roll's next node may begin now. */
  readonly isOpen: boolean;
  readonly opensAt?: string;
  readonly closesAt?: string;
  readonly windows: readonly { readonly start: string; readonly duration: string; readonly timeZone: string }[];
  /** Those that are in force, or still to come. */
  readonly freezes: readonly (Asker & { readonly from: string; readonly until: string })[];
}
