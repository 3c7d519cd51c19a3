import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { ScheduledEvent } from '../../model/instance.js';
import type { Cause } from '../../model/record.js';
import type { TriggerOf } from '../../model/trigger.js';
import { DAY, MINUTE } from '../../time.js';
import { calendarOf } from '../facts/calendar.js';
import { closed, isLive, isOpen, wasUncordonedSince } from '../facts/causes.js';
import { halfwayBetween, lastMoment } from '../facts/deadlines.js';
import { isAlive } from '../facts/instances.js';
import { stayReason } from '../facts/pods.js';
import { fitsCalendar, newStartOf } from '../facts/rescheduling.js';
import { VOLUNTARY } from './bases.js';
import { hasRestarted } from './dead-instance.js';
import type { CausePolicy } from './policy.js';

/**
 * The drain stops being voluntary this long before the first pod must be told to stop, so that the pods can still leave
 * in order.
 */
const SLACK = 2 * MINUTE;

/** AWS has scheduled a reboot, stop or retirement. The cause's deadline is the start of the window. */
export const MAINTENANCE: CausePolicy = {
  ...VOLUNTARY,
  isBackedByFacts: () => true,
  isRevised: true,
  isAboutInstance: true,
  outlivesNode: true,
  isSame(known, incoming) {
    if (known.occurrence === incoming.occurrence || known.notice === incoming.occurrence) return true;
    if (known.event && incoming.event) return known.event.id === incoming.event.id;
    // AWS Health and EC2 have no id in common, so the first meeting of their two reports goes by the start.
    const isUnpaired = incoming.event ? !known.event : isOnlyListed(known);
    const starts = [known.deadline, known.event?.firstStart];
    return isUnpaired && starts.some((start = 0) => Math.abs(start - (incoming.deadline ?? 0)) < MINUTE);
  },
  merge(known, incoming) {
    const names = {
      occurrence: known.occurrence,
      event: incoming.event
        ? { ...incoming.event, firstStart: (known.event ?? incoming.event).firstStart }
        : known.event,
      notice: incoming.event || incoming.occurrence === known.occurrence ? known.notice : incoming.occurrence,
    };
    return { ...latestOf(known, incoming), ...names };
  },

  standing: (cause, snapshot) => (cannotWait(cause, snapshot) ? 'imposed' : 'voluntary'),
  safeguards: () => [],
  ownWait: (cause, snapshot) =>
    cause.isPutOff && !cannotWait(cause, snapshot) ? { kind: 'put-off', until: imposedAt(cause, snapshot) } : undefined,
  notes({ event, deadline: start = 0, state }, snapshot) {
    const { config, now, node } = snapshot;
    if (!config.rescheduleMaintenance || !event || state !== 'open' || start <= now || node?.record?.cordon) return [];
    const planning = { calendar: calendarOf(snapshot), lead: config.maintenanceLead, now };
    const why = fitsCalendar(start, planning) ? undefined : newStartOf({ ...event, start }, planning);
    return typeof why === 'string' ? [{ kind: 'not-rescheduled', start, why }] : [];
  },

  beginsAt: (cause, snapshot) => (cause.isPutOff ? halfway(cause, snapshot) : dueAt(cause, snapshot)),
  countsFrom: dueAt,
  hasWorkSince: (cause, snapshot) =>
    Math.max(cause.since, cause.isPutOff ? imposedAt(cause, snapshot) : dueAt(cause, snapshot)),
  turningPoints: (cause, _node, snapshot) => [windowEnd(cause), imposedAt(cause, snapshot)],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: cannotWait,

  refresh(cause, node, snapshot) {
    if (!isLive(cause)) return cause;
    const { now } = snapshot;
    const hasWindowBegun = now >= (cause.deadline ?? 0);
    const isDue = now >= dueAt(cause, snapshot);
    // An earlier reboot, such as the MCO's, leaves the maintenance still to come.
    const rebootCounts = hasWindowBegun || (isDue && cause.endsWithReboot === true);
    if (isOver(cause, node, snapshot) || (rebootCounts && hasRebooted(cause, node))) return closed(cause);
    const current = hasRebooted(cause, node) ? { ...cause, bootId: node.bootId } : cause;
    if (!isDue) return { ...current, state: 'open' };
    if (!wasUncordonedSince(cause, node)) return current;
    // Once the window has begun, whoever uncordons a drained node is taken to know that the maintenance is over.
    return hasWindowBegun && cause.state === 'drained'
      ? { ...cause, state: 'undone' }
      : { ...current, state: 'open', isPutOff: true };
  },
};

function latestOf(known: Cause, incoming: Cause): Cause {
  const isNews = incoming.since > known.since || (incoming.since === known.since && incoming.state === 'closed');
  if (!isNews || known.state === 'undone') return known;
  if (!isOpen(incoming) || incoming.deadline !== known.deadline) return incoming;
  const { state, bootId = incoming.bootId, isPutOff } = known;
  // EC2's list has no time of its own, so it must not make a stop and a start since the notice look older than that.
  return { ...incoming, since: incoming.event ? known.since : incoming.since, state, bootId, isPutOff };
}

function isOnlyListed({ event, occurrence, notice }: Cause): boolean {
  return event?.id === occurrence && notice === undefined;
}

/** The cause for an event in EC2's list. */
export function listedCause(event: ScheduledEvent, node: Node, now: number): Cause {
  const { id, start, latestStart } = event;
  return { ...maintenanceCause({ ...event, at: now }, id, node.bootId), event: { id, firstStart: start, latestStart } };
}

/** Every update of one notice must give the same `occurrence`. */
export function maintenanceCause(
  trigger: Omit<TriggerOf<'maintenance'>, 'kind' | 'arn' | 'region'>,
  occurrence: string,
  bootId?: string,
): Cause {
  const { at, start, end, isOver, endsWithReboot } = trigger;
  const until = end !== undefined && end > start ? end : undefined;
  const state = isOver ? 'closed' : 'open';
  return { kind: 'maintenance', occurrence, state, since: at, deadline: start, until, endsWithReboot, bootId };
}

function dueAt({ deadline = 0 }: Cause, { config }: Pick<Snapshot, 'config'>): number {
  return deadline - config.maintenanceLead;
}

function halfway(cause: Cause, snapshot: Pick<Snapshot, 'config'>): number {
  return halfwayBetween(dueAt(cause, snapshot), cause.deadline ?? 0);
}

function hasRebooted({ bootId }: Cause, node: Node): boolean {
  const before = bootId ?? node.record?.cordon?.bootId;
  return before !== undefined && node.bootId !== undefined && node.bootId !== before;
}

/** A stop and a start move the instance to another host, which settles any maintenance of the old one. */
function isOver(cause: Cause, node: Node, snapshot: Snapshot): boolean {
  const { now, proof } = snapshot;
  const hasStartedSince = isAlive(proof) && (proof?.instance?.launchedAt ?? 0) > cause.since;
  return (
    now >= windowEnd(cause) ||
    hasStartedSince ||
    (node.record?.cordon !== undefined && now >= dueAt(cause, snapshot) && hasRestarted(node, snapshot))
  );
}

function windowEnd({ until, deadline = 0 }: Cause): number {
  return until ?? deadline + DAY;
}

function imposedAt(cause: Cause, snapshot: Snapshot): number {
  const { deadline = 0 } = cause;
  const leaving = snapshot.contents?.pods.filter((pod) => !stayReason(pod)) ?? [];
  const needed = Math.min(deadline, ...leaving.map((pod) => lastMoment(pod, deadline))) - SLACK;
  return Math.max(halfway(cause, snapshot), needed);
}

function cannotWait(cause: Cause, snapshot: Snapshot): boolean {
  return snapshot.now >= imposedAt(cause, snapshot);
}
