import { z } from 'zod';

// These are stored and printed as they are, so their times are text. A later release may add stages and kinds of cost.
const time = z.iso.datetime();

const costSchema = z.looseObject({
  kind: z.string(),
  object: z.string(),
  /** What happened to the object, in words. */
  what: z.string(),
  at: time,
  /** It was written down just before the request, and its runner did not live to see the answer. */
  isUnconfirmed: z.boolean().optional(),
});
export type Cost = z.output<typeof costSchema>;
export type CostKind =
  'budget-overridden' | 'grace-cut' | 'pod-forced' | 'bare-pod-lost' | 'empty-dir-lost' | 'volume-left';

export const accountSchema = z.looseObject({
  version: z.literal(1),
  /** Every runner of one remediation arrives at the same id. */
  id: z.string(),
  target: z.string(),
  instanceId: z.string().optional(),
  machine: z.string().optional(),
  causes: z.array(z.string()),
  startedAt: time,
  /** Missing while it is under way, and if its last runner was stopped just before the end. */
  endedAt: time.optional(),
  outcome: z.string().optional(),
  stages: z.array(z.looseObject({ stage: z.string(), at: time })),
  blockers: z.array(z.looseObject({ kind: z.string(), object: z.string(), reason: z.string(), since: time })),
  costs: z.array(costSchema),
  /** At least this many costs are left out, to bound its size. */
  moreCosts: z.number().optional(),
});
/** The story of one remediation. It is part of the JSON output. */
export type Account = z.output<typeof accountSchema>;
