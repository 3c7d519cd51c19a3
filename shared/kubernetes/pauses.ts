import { jsonOrNothing } from '../input/document.js';
import { type Asker, askerSchema } from '../model/asker.js';
import type { Labels } from '../model/cluster.js';
import { KEYS } from '../names.js';
import { isoTime } from '../printable.js';
import { timeOf } from './wire.js';

/** A pause as it is asked for. */
export interface Pause {
  readonly since: number;
  readonly asker?: Asker;
}

/** Any value of the annotation pauses, so that one set by hand works too. */
export function pausedAt(annotations: Labels, otherwise: number): number | undefined {
  const text = annotations[KEYS.paused];
  return text === undefined ? undefined : (timeOf(text) ?? otherwise);
}

/** The note names its pause's time, so one that an older drainward has left behind is not taken for a later pause's. */
export function pausedBy(annotations: Labels): Asker | undefined {
  const text = annotations[KEYS.pausedBy];
  const note = text === undefined ? undefined : (jsonOrNothing(text) as { since?: unknown } | null | undefined);
  return note && note.since === annotations[KEYS.paused] ? askerSchema.safeParse(note).data : undefined;
}

/** The annotations that begin this pause, or without one end a pause. */
export function pauseAnnotations(pause: Pause | undefined): Record<string, string | null> {
  const since = pause ? isoTime(pause.since) : null;
  return { [KEYS.paused]: since, [KEYS.pausedBy]: pause?.asker ? JSON.stringify({ since, ...pause.asker }) : null };
}
