import type { Blocker } from '../../model/blocker.js';
import type { Node, Pod } from '../../model/cluster.js';
import { combine, type Decision, type DrainOptions, type NodeContents, type Snapshot } from '../../model/decision.js';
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

export type StageName = 'cordon' | 'evict' | 'free' | 'detach' | 'balancers' | 'settle';
export type Stage = readonly [name: StageName, decide: (input: StageInput) => StageResult];

export const DONE: StageResult = { isDone: true };

export function waitsUntil(blocker: Blocker & { until: number }): StageResult {
  return { isDone: false, blockers: [blocker], wakeAt: [blocker.until] };
}

/** How far a drain has come. */
export interface Drain {
  /** The first stage that is not done. */
  readonly stage?: StageName;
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

/**
 * Runs the stages in order until one is not done. Every decision starts from the first stage, so each must be safe to
 * repeat.
 */
export function runStages(stages: readonly Stage[], input: StageInput): Drain {
  const results: StageResult[] = [];
  let { cordon } = input;
  let stage: StageName | undefined;
  for (const [name, decideStage] of stages) {
    const result = decideStage({ ...input, cordon });
    results.push(result);
    cordon = result.cordon ?? cordon;
    if (result.isDone) continue;
    stage = name;
    break;
  }
  return {
    stage,
    decision: combine(...results),
    options: input.options,
    cordon,
    isComplete: stage === undefined,
    hasAskedAll: !results.some(({ hasUnaskedPods }) => hasUnaskedPods),
    wedged: results.flatMap(({ wedged = [] }) => wedged),
    spared: results.flatMap(({ spared = [] }) => spared),
  };
}
