import { formatDuration } from '../config/duration.js';
import type { Account, Cost } from '../model/account.js';
import { isoTime } from '../printable.js';

export function costSentence({ object, what, isUnconfirmed }: Cost): string {
  return `${object} ${what}${isUnconfirmed ? ' (asked for, but not seen to happen)' : ''}`;
}

export function accountHeading({ target, instanceId, causes, startedAt, endedAt, outcome }: Account): string {
  const end = endedAt
    ? `${outcome} after ${formatDuration(Date.parse(endedAt) - Date.parse(startedAt))}`
    : 'no end recorded';
  return `${isoTime(Date.parse(startedAt))} ${target}${instanceId ? ` (${instanceId})` : ''}, for ${causes.join(', ') || 'no cause'}: ${end}`;
}

export function stagesSentence({ stages, startedAt }: Account): string {
  return stages
    .map(({ stage, at }) => `${stage} +${formatDuration(Date.parse(at) - Date.parse(startedAt))}`)
    .join(', ');
}
