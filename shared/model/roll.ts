import * as z from 'zod';
import { instant } from './record.js';

const turnSchema = z.object({
  name: z.string(),
  uid: z.string(),
  instanceId: z.string().optional(),
  /** Missing until the node's turn has come. `running` is stored before the command starts, and `ran` after it succeeds. */
  phase: z.enum(['draining', 'running', 'ran']).optional(),
  /** The node's boot id from before the command ran. */
  bootId: z.string().optional(),
  /**
   * The workloads that lose a pod, with how many Ready pods each had. `isPinned` means that the pod can run on no other
   * node.
   */
  moved: z.array(z.object({ workload: z.string(), ready: z.number(), isPinned: z.boolean() })).optional(),
});
/** One node's part in a roll. */
export type RollTurn = z.output<typeof turnSchema>;
export type Moved = NonNullable<RollTurn['moved']>[number];

/** How far an unfinished roll has come. */
export const rollSchema = z.object({
  version: z.literal(1),
  /** Identifies the process that runs the roll. If a later process takes over, the earlier one stops. */
  runner: z.string(),
  startedAt: instant,
  updatedAt: instant,
  done: z.number(),
  left: z.array(turnSchema),
});
export type Roll = z.output<typeof rollSchema>;

/** What AWS and the Machine say of a node's instance. `down` can pass, as a stop does. */
export type Life =
  { readonly kind: 'alive' | 'down' } | { readonly kind: 'ending' | 'unknown'; readonly message: string };

export type RollStep = 'done' | 'returning' | 'running' | 'moving' | 'draining' | 'stopped' | 'waiting';

/** A roll as it stands, for a live display. */
export interface PoolView {
  readonly done: number;
  readonly left: readonly { readonly name: string; readonly step: RollStep }[];
}
