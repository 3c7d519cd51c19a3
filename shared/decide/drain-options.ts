import type { DrainOptions, Snapshot } from '../model/decision.js';
import type { Cause, Cordon } from '../model/record.js';
import { halfwayOf, isVoluntary, policyOf, wantsSurges } from './causes/index.js';
import { earliestDeadline } from './facts/causes.js';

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
