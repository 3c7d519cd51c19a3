import { combine, type Decision, type Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { completeHook, holdHook, waitingHook } from './causes/hook.js';
import { policyOf } from './causes/index.js';
import { refreshCauses } from './causes/refresh.js';
import type { DrainKind } from './drain/index.js';
import { STAGES } from './drain/index.js';
import type { Drain, Stages } from './drain/stage.js';
import { isOpen } from './facts/causes.js';
import { groupPods, type PodGroups } from './facts/pod-groups.js';
import { about } from './facts/subject.js';
import { skipTimes, underKubectlTerms } from './kubectl-terms.js';
import { putBack } from './letting-go/detached-pods.js';
import { lettingGo, unlessRefused, whileHolding } from './letting-go/machines.js';
import { underControllerTerms } from './machines/terms.js';
import type { Decided } from './node.js';
import { decideNode } from './node.js';
import { partitionCauses } from './partition.js';
import { whyPaused, whyReadOnly } from './rules/read-only.js';
import { whyOutOfScope } from './rules/scope.js';
import { decideUnwritten } from './unwritten.js';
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

/**
 * Decides what to do next for one node, from all its causes. A write to the Node is done first, before any pod is
 * touched.
 */
export function decide(snapshot: Snapshot, stages: Record<DrainKind, Stages> = STAGES): Remediation {
  return snapshot.unwritten
    ? decideUnwritten(snapshot, (assumed) => decideAsRead(assumed, stages))
    : decideAsRead(snapshot, stages);
}

function decideAsRead(asRead: Snapshot, stages: Record<DrainKind, Stages>): Remediation {
  const causes = refreshCauses(asRead);
  const { node } = asRead;
  const partition = node && partitionCauses(asRead, node, causes);
  const asking = partition?.asking ?? [];
  const isForMachine = asking.some((cause) => policyOf(cause).followsMachine);
  const snapshot = underKubectlTerms(isForMachine ? underControllerTerms(asRead) : asRead, asking);
  const pods = groupPods(snapshot);
  const made = decideWithinLimits(snapshot, causes, () =>
    partition ? decideNode({ asRead, snapshot, node, partition, pods, stages }) : decideWithoutNode(snapshot, causes),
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
