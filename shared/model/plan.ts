import type { Explained } from './blocker.js';
import type { Pod } from './cluster.js';
import type { Misfit, Refuge } from './placement.js';
import type { SurgeObstacle } from './workloads.js';

export type StayReason = 'daemonset' | 'mirror' | 'finished' | 'skipped' | 'returned' | 'needed';

export interface PlannedPod {
  readonly pod: string;
  readonly action: 'evict' | 'delete' | 'surge' | 'wait' | 'stopping';
  readonly graceSeconds: number;
}

/** A workload or a Service that the drain would leave with no Ready pod. */
export interface Outage {
  /** As in `deployment/shop/web` or `service/shop/db`. */
  readonly workload: string;
  readonly pods: readonly string[];
  /** The Services that go down with the workload. */
  readonly services?: readonly string[];
  /** The budget that prevents the outage by blocking the drain, until it is overridden. */
  readonly heldBy?: string;
  readonly surgeWouldPrevent: boolean;
  readonly whyNot?: string;
}

export interface PlannedRung {
  readonly rung: 1 | 2 | 3;
  readonly what: string;
  readonly isDone: boolean;
  /**
   * The latest time at which this step would begin, if the earlier ones were not enough. Missing while it is blocked.
   */
  readonly at?: string;
  readonly costs: readonly string[];
  readonly blockers: Explained[];
}

/** What `plan` says about one node. It is part of the JSON output. */
export interface Plan {
  readonly target: string;
  readonly instanceId?: string;
  /** A safety rule forbids the drain. */
  readonly refusal?: Explained;
  readonly tiers: { readonly name: string; readonly order: number; readonly pods: PlannedPod[] }[];
  readonly staying: { readonly pod: string; readonly why: StayReason }[];
  readonly losses: { readonly pod: string; readonly what: string }[];
  readonly outages: Outage[];
  readonly blockers: Explained[];
  readonly notes: Explained[];
  /** From `finish --dry-run`. */
  readonly rungs?: PlannedRung[];
  /** An estimate of the pods that the remaining nodes cannot take. */
  readonly misfits: { readonly pod: string; readonly why: Misfit; readonly where: Refuge }[];
  /** What the forecast could not know, or takes on trust. */
  readonly doubts?: readonly string[];
}

export interface ForetoldOutage {
  readonly workload: string;
  readonly pods: readonly Pod[];
  readonly services?: readonly string[];
  readonly heldBy?: string;
  /** Why a surge would not prevent it. */
  readonly hindrance?:
    | SurgeObstacle
    | { readonly kind: 'unsettled' | 'has-survivor' }
    | { readonly kind: 'stalls'; readonly message: string }
    | { readonly kind: 'unread'; readonly message?: string };
}
