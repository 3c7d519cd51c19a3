import type { Cause } from '../../model/record.js';
import type { TriggerOf } from '../../model/trigger.js';
import { isoTime } from '../../printable.js';
import { MINUTE, SECOND } from '../../time.js';
import { closed, isLive, isOpen, recordedCauses, wasUncordoned } from '../facts/causes.js';
import { isAlive, isDead } from '../facts/instances.js';
import { IMPOSED, USUAL_TASK } from './bases.js';
import { hasRestarted } from './dead-instance.js';
import { type CausePolicy, ROUTINE_CHECK } from './policy.js';

/** An instance that still runs this long after its deadline is not being taken after all. */
const OUTLIVED_AFTER = 10 * MINUTE;

/** EC2 has warned that it takes a Spot instance, or one of a Capacity Reservation, back. Nothing can delay that. */
export const SPOT: CausePolicy = {
  ...IMPOSED,
  isBackedByFacts: () => true,
  isAboutInstance: true,
  outlivesNode: true,

  safeguards: () => [],

  turningPoints: ({ deadline = 0 }) => [deadline + OUTLIVED_AFTER],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: () => true,

  refresh(cause, node, snapshot) {
    // An event that is late, or that waited during a pause, must not drain an instance that has since stopped and
    // started again.
    const launchedAt = isAlive(snapshot.proof) ? (snapshot.proof?.instance?.launchedAt ?? 0) : 0;
    if (isOpen(cause) && cause.mayRestart && launchedAt > (cause.deadline ?? 0)) return closed(cause);
    const isLongPast = snapshot.now >= (cause.deadline ?? 0) + OUTLIVED_AFTER;
    if (isOpen(cause)) return isLongPast && !isDead(snapshot.proof) ? closed(cause) : cause;
    if (cause.state !== 'drained') return cause;
    if (isLongPast && isAlive(snapshot.proof)) return closed(cause);
    return hasRestarted(node, snapshot) || wasUncordoned(node) ? closed(cause) : cause;
  },

  task: {
    ...USUAL_TASK,
    // EC2 is not asked before the deadline, because the call could delay the evictions.
    instanceCheck({ now, node, incoming }) {
      const causes = [...recordedCauses(node).filter(isLive), ...incoming];
      return causes.some(({ deadline = now }) => deadline < now) ? ROUTINE_CHECK : undefined;
    },
    comesInWaves: true,
    hurriesFor: 150 * SECOND,
  },
};

export function spotCause({ at, deadline, mayRestart }: TriggerOf<'spot'>): Cause {
  const cause: Cause = { kind: 'spot', occurrence: isoTime(at), state: 'open', since: at, deadline };
  return mayRestart ? { ...cause, mayRestart } : cause;
}
