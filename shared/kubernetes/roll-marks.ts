import * as z from 'zod';
import { jsonOrNothing } from '../input/document.js';
import type { Labels, Node, RollMarks } from '../model/cluster.js';
import { KEYS, SHIELDS } from '../names.js';

const ALL_SHIELDS: readonly string[] = [...SHIELDS.annotations, ...SHIELDS.labels];
const noteSchema = z.object({
  key: z.string(),
  shields: z.array(z.string()),
  isForCause: z.boolean().optional(),
  letsDrain: z.boolean().optional(),
});

export function readShields(labels: Labels, annotations: Labels): Pick<Node, 'shieldedBy' | 'shields'> {
  const text = annotations[KEYS.roll];
  const note = text === undefined ? undefined : noteSchema.safeParse(jsonOrNothing(text)).data;
  const shields = ALL_SHIELDS.filter((key) => key in labels || key in annotations);
  return {
    shieldedBy: note && { ...note, shields: note.shields.filter((key) => ALL_SHIELDS.includes(key)) },
    shields: shields.length > 0 ? shields : undefined,
  };
}

/** The patch that gives the Node these marks and no others of ours. A shield that somebody else has set stays theirs. */
export function rollMarksPatch(node: Node, marks: RollMarks | undefined): [metadata: object, spec?: object] {
  const { shieldedBy, shields = [], taints } = node;
  const { key, isShielded, isTainted, isForCause, letsDrain } = marks ?? {};
  const ours = [
    ...(shieldedBy?.shields ?? []),
    ...(isShielded ? ALL_SHIELDS.filter((key) => !shields.includes(key)) : []),
  ];
  const changes = (keys: readonly string[]): object =>
    Object.fromEntries(keys.filter((key) => ours.includes(key)).map((key) => [key, isShielded ? 'true' : null]));
  const note = isShielded
    ? JSON.stringify({
        key,
        shields: [...new Set(ours)],
        isForCause: isForCause || undefined,
        letsDrain: letsDrain || undefined,
      })
    : null;
  const others = taints.filter(({ key }) => key !== KEYS.awaitsTurn);
  const taint = isTainted ? [{ key: KEYS.awaitsTurn, value: key, effect: 'PreferNoSchedule' }] : [];
  return [
    { labels: changes(SHIELDS.labels), annotations: { ...changes(SHIELDS.annotations), [KEYS.roll]: note } },
    taint.length > 0 || others.length < taints.length ? { taints: [...others, ...taint] } : undefined,
  ];
}
