import type { Node } from '../model/cluster.js';
import { combine, type Decision, isQuestion, NO_CONTENTS, type Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { keepsTaint } from './causes/dead-instance.js';
import { holdHook, waitingHook } from './causes/hook.js';
import { isDue, KINDS_IN_ENDING_ORDER, policyOf } from './causes/index.js';
import { cordonFor } from './drain/cordon.js';
import type { DrainKind } from './drain/index.js';
import { runFromCordon, runStages } from './drain/run-stages.js';
import type { Drain, StageInput, Stages } from './drain/stage.js';
import { optionsOf } from './drain-options.js';
import { isLive, isOpen, ofKind } from './facts/causes.js';
import { type Marks, updateFor } from './facts/marks.js';
import { standingCordon } from './facts/nodes.js';
import { mustStayCordoned } from './facts/other-drainers.js';
import { groupPods, type PodGroups } from './facts/pod-groups.js';
import { about } from './facts/subject.js';
import { underKubectlTerms } from './kubectl-terms.js';
import type { Partition } from './partition.js';
import { withPlaceIfSilent } from './rules/places.js';
import { mustUncordonLastNode } from './rules/waits.js';
import { withoutDelay } from './unwritten.js';

export type Decided = Decision & { readonly drain?: Drain };

export interface NodeInput {
  readonly asRead: Snapshot;
  /** The same, with the pods as kubectl's flags show them. */
  readonly snapshot: Snapshot;
  readonly node: Node;
  readonly partition: Partition;
  readonly pods: PodGroups;
  readonly stages: Record<DrainKind, Stages>;
}

/** When causes want different drains, the first of these is run. */
const STRONGEST_FIRST: readonly DrainKind[] = ['forced', 'orderly', 'cordon-only'];

/** Decides for a Node as if nothing were paused. */
export function decideNode(given: NodeInput): Decided {
  const { snapshot, node, partition, pods, stages } = given;
  const { kept, active, summary } = partition;
  const undone = kept.filter(({ state }) => state === 'undone');
  const base = combine(summary, holdHook(waitingHook(undone, snapshot), snapshot));
  const kind = STRONGEST_FIRST.find((each) => active.some((cause) => policyOf(cause).drain === each));
  const marks = { causes: kept, isOutOfService: kind === 'forced' || keepsTaint(node, kept, snapshot) };
  if (!kind) return rest(snapshot, node, marks, base);

  const causeKeys = kept
    .filter((cause) => isOpen(cause) && isDue(cause, snapshot))
    .map((cause) => `${cause.kind} ${cause.occurrence}`);
  const cordon = cordonFor(node, snapshot, pods, causeKeys);
  const options = optionsOf(active, cordon, snapshot);
  const input = { snapshot, node, contents: snapshot.contents ?? NO_CONTENTS, pods, marks, causeKeys, cordon, options };
  const drain = runStages(stages[kind], input);
  if (drain.isCordoned) return { ...conclude(given, { ...input, cordon: drain.cordon }, drain, base), drain };
  const { actions } = drain.decision;
  return {
    ...combine(base, drain.decision),
    actions: actions.length > 0 ? withoutDelay(actions, options) : base.actions,
    drain,
  };
}

/**
 * Decides for a node that has no drain to run. It stays cordoned if a cause still needs that, and otherwise goes back
 * in service.
 */
function rest(snapshot: Snapshot, node: Node, marks: Marks, base: Decision): Decision {
  const standing = standingCordon(node);
  const holds = (cause: Cause): boolean =>
    isLive(cause) && isDue(cause, snapshot) && !mustUncordonLastNode(cause, node, snapshot);
  const isHeld = marks.causes.some(holds);
  const staysCordoned = mustStayCordoned(node, snapshot);
  const mustWait = !isHeld && !staysCordoned && standing?.ours === true && node.isUpdating;
  const update = updateFor(node, { ...marks, staysCordoned, cordon: isHeld || mustWait ? standing : undefined });
  const waiting = mustWait ? [about(snapshot, { kind: 'node-updating' })] : [];
  const whole = combine(base, { blockers: waiting, unfinished: mustWait ? ['restore'] : [] });
  return update ? { ...whole, actions: [update] } : whole;
}

/**
 * Stores how far the drain has come. After that, it asks each cause for the work that follows the drain, such as
 * completing a hook.
 */
function conclude(given: NodeInput, input: StageInput, drain: Drain, base: Decision): Decision {
  const { snapshot, node, marks } = input;
  const { active, asking } = given.partition;
  const sharing = asking.length > 1 ? active.filter(({ kubectl }) => kubectl) : [];
  const parts = new Map(sharing.map((request) => [request, partOf(request, given, input)]));
  const isDrained = (cause: Cause): boolean => {
    const policy = policyOf(cause);
    const { wedged, spared, isComplete } = parts.get(cause) ?? drain;
    const isHeld =
      (policy.waitsForWedgedPods && wedged.length > 0) || (!policy.isCertain(cause, snapshot) && spared.length > 0);
    return active.includes(cause) && isComplete && !isHeld && policy.endsWithDrain(snapshot);
  };
  const causes = marks.causes.map((cause): Cause => (isDrained(cause) ? { ...cause, state: 'drained' } : cause));
  const waitsForWedged = active.some((cause) => policyOf(cause).waitsForWedgedPods);
  const whole = combine(
    base,
    drain.decision,
    ...[...parts.values()].map(({ decision }) => decision),
    waitsForWedged ? { blockers: drain.wedged } : { notes: drain.wedged },
  );
  const update = updateFor(node, { ...marks, causes, cordon: drain.cordon });
  if (update) return { ...whole, actions: drain.isComplete ? [update] : withoutDelay([update], drain.options) };

  const [ending] = KINDS_IN_ENDING_ORDER.flatMap((kind) => ofKind(active, kind)).flatMap(
    (cause) => policyOf(cause).ending(cause, drain, snapshot) ?? [],
  );
  return ending ? combine(whole, withPlaceIfSilent(ending, node, snapshot)) : whole;
}

/** How far a shared drain has come with the pods of one `kubectl safe-drain`, which ends when they have gone. */
function partOf(request: Cause, { asRead, stages }: NodeInput, input: StageInput): Drain {
  const snapshot = underKubectlTerms(asRead, [request]);
  const contents = snapshot.contents ?? NO_CONTENTS;
  const part = runFromCordon(stages.orderly, { ...input, snapshot, contents, pods: groupPods(snapshot) });
  const { actions, wakeAt } = part.decision;
  return { ...part, decision: combine({ actions: actions.filter(isQuestion), wakeAt }) };
}
