import type { DrainOptions, Snapshot } from '../model/decision.js';
import type { Cause, Cordon } from '../model/record.js';
import { halfwayOf, isVoluntary, policyOf, wantsSurges } from './causes/index.js';
import { earliestDeadline, isManual } from './facts/causes.js';

/** The longest wait that a cause asks for counts. A person who forces the drain overrules the others. */
export function endOfJobs(causes: readonly Cause[], cordon: Cordon, snapshot: Snapshot): number | undefined {
  const forcing = causes.filter((cause) => policyOf(cause).overridesBudgets(cause, snapshot));
  const ends = (forcing.length > 0 ? forcing : causes).flatMap((cause) => {
    const wait = policyOf(cause).waitsForJobs(cause, snapshot);
    return wait > 0 ? Math.max(cordon.at, isManual(cause) ? cause.since : 0) + wait : [];
  });
  return ends.length > 0 ? Math.max(...ends) : undefined;
}

/** Works out the rules of one drain from all the causes that drive it. */
export function optionsOf(active: readonly Cause[], cordon: Cordon, snapshot: Snapshot): DrainOptions {
  const deadline = earliestDeadline(active);
  const halfways = active
    .filter((cause) => earliestDeadline([cause]) === deadline)
    .map((cause) => halfwayOf(cause, snapshot));
  const whole = active.filter(({ kubectl }) => !kubectl?.podSelector);
  const canWait = active.every((cause) => isVoluntary(cause, snapshot) || policyOf(cause).outwaitsSurges);
  return {
    surge: wantsSurges(active, snapshot) ? (canWait ? 'unlimited' : 'limited') : undefined,
    jobsEndAt: endOfJobs(active, cordon, snapshot),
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
