import * as z from 'zod';
import { jsonOrNothing } from '../input/document.js';
import { type Freeze, freezeSchema } from '../model/calendar.js';
import { KEYS } from '../names.js';

const freezesSchema = z.array(freezeSchema);

/** Somebody meant to forbid work, so text that cannot be read forbids it until `thaw`. */
const UNREADABLE: Freeze = {
  from: 0,
  until: Date.UTC(2200, 0),
  asker: { reason: `the annotation ${KEYS.freezes} cannot be read` },
};

export function readFreezes(text: string | undefined): Freeze[] {
  return text === undefined ? [] : (freezesSchema.safeParse(jsonOrNothing(text)).data ?? [UNREADABLE]);
}

export function writeFreezes(freezes: readonly Freeze[]): string | null {
  return freezes.length > 0 ? JSON.stringify(z.encode(freezesSchema, [...freezes])) : null;
}
