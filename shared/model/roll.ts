import * as z from 'zod';
import { storedWindowsSchema } from '../config/windows.js';
import { askerSchema } from './asker.js';
import type { Explained } from './blocker.js';
import { OWNER_CALLS, ownerAddressSchema } from './owner.js';
import { CAUSE_KINDS, instant } from './record.js';

const termsSchema = z.looseObject({
  targets: z.array(z.string()),
  selector: z.string().optional(),
  /** The text of `--exec` is never stored, because it may hold a secret. */
  treatment: z.enum(['drain', 'exec', 'reboot', 'replace']),
  /** It has taken only the nodes that were outdated. */
  outdated: z.boolean().optional(),
  /** Nobody has asked for the roll. It replaces or reboots its one node for this cause, and ends if the cause does. */
  cause: z.object({ kind: z.enum(CAUSE_KINDS), occurrence: z.string() }).optional(),
  waitsForReboot: z.boolean().optional(),
  force: z.boolean().optional(),
  surge: z.boolean().optional(),
  /** A count, or a share such as `10%`. */
  maxUnavailable: z.string(),
  delay: z.number().optional(),
  waitForJobs: z.number().optional(),
  /** It keeps to these when it is carried on under a configuration that has none. */
  windows: storedWindowsSchema.optional(),
  /** It ignores the calendar. */
  now: z.boolean().optional(),
  /** The functions carry it on. */
  isRemote: z.boolean().optional(),
  asker: askerSchema.optional(),
});
/** What a roll has been asked to do. */
export type Terms = z.output<typeof termsSchema>;

const identity = { name: z.string(), uid: z.string(), instanceId: z.string().optional() };

const stopSchema = z.object({ outcome: z.enum(['failed', 'undone', 'refused']), message: z.string().optional() });
const memberSchema = z.object({ id: z.string(), name: z.string(), instanceId: z.string().optional() });

const replacementSchema = z.looseObject({
  owner: ownerAddressSchema,
  /** `replaceTimeout` counts from this time. */
  since: instant,
  /** Tells the owner's answers and marks for this try from those for any other. */
  token: z.string(),
  /** The owner's members from before it was asked for another. */
  known: z.array(z.string()),
  /** The group has refused a launch in the node's zone, so its size is raised instead. */
  resizes: z.boolean().optional(),
  /** The call whose effect is not known yet, with the owner's size before it. `isRepeat` asks again with the same token. */
  call: z
    .object({
      kind: z.enum(OWNER_CALLS),
      zone: z.string().optional(),
      size: z.number(),
      by: z.string(),
      at: instant,
      isRepeat: z.boolean().optional(),
    })
    .optional(),
  /** Why the last call came to nothing, and when the next may be made. */
  trouble: z.string().optional(),
  retryAt: instant.optional(),
  /** The owner is one larger than it should be from the first of these times until the second. */
  grownAt: instant.optional(),
  shrunkAt: instant.optional(),
  member: memberSchema.optional(),
  isWhole: z.boolean().optional(),
  /** The member that is to go: the old node's, or when the turn backs out, the extra one. */
  retiring: memberSchema.optional(),
});
/** How far a turn has come in getting its node a replacement. */
export type Replacement = z.output<typeof replacementSchema>;

/** What the owner has, or may have, beyond its size because of this turn. */
export function extraOf({ grownAt, shrunkAt, call, member }: Replacement): string | undefined {
  if (shrunkAt !== undefined || (grownAt === undefined && !call)) return undefined;
  return (
    member?.name ??
    (grownAt === undefined ? 'an instance that may have been launched' : 'an instance that has not appeared yet')
  );
}

const turnSchema = z.looseObject({
  ...identity,
  zone: z.string().optional(),
  /**
   * Missing until the node's turn has come. Each phase is stored before its work begins. From `draining` to `ran` the
   * Node must have the roll's cause, so that its absence means an `undo`.
   */
  phase: z.enum(['launching', 'starting', 'draining', 'running', 'ran', 'returning', 'retiring']).optional(),
  beganAt: instant.optional(),
  /** The workloads that lose a pod, with how many Ready pods each had. */
  moved: z.array(z.looseObject({ workload: z.string(), ready: z.number() })).optional(),
  /** What the node had before its turn, and must have again. */
  before: z
    .looseObject({
      daemons: z.array(z.string()),
      drivers: z.array(z.string()),
      balancers: z.array(z.string()),
      /** A pod that leaves took outside traffic on this node alone, so its balancers may rightly call it unhealthy. */
      mayTurnUnhealthy: z.boolean().optional(),
      /** A person had asked for its drain already, and that drain outlasts the roll. */
      keepsDrain: z.boolean().optional(),
    })
    .optional(),
  /** The node's boot id from before its treatment, and when that began and ended. */
  bootId: z.string().optional(),
  treatedAt: instant.optional(),
  ranAt: instant.optional(),
  /** The runner that treats the node. It counts `beat` up while its command runs. */
  claim: z.object({ by: z.string(), beat: z.number() }).optional(),
  backAt: instant.optional(),
  /** Since when the Node has been missing. */
  lostAt: instant.optional(),
  /** Why the roll has stopped at this node. Running the command again clears it. */
  stop: stopSchema.optional(),
  replacement: replacementSchema.optional(),
  /** The node's drain is this turn's, so the turn ends it if it has to wait for a replacement again, or backs out. */
  hasDrained: z.boolean().optional(),
  /** The turn is taking its extra instance back. It then ends with `outcome`, stops with `stop`, or else begins again. */
  backOut: z.object({ at: instant, outcome: z.literal('gone').optional(), stop: stopSchema.optional() }).optional(),
});
/** One node's part in a roll. */
export type RollTurn = z.output<typeof turnSchema>;

const finishedSchema = z.object({
  ...identity,
  outcome: z.enum(['drained', 'restored', 'replaced', 'gone']),
  /** Its replacement. */
  by: memberSchema.optional(),
});
export type FinishedTurn = z.output<typeof finishedSchema>;

/** How far an unfinished roll has come. One of version 1 has no `terms`, until its command is run again. */
export const rollSchema = z.looseObject({
  version: z.union([z.literal(1), z.literal(2)]),
  startedAt: instant,
  updatedAt: instant,
  terms: termsSchema.optional(),
  done: z.number(),
  left: z.array(turnSchema),
  finished: z.array(finishedSchema).optional(),
  /** When the latest turn ended, and how long the turns take on average. */
  lastDoneAt: instant.optional(),
  turnTime: z.number().optional(),
  isCancelled: z.boolean().optional(),
});
export type Roll = z.output<typeof rollSchema>;

/** What AWS and the Machine say of a node's instance. `down` can pass, as a stop does. */
export type Life =
  { readonly kind: 'alive' | 'down' } | { readonly kind: 'ending' | 'unknown'; readonly message: string };

export type RollStep =
  | 'waiting'
  | 'launching'
  | 'draining'
  | 'moving'
  | 'running'
  | 'returning'
  | 'recovering'
  | 'retiring'
  | 'backing-out'
  | 'stopped';

/** A roll as it stands, for `status` and for a live display. It is part of the JSON output. */
export interface RollStatus {
  /** Its entry in the history has the same id. */
  readonly id: string;
  readonly method?: Terms['treatment'];
  readonly isRemote: boolean;
  readonly startedAt: string;
  readonly updatedAt: string;
  readonly by?: string;
  readonly reason?: string;
  readonly done: number;
  readonly left: readonly {
    readonly name: string;
    readonly zone?: string;
    readonly step: RollStep;
    readonly since?: string;
    /** Only in a roll that replaces. `how` comes with `--dry-run`, and `extra` names what it has launched and not made up for. */
    readonly owner?: string;
    readonly how?: string;
    readonly extra?: string;
    /** Only for the step `stopped`. */
    readonly outcome?: NonNullable<RollTurn['stop']>['outcome'];
    readonly message?: string;
  }[];
  /** An estimate, once a node is done. */
  readonly secondsLeft?: number;
  /** When its next node begins, while the calendar holds it. */
  readonly beginsAt?: string;
  readonly blockers: readonly Explained[];
  /** The commands that go on with it and cancel it. The first is missing if the reader cannot run it. */
  readonly resume?: string;
  readonly cancel: string;
}
