import { z } from 'zod';
import { type Cause, causeSchema } from './record.js';

/** Whether the cause, if it is believed, may do more than a plain drain may, now or later. */
export function claimsPowers({ kind, state, deadline, force, kubectl, isRequested }: Cause): boolean {
  // Drained maintenance opens again after an uncordon, and a hook that was undone is still completed at its deadline.
  if (kind === 'maintenance') return state === 'open' || state === 'drained';
  if (kind === 'hook') return state === 'open' || state === 'undone';
  return state === 'open' && Boolean(kind === 'spot' || deadline !== undefined || force || kubectl || isRequested);
}

/** All that says which powers a cause has, and from when. */
export function powersIn(cause: Cause): string {
  const { kind, occurrence, since, deadline, deadlineSetAt, until, force, kubectl, isRequested } = z.encode(
    causeSchema,
    cause,
  );
  return JSON.stringify([kind, occurrence, since, deadline, deadlineSetAt, until, force, kubectl, isRequested]);
}
