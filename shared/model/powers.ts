import * as z from 'zod';
import type { CauseKind } from './record.js';
import { type Cause, causeSchema } from './record.js';

/** The states in which a kind has powers by its mere presence in a record, with no fact to confirm them. */
const POWERFUL_STATES: Record<CauseKind, readonly Cause['state'][]> = {
  spot: ['open'],
  // Drained maintenance opens again after an uncordon, and a hook that was undone is still completed at its deadline.
  maintenance: ['open', 'drained'],
  hook: ['open', 'undone'],
  'dead-instance': [],
  'stuck-machine': [],
  'machine-deletion': [],
  fence: [],
  autoscaler: [],
  manual: [],
  rebalance: [],
  unhealthy: [],
};

/** Whether the cause, if it is believed, may do more than a plain drain may, now or later. */
export function claimsPowers({ kind, state, deadline, force, kubectl, isRequested, mayReplace }: Cause): boolean {
  if (POWERFUL_STATES[kind].includes(state)) return true;
  return state === 'open' && Boolean(deadline !== undefined || force || kubectl || isRequested || mayReplace);
}

/** Whether the cause claims powers and is believed. */
export function hasPowers(cause: Cause): boolean {
  return claimsPowers(cause) && !cause.isUnsealed;
}

/** A cause that needed no seal may be anybody's work, so a change of its state must not get its powers sealed. */
export function withoutNewPowers(before: Cause, after: Cause): Cause {
  return claimsPowers(after) && !claimsPowers(before) ? { ...after, isUnsealed: true } : after;
}

/** All that says which powers a cause has, and from when. */
export function powersIn(cause: Cause): string {
  const { kind, occurrence, since, deadline, deadlineSetAt, until, force, kubectl, isRequested, mayReplace } = z.encode(
    causeSchema,
    cause,
  );
  return JSON.stringify([
    kind,
    occurrence,
    since,
    deadline,
    deadlineSetAt,
    until,
    force,
    kubectl,
    isRequested,
    mayReplace,
  ]);
}
