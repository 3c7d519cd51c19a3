import type { Node } from '../model/cluster.js';
import {
  combine,
  type Decision,
  type DrainOptions,
  isQuestion,
  NO_CONTENTS,
  type Snapshot,
} from '../model/decision.js';
import type { Cause, Cordon } from '../model/record.js';
import { keepsTaint } from './causes/dead-instance.js';
import { completeHook, holdHook, waitingHook } from './causes/hook.js';
import { halfwayOf, isDue, isVoluntary, KINDS_IN_ENDING_ORDER, policyOf, wantsSurges } from './causes/index.js';
import { refreshCauses } from './causes/refresh.js';
import { cordonFor } from './drain/cordon.js';
import { CORDON_ONLY, FORCED_STAGES, ORDERLY_STAGES } from './drain/index.js';
import { type Drain, runStages, type StageInput } from './drain/stage.js';
import { earliestDeadline, isLive, isOpen, ofKind } from './facts/causes.js';
import { type Marks, updateFor } from './facts/marks.js';
import { standingCordon } from './facts/nodes.js';
import { mustStayCordoned } from './facts/other-drainers.js';
import { groupPods, type PodGroups } from './facts/pod-groups.js';
import { about } from './facts/subject.js';
import { skipTimes, underKubectlTerms } from './kubectl-terms.js';
import { putBack } from './letting-go/detached-pods.js';
import { lettingGo, unlessRefused, whileHolding } from './letting-go/machines.js';
import { type Partition, partitionCauses } from './partition.js';
import { withPlaceIfSilent } from './rules/places.js';
import { whyPaused, whyReadOnly } from './rules/read-only.js';
import { whyOutOfScope } from './rules/scope.js';
import { mustUncordonLastNode } from './rules/waits.js';
import { decideUnwritten, withoutDelay } from './unwritten.js';
import { decideWithoutNode } from './without-node.js';

/** A decision, with what was worked out on the way to it, so that no caller has to work that out again. */
export interface Remediation extends Decision {
  /** Every cause of the node, as it stands now. */
  readonly causes: readonly Cause[];
  /** Empty if the pods have not been looked at. */
  readonly pods: PodGroups;
  /** Present while a cause drives a drain. */
  readonly drain?: Drain;
}

type Decided = Decision & Pick<Remediation, 'drain'>;

/**
 * Decides what to do next for one node, from all its causes. A write to the Node is done first, before any pod is
 * touched.
 */
export function decide(snapshot: Snapshot): Remediation {
  return snapshot.unwritten ? decideUnwritten(snapshot, decideAsRead) : decideAsRead(snapshot);
}

function decideAsRead(asRead: Snapshot): Remediation {
  const causes = refreshCauses(asRead);
  const { node } = asRead;
  const partition = node && partitionCauses(asRead, node, causes);
  const asking = partition?.asking ?? [];
  const snapshot = underKubectlTerms(asRead, asking);
  const pods = groupPods(snapshot);
  const made = decideWithinLimits(snapshot, causes, () =>
    partition ? decideNode(snapshot, node, partition, pods, asRead) : decideWithoutNode(snapshot, causes),
  );
  const letGo = unlessRefused(combine({ actions: [lettingGo(snapshot) ?? []].flat() }), snapshot);
  const whole = combine(unlessRefused(made, snapshot), whileHolding(snapshot), letGo, {
    wakeAt: skipTimes(snapshot, asking),
  });
  const actions = letGo.actions.length > 0 ? letGo.actions : whole.actions;
  return { ...made, ...combine({ ...whole, actions }, putBack(snapshot, causes, pods, made)), causes, pods };
}

function decideWithinLimits(snapshot: Snapshot, causes: readonly Cause[], decideFreely: () => Decided): Decided {
  const hook = waitingHook(causes, snapshot);
  const readOnly = whyReadOnly(snapshot);
  if (readOnly) {
    const reasons = causes.filter(isOpen).map((cause) => whyOutOfScope(cause, snapshot));
    const ignored = reasons.flatMap((reason) => (reason?.kind === 'out-of-scope' ? [about(snapshot, reason)] : []));
    return combine(completeHook(hook), { notes: [...(ignored.length < reasons.length ? [readOnly] : []), ...ignored] });
  }

  const wanted = decideFreely();
  const pause = whyPaused(snapshot);
  if (!pause || (wanted.unfinished.length === 0 && wanted.actions.length === 0)) return wanted;
  // A pause holds a hook open only for work that it has stopped. A hook that is out of scope has no work, so it is
  // completed.
  if (hook && whyOutOfScope(hook, snapshot)) return combine(completeHook(hook), { notes: wanted.notes });
  const held = { ...holdHook(hook, snapshot), blockers: [] };
  const unfinished = wanted.unfinished.length > 0 ? wanted.unfinished : (['restore'] as const);
  return combine(held, { blockers: [pause], unfinished });
}

function decideNode(snapshot: Snapshot, node: Node, partition: Partition, pods: PodGroups, asRead: Snapshot): Decided {
  const { kept, active, asking, summary } = partition;
  const undone = kept.filter(({ state }) => state === 'undone');
  const base = combine(summary, holdHook(waitingHook(undone, snapshot), snapshot));
  const isForced = active.some((cause) => policyOf(cause).drain === 'forced');
  const marks = { causes: kept, isOutOfService: isForced || keepsTaint(node, kept, snapshot) };
  if (active.length === 0) return rest(snapshot, node, marks, base);

  const causeKeys = kept
    .filter((cause) => isOpen(cause) && isDue(cause, snapshot))
    .map(({ kind, occurrence }) => `${kind} ${occurrence}`);
  const cordon = cordonFor(node, snapshot, pods, causeKeys);
  const isOrderly = active.some((cause) => policyOf(cause).drain === 'orderly');
  const input = {
    snapshot,
    node,
    contents: snapshot.contents ?? NO_CONTENTS,
    pods,
    marks,
    causeKeys,
    cordon,
    options: optionsOf(active, cordon, snapshot),
  };
  const drain = runStages(isForced ? FORCED_STAGES : isOrderly ? ORDERLY_STAGES : CORDON_ONLY, input);
  if (drain.stage === 'cordon') {
    const { actions } = drain.decision;
    return { ...base, actions: actions.length > 0 ? withoutDelay(actions, drain.options) : base.actions, drain };
  }
  const parts = new Map(
    active.flatMap((cause) =>
      cause.kubectl && asking.length > 1
        ? [[cause, partOf(cause, asRead, { ...input, cordon: drain.cordon })] as const]
        : [],
    ),
  );
  return { ...conclude(snapshot, node, { ...marks, active }, drain, base, parts), drain };
}

/** How far a shared drain has come with the pods of one `kubectl safe-drain`, which ends when they have gone. */
function partOf(request: Cause, asRead: Snapshot, input: StageInput): Drain {
  const snapshot = underKubectlTerms(asRead, [request]);
  const stages = ORDERLY_STAGES.filter(([name]) => name !== 'cordon');
  const part = runStages(stages, {
    ...input,
    snapshot,
    contents: snapshot.contents ?? NO_CONTENTS,
    pods: groupPods(snapshot),
  });
  const { actions, wakeAt } = part.decision;
  return { ...part, decision: combine({ actions: actions.filter(isQuestion), wakeAt }) };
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

function optionsOf(active: readonly Cause[], cordon: Cordon, snapshot: Snapshot): DrainOptions {
  const deadline = earliestDeadline(active);
  const halfways = active
    .filter((cause) => earliestDeadline([cause]) === deadline)
    .map((cause) => halfwayOf(cause, snapshot));
  const whole = active.filter(({ kubectl }) => !kubectl?.podSelector);
  const canWait = active.every((cause) => isVoluntary(cause, snapshot) || policyOf(cause).outwaitsSurges);
  return {
    surge: wantsSurges(active, snapshot) ? (canWait ? 'unlimited' : 'limited') : undefined,
    now: snapshot.now,
    since: cordon.at,
    deadline,
    halfway: Math.min(...halfways),
    isImposed: active.some((cause) => policyOf(cause).standing(cause, snapshot) === 'imposed'),
    isUncordoned: snapshot.unwritten?.update.cordon === true,
    force: active.some((cause) => policyOf(cause).overridesBudgets(cause, snapshot)),
    isCertain: active.some((cause) => policyOf(cause).isCertain(cause, snapshot)),

    isVoluntary: whole.length > 0 && whole.every((cause) => isVoluntary(cause, snapshot)),
  };
}

/**
 * Stores how far the drain has come. After that, it asks each cause for the work that follows the drain, such as
 * completing a hook.
 */
function conclude(
  snapshot: Snapshot,
  node: Node,
  { active, ...marks }: Marks & Pick<Partition, 'active'>,
  drain: Drain,
  base: Decision,
  parts: ReadonlyMap<Cause, Drain>,
): Decision {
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
