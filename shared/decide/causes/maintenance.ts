import type { Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import type { TriggerOf } from '../../model/trigger.js';
import { DAY, MINUTE } from '../../time.js';
import { lastMoment } from '../drain/deadline.js';
import { stayReason } from '../pods.js';
import { hasRestarted } from './dead-instance.js';
import type { CausePolicy } from './policy.js';
import { ROUTINE_CHECK, USUAL_OUTCOMES } from './policy.js';
import { closed, isLive, isOpen, wasUncordonedSince } from './states.js';

/** Maintenance stops being voluntary this long before the first pod's last moment, so that the tiers have time. */
const SLACK = 2 * MINUTE;

/** AWS Health has scheduled a reboot, stop or retirement. The cause's deadline is the start of the window. */
export const MAINTENANCE: CausePolicy = {
  find: () => undefined,
  isBackedByFacts: () => true,
  isOnePerNode: false,
  merge(known, incoming) {
    const isNews = incoming.since > known.since || (incoming.since === known.since && incoming.state === 'closed');
    if (!isNews || known.state === 'undone') return known;
    const isUnmoved = isOpen(incoming) && incoming.deadline === known.deadline;
    return isUnmoved ? { ...incoming, state: known.state } : incoming;
  },

  standing: (cause, snapshot) => (cannotWait(cause, snapshot) ? 'imposed' : 'voluntary'),
  takesPlace: true,
  safeguards: () => [],
  followsMachine: false,

  beginsAt: dueAt,
  hasWorkSince: (cause, snapshot) => Math.max(cause.since, dueAt(cause, snapshot)),
  turningPoints: (cause, _node, snapshot) => [windowEnd(cause), imposedAt(cause, snapshot)],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: cannotWait,
  waitsForWedgedPods: false,

  endsWithDrain: () => true,
  ending: () => undefined,
  refresh(cause, node, snapshot) {
    if (!isLive(cause)) return cause;
    const { now } = snapshot;
    const cordon = node.record?.cordon;
    if (now < dueAt(cause, snapshot)) return { ...cause, state: 'open' };
    const couldBeCalledOff = cause.state === 'drained' || !cannotWait(cause, snapshot);
    if (wasUncordonedSince(cause, node) && couldBeCalledOff) return { ...cause, state: 'undone' };
    // Any other reboot before the window, such as the MCO's, leaves the maintenance still to come.
    const rebootCounts = cause.endsWithReboot || now >= (cause.deadline ?? 0);
    const hasRebooted = cordon?.bootId !== undefined && node.bootId !== cordon.bootId && rebootCounts;
    const isOver = hasRebooted || now >= windowEnd(cause) || (cordon && hasRestarted(node, snapshot));
    return isOver && node.isReady ? closed(cause) : cause;
  },
  remembersUndo: true,

  task: {
    asksAws: true,
    instanceCheck: () => ROUTINE_CHECK,
    comesInWaves: false,
    hurriesFor: 0,
    outcomes: USUAL_OUTCOMES,
  },
};

/** Every update of one notice must give the same `occurrence`. */
export function maintenanceCause(trigger: TriggerOf<'maintenance'>, occurrence: string): Cause {
  const { at, start, end, isOver, endsWithReboot } = trigger;
  const until = end !== undefined && end > start ? end : undefined;
  const state = isOver ? 'closed' : 'open';
  return { kind: 'maintenance', occurrence, state, since: at, deadline: start, until, endsWithReboot };
}

function dueAt({ deadline = 0 }: Cause, { config }: Snapshot): number {
  return deadline - config.maintenanceLead;
}

function windowEnd({ until, deadline = 0 }: Cause): number {
  return until ?? deadline + DAY;
}

function imposedAt({ deadline = 0 }: Cause, { contents }: Snapshot): number {
  const moments = contents?.pods.filter((pod) => !stayReason(pod)).map((pod) => lastMoment(pod, deadline)) ?? [];
  return Math.min(deadline, ...moments) - SLACK;
}

function cannotWait(cause: Cause, snapshot: Snapshot): boolean {
  return snapshot.now >= imposedAt(cause, snapshot);
}
