import type { Explained } from './blocker.js';

export type ProgressKind =
  | 'recorded'
  | 'cordoned'
  | 'excluded'
  | 'tainted'
  | 'outage'
  | 'surged'
  | 'put-back'
  | 'stopped'
  | 'evicted'
  | 'deleted'
  | 'gone'
  | 'unmounted'
  | 'detached'
  | 'blocked'
  | 'note'
  | 'drained'
  | 'released'
  | 'restored'
  | 'handed-over'
  | 'terminated'
  | 'node-deleted'
  | 'finalizer-removed'
  | 'guarded'
  | 'roll'
  | 'warning';

/** One thing that has happened. `text` can be shown without the other fields. */
export interface Progress {
  readonly kind: ProgressKind;
  readonly subject: string;
  readonly text: string;
  readonly at: number;
  /** The pod or volume that it is about. */
  readonly object?: string;
  readonly workload?: string;
  readonly hadVolumes?: boolean;
}

export type PodState = 'waiting' | 'blocked' | 'stopping' | 'wedged' | 'gone';

/** A drain as it stands, for a live display. */
export interface View {
  readonly subject: string;
  readonly tiers: readonly { readonly name: string; readonly pods: readonly PodState[] }[];
  readonly staying: number;
  readonly blockers: readonly Explained[];
}
