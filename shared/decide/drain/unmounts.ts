import type { Blocker } from '../../model/blocker.js';
import type { Decision } from '../../model/decision.js';
import { isNodeService, podObject } from '../facts/pods.js';
import { type Schedule, scheduleOf } from './schedule.js';
import type { StageInput } from './stage.js';
import { isUnmounting } from './volumes.js';

export interface UnmountWait extends Partial<Decision> {
  readonly schedule: Schedule;
  /** Since when the node services' turn has come while volumes were being unmounted. */
  readonly since?: number;
}

/** Keeps the node services until the volumes of the pods before them are unmounted, for `volumeDetachTimeout` at most. */
export function awaitUnmounts(input: StageInput): UnmountWait {
  const { snapshot, pods, cordon, options } = input;
  const { now, config } = snapshot;
  const usual = scheduleOf(pods.leaving, options);
  const tier = Math.min(...pods.leaving.map(usual.orderOf));
  const next = pods.leaving.filter((pod) => isNodeService(pod) && usual.orderOf(pod) === tier);
  if (next.length === 0) return { schedule: usual };
  const { isSo, unread } = isUnmounting(input);
  if (!isSo) return { schedule: usual };

  const since = cordon.emptyAt ?? now;
  const until = since + config.volumeDetachTimeout;
  if (now >= until) return { schedule: usual, since };
  const schedule = scheduleOf(pods.leaving, options, { isUnmounting: true });
  const blockers = next
    .filter((pod) => !pod.deletion)
    .map((pod) => ({ pod, until: Math.min(until, schedule.dueAt(pod) ?? until) }))
    .filter((wait) => now < wait.until)
    .map((wait): Blocker => ({ kind: 'unmounting', object: podObject(wait.pod), since, until: wait.until }));
  if (unread.length === 0) return { schedule, since, blockers, wakeAt: [until] };
  return {
    schedule,
    since: cordon.emptyAt,
    actions: blockers.length > 0 ? [{ kind: 'read-claims', claims: unread }] : [],
  };
}
