import type { Cause } from '../../model/record.js';
import { isoTime } from '../../printable.js';
import { calendarOf, freezeAt, opensAt } from '../facts/calendar.js';
import { earliestDeadline, isLive, isOpen, requestOf, wasUncordonedSince } from '../facts/causes.js';
import { ASKED, TASK_WITHOUT_AWS } from './bases.js';
import type { CausePolicy } from './policy.js';

/** A person has run `drain`, `roll` or `kubectl safe-drain`. */
export const MANUAL: CausePolicy = {
  ...ASKED,
  isBackedByFacts: () => true,
  isSame: (known, incoming) => requestOf(known) === requestOf(incoming),
  isAboutInstance: false,
  merge(known, incoming) {
    if (!isOpen(known)) return incoming;
    const deadline = earliestDeadline([known, incoming]);
    const deadlineSetAt = deadline === known.deadline ? known.deadlineSetAt : incoming.since;
    return {
      ...incoming,
      since: known.since,
      deadline,
      deadlineSetAt,
      asker: incoming.asker?.reason ? incoming.asker : (known.asker ?? incoming.asker),
    };
  },

  safeguards: () => ['control-plane', 'last-node'],
  notes(cause, snapshot) {
    const calendar = calendarOf(snapshot);
    const until = isOpen(cause) && !cause.kubectl ? opensAt(calendar, cause.since) : 0;
    return until > snapshot.now ? [{ kind: 'outside-calendar', until, freeze: freezeAt(calendar, cause.since) }] : [];
  },

  countsFrom: ({ since, deadlineSetAt }) => deadlineSetAt ?? since,

  drain: 'orderly',
  // kubectl's flags reach only the pods that they select, which `underKubectlTerms` sees to.
  overridesBudgets: ({ force, kubectl }) => force === true && !kubectl,
  isCertain: () => false,
  waitsForJobs: ({ waitForJobs = 0 }) => waitForJobs,
  // A person takes "drained" to mean that nothing runs on the node any more.
  waitsForWedgedPods: true,
  outwaitsSurges: true,

  refresh: (cause, node) => (isLive(cause) && !wasUncordonedSince(cause, node) ? cause : undefined),
  // There is nothing to remember, because no event can start a manual drain again.
  remembersUndo: false,

  task: { ...TASK_WITHOUT_AWS, outcomes: { drained: 'drained', restored: 'undone', refused: 'refused' } },
};

export type DrainRequest = Pick<Cause, 'force' | 'surge' | 'waitForJobs' | 'deadline' | 'asker'>;

/** The request's `deadline` counts from now. */
export function manualCause({ force, surge, waitForJobs, deadline, asker }: DrainRequest, now: number): Cause {
  const cause = { kind: 'manual', occurrence: isoTime(now), state: 'open', since: now } as const;
  return {
    ...cause,
    asker,
    force: force || undefined,
    surge: surge || undefined,
    waitForJobs: waitForJobs || undefined,
    deadline: deadline === undefined ? undefined : now + deadline,
  };
}
