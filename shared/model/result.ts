import type { Account } from './account.js';
import type { Explained } from './blocker.js';
import type { Plan } from './plan.js';
import type { Task } from './task.js';

export type Outcome =
  | 'drained'
  | 'released'
  | 'handed-over'
  | 'freed'
  | 'finished'
  | 'restored'
  | 'replaced'
  | 'rolled'
  | 'cancelled'
  | 'scheduled'
  | 'gone'
  | 'paused'
  | 'resumed'
  | 'frozen'
  | 'thawed'
  | 'nothing'
  | 'ignored'
  | 'reported'
  | 'started'
  | 'blocked'
  | 'refused'
  | 'undone'
  | 'failed';

/** What became of one node, Machine or instance. It is part of the JSON output. */
export interface Result {
  readonly target: string;
  readonly instanceId?: string;
  readonly cause?: Task['cause'];
  readonly outcome: Outcome;
  readonly message?: string;
  readonly blockers: readonly Explained[];
  readonly notes: readonly Explained[];
  /** The summary of the work. Missing if no work was begun. */
  readonly account?: Account;
  /** In report mode: what would have been done, as sentences and as a plan. */
  readonly wouldHave?: readonly string[];
  readonly plan?: Plan;
}

export function plainResult(target: string, outcome: Outcome, message?: string): Result {
  return { target, outcome, message, blockers: [], notes: [] };
}
