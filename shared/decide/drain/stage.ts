import type { Blocker } from '../../model/blocker.js';
import type { Node, Pod } from '../../model/cluster.js';
import type { Decision, DrainOptions, NodeContents, Snapshot } from '../../model/decision.js';
import type { Cordon } from '../../model/record.js';
import type { Marks } from '../facts/marks.js';
import type { PodGroups } from '../facts/pod-groups.js';

export interface StageInput {
  readonly snapshot: Snapshot;
  readonly node: Node;
  readonly contents: NodeContents;
  readonly pods: PodGroups;
  readonly marks: Marks;
  /** A name for each cause that has work now. */
  readonly causeKeys: readonly string[];
  readonly cordon: Cordon;
  readonly options: DrainOptions;
}

/** A stage is done, or else it has actions, or blockers and times to look again. */
export interface StageResult extends Partial<Decision> {
  readonly isDone: boolean;
  /** What must be written on the Node before the actions are carried out. */
  readonly cordon?: Cordon;
  readonly wedged?: readonly Blocker[];
  /** Pods that a stopped instance keeps, and that run again when it starts. */
  readonly spared?: readonly Pod[];
  /** Some pod that must leave has not been told to stop yet. */
  readonly hasUnaskedPods?: boolean;
}

export type DecideStage = (input: StageInput) => StageResult;

/** A stage that may wait. A deadline skips it, so that it can keep no pod from being told to stop in time. */
export interface Stage {
  /** Only for people and tests. No code depends on it. */
  readonly name: string;
  readonly decide: DecideStage;
}

/** One kind of drain. The cordon always stands between the first two lists. */
export interface Stages {
  readonly beforeCordon: readonly Stage[];
  readonly beforeEmptying: readonly Stage[];
  /** Gets the pods off the node. It is never skipped. */
  readonly empty: Stage;
  /** A stage that `keepsOwnTime` is not skipped, because it has its own limit or its own word on what was left. */
  readonly afterwards: readonly (Stage & { readonly keepsOwnTime?: boolean })[];
}

export const DONE: StageResult = { isDone: true };

export function waitsUntil(blocker: Blocker & { until: number }): StageResult {
  return { isDone: false, blockers: [blocker], wakeAt: [blocker.until] };
}

/** How far a drain has come. */
export interface Drain {
  /** The name of the first stage that is not done. */
  readonly stage?: string;
  /** Until then nothing but the cordon's own stage may write the cordon, and no cause's `ending` is asked for. */
  readonly isCordoned: boolean;
  /** The pods that had to leave have gone, or are wedged. */
  readonly isEmpty: boolean;
  readonly decision: Decision;
  readonly options: DrainOptions;
  /** The cordon's record, which must be stored on the Node before the decision is acted on. */
  readonly cordon: Cordon;
  /** Nothing is left to wait for but wedged pods. */
  readonly isComplete: boolean;
  /** Every pod that must leave has been told to. */
  readonly hasAskedAll: boolean;
  readonly wedged: readonly Blocker[];
  readonly spared: readonly Pod[];
}
