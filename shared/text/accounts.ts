import { formatDuration } from '../config/duration.js';
import type { Account, Cost } from '../model/account.js';
import { type Asker, LONGEST_REASON } from '../model/asker.js';
import { isoTime, shortened } from '../printable.js';

export function costSentence({ kind, object, what, isUnconfirmed, endedAt }: Cost): string {
  if (kind === 'outage' && !endedAt) return `${object} ${what}, and none was Ready yet when drainward last looked`;
  return `${object} ${what}${isUnconfirmed && kind !== 'unknown' ? ' (asked for, but not seen to happen)' : ''}`;
}

/** Words to follow what was asked for, such as `, by ana: "new kernel"`. */
export function askedBy({ by, reason }: Asker = {}): string {
  return `${by ? `, by ${shortened(by, LONGEST_REASON)}` : ''}${reason ? `: "${shortened(reason, LONGEST_REASON)}"` : ''}`;
}

export function accountHeading({ target, instanceId, causes, startedAt, endedAt, outcome, message }: Account): string {
  const end = endedAt
    ? `${outcome} after ${formatDuration(Date.parse(endedAt) - Date.parse(startedAt))}${message ? `, with ${message}` : ''}`
    : 'no end recorded';
  return `${isoTime(Date.parse(startedAt))} ${target}${instanceId ? ` (${instanceId})` : ''}, for ${causes.join(', ') || 'no cause'}: ${end}`;
}

export function stagesSentence({ stages, startedAt }: Account): string {
  return stages
    .map(({ stage, at }) => `${stage} +${formatDuration(Date.parse(at) - Date.parse(startedAt))}`)
    .join(', ');
}

/**
 * Nobody needs to be alerted to the others: they come with every drain of an emptyDir pod, and with every dead instance,
 * or they say only that something could not be seen.
 */
export function isCostly({ kind }: Cost): boolean {
  return !['empty-dir-lost', 'pod-forced', 'unknown'].includes(kind);
}
