import type { Decision, DrainOptions } from '../../model/decision.js';
import { combine } from '../../model/decision.js';
import { updateFor } from '../facts/marks.js';
import { isOurTaint, standingCordon } from '../facts/nodes.js';
import { cordonNode } from './cordon.js';
import type { Drain, Stage, StageInput, StageResult, Stages } from './stage.js';

const CORDON: Stage = { name: 'cordon', decide: cordonNode };

/**
 * Runs the stages in order until one is not done. Every decision starts from the first stage, so each must be safe to
 * repeat.
 */
export function runStages({ beforeCordon, ...rest }: Stages, input: StageInput): Drain {
  const first = runUntilOneWaits([...(mayWait(input.options) ? beforeCordon : []), CORDON], input);
  if (first.isComplete) {
    const drain = runFromCordon(rest, input);
    return { ...drain, decision: combine(first.decision, drain.decision) };
  }
  // The causes are stored while an earlier stage waits, so that they outlive this runner.
  const { node, marks } = input;
  const causes = { ...marks, cordon: standingCordon(node), isOutOfService: node.taints.some(isOurTaint) };
  const update = first.waiting === CORDON ? undefined : updateFor(node, causes);
  const waiting = combine(first.decision, untilSkipped(beforeCordon, first, input.options));
  const decision = update ? { ...waiting, actions: [update] } : waiting;
  return { ...first, decision, isCordoned: false, isEmpty: false, hasAskedAll: false };
}

export function runFromCordon(
  { beforeEmptying, empty, afterwards }: Omit<Stages, 'beforeCordon'>,
  input: StageInput,
): Drain {
  const { now, deadline = Number.POSITIVE_INFINITY } = input.options;
  const before = mayWait(input.options) ? beforeEmptying : [];
  const after = afterwards.filter(({ keepsOwnTime }) => keepsOwnTime || now < deadline);
  const run = runUntilOneWaits([...before, empty, ...after], input);
  const isEmpty = run.isComplete || after.some((stage) => stage === run.waiting);
  const decision = combine(run.decision, untilSkipped(before, run, input.options));
  return {
    ...run,
    decision,
    isCordoned: true,
    isEmpty,
    hasAskedAll: isEmpty || (run.waiting === empty && !run.hasUnaskedPods),
  };
}

/** Whether there is time for a stage to wait before the pods are asked. What AWS imposes has none to spare. */
function mayWait({ now, deadline, halfway, isImposed }: DrainOptions): boolean {
  return deadline === undefined || (!isImposed && now < halfway);
}

function untilSkipped(early: readonly Stage[], { waiting }: Run, { halfway }: DrainOptions): Partial<Decision> {
  return waiting && early.includes(waiting) && Number.isFinite(halfway) ? { wakeAt: [halfway] } : {};
}

type Run = Omit<Drain, 'isCordoned' | 'isEmpty' | 'hasAskedAll'> & {
  readonly waiting?: Stage;
  readonly hasUnaskedPods: boolean;
};

function runUntilOneWaits(stages: readonly Stage[], input: StageInput): Run {
  const results: StageResult[] = [];
  let { cordon } = input;
  const waiting = stages.find((stage) => {
    const result = stage.decide({ ...input, cordon });
    results.push(result);
    cordon = result.cordon ?? cordon;
    return !result.isDone;
  });
  return {
    waiting,
    stage: waiting?.name,
    decision: combine(...results),
    options: input.options,
    cordon,
    isComplete: waiting === undefined,
    hasUnaskedPods: results.some(({ hasUnaskedPods }) => hasUnaskedPods),
    wedged: results.flatMap(({ wedged = [] }) => wedged),
    spared: results.flatMap(({ spared = [] }) => spared),
  };
}
