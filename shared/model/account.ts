import * as z from 'zod';
import { askerSchema } from './asker.js';

// An account is stored and printed without conversion, so its times are text. Stages and kinds of cost are plain
// strings, because a later release may add more.
const time = z.iso.datetime();

const costSchema = z.looseObject({
  kind: z.string(),
  object: z.string(),
  /** What happened to the object, in words. */
  what: z.string(),
  at: time,
  /** The cost was recorded just before the request was sent, and no answer to that request has been recorded. */
  isUnconfirmed: z.boolean().optional(),
  /** For an outage, when it ended, if that was seen. */
  endedAt: time.optional(),
  /** For a cut grace that is unconfirmed, when that grace ends. */
  dueAt: time.optional(),
  /** Tells the same cost of one runner from another's. */
  runner: z.string().optional(),
  /** It has turned out to be no cost. This cancels what was stored before, and is dropped when the parts are joined. */
  isVoid: z.boolean().optional(),
});
export type Cost = z.output<typeof costSchema>;
export type CostKind =
  | 'budget-overridden'
  | 'grace-cut'
  | 'pod-forced'
  | 'bare-pod-lost'
  | 'empty-dir-lost'
  | 'volume-left'
  | 'outlived-deadline'
  | 'outage'
  | 'left-pending'
  | 'job-try-lost'
  | 'unknown';

export const accountSchema = z.looseObject({
  version: z.literal(1),
  /** Every runner that works on the same remediation computes the same id. */
  id: z.string(),
  target: z.string(),
  instanceId: z.string().optional(),
  machine: z.string().optional(),
  causes: z.array(z.string()),
  askers: z.array(askerSchema).optional(),
  /** drainward looked at what became of the pods that left. An earlier release did not, so its costs may be too few. */
  hasEffects: z.boolean().optional(),
  startedAt: time,
  /** Missing while the remediation is under way, or if its last runner was stopped just before the end. */
  endedAt: time.optional(),
  outcome: z.string().optional(),
  /** How far a roll had come when it ended. */
  message: z.string().optional(),
  stages: z.array(z.looseObject({ stage: z.string(), at: time })),
  blockers: z.array(z.looseObject({ kind: z.string(), object: z.string(), reason: z.string(), since: time })),
  costs: z.array(costSchema),
  /** At least this many costs were left out, to limit the size of the account. */
  moreCosts: z.number().optional(),
});
/** The summary of one remediation, which `history` shows. It is part of the JSON output. */
export type Account = z.output<typeof accountSchema>;
