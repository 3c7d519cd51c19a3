import { DAY, MINUTE } from '../config/duration.js';
import type { Machine, Node } from '../model/cluster.js';
import { machineOf, type Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { UPSTREAM } from '../names.js';
import { lastMoment } from './deadline.js';
import { taintOf } from './nodes.js';
import { stayReason } from './pods.js';
import { isDead } from './proof.js';

/** Maintenance stops being voluntary this long before the first pod's last moment, so that the tiers have time. */
const MAINTENANCE_SLACK = 2 * MINUTE;
const REMEMBERED_FOR = 30 * DAY;
const MOST_REMEMBERED = 16;

export function isOpen(cause: Cause): boolean {
  return cause.state === 'open';
}

/** Open or drained: it keeps the node out of service. */
export function isLive(cause: Cause): boolean {
  return cause.state === 'open' || cause.state === 'drained';
}

export function beginsAt(cause: Cause, { config }: Pick<Snapshot, 'config'>): number {
  return cause.kind === 'maintenance' ? (cause.deadline ?? 0) - config.maintenanceLead : 0;
}

export function isDue(cause: Cause, snapshot: Pick<Snapshot, 'config' | 'now'>): boolean {
  return snapshot.now >= beginsAt(cause, snapshot);
}

export function imposedAt(cause: Cause, { workload }: Snapshot): number {
  const deadline = cause.deadline ?? 0;
  const moments = workload?.pods.filter((pod) => !stayReason(pod)).map((pod) => lastMoment(pod, deadline)) ?? [];
  return Math.min(deadline, ...moments) - MAINTENANCE_SLACK;
}

export function isImposed(cause: Cause, snapshot: Snapshot): boolean {
  if (cause.kind === 'maintenance') return snapshot.now >= imposedAt(cause, snapshot);
  return cause.kind === 'hook' || cause.kind === 'spot' || cause.kind === 'dead-instance';
}

export function isVoluntary(cause: Cause, snapshot: Snapshot): boolean {
  return cause.kind === 'rebalance' || (cause.kind === 'maintenance' && !isImposed(cause, snapshot));
}

export function earliestDeadline(causes: readonly Cause[]): number | undefined {
  const deadlines = causes.flatMap(({ deadline }) => deadline ?? []);
  return deadlines.length > 0 ? Math.min(...deadlines) : undefined;
}

export function isStuck({ deletedAt, record }: Machine, { now, config }: Pick<Snapshot, 'now' | 'config'>): boolean {
  if (deletedAt === undefined || record?.undone) return false;
  return (
    record?.requestedAt !== undefined || record?.handedOverAt !== undefined || now >= deletedAt + config.stuckAfter
  );
}

export function autoscalerOccurrence(node: Node): string | undefined {
  const taint = taintOf(node, UPSTREAM.toBeDeleted);
  return taint && (taint.value || 'tainted');
}

/** The causes that the cluster and EC2 show by themselves. No event is believed about these. */
export function evidentCauses(snapshot: Snapshot): Cause[] {
  const { now, node, proof } = snapshot;
  const machine = machineOf(snapshot);
  const found = (kind: Cause['kind'], occurrence: string): Cause => ({ kind, occurrence, state: 'open', since: now });
  // Only a runner that has looked at the Machine knows whether another owner's hook forbids the drain.
  const scaleDown = node && snapshot.machine && autoscalerOccurrence(node);
  return [
    ...(node && isDead(proof) ? [found('dead-instance', `${proof?.state}-${proof?.instance?.launchedAt ?? 0}`)] : []),
    ...(machine && isStuck(machine, snapshot) ? [found('stuck-machine', machine.uid)] : []),
    ...(scaleDown ? [found('autoscaler', scaleDown)] : []),
  ];
}

/** Adds a cause. Repeats and any order of arrival give the same result. */
export function admit(causes: readonly Cause[], incoming: Cause): Cause[] {
  const isOnePerNode = incoming.kind === 'manual' || incoming.kind === 'hook';
  const known = causes.find(
    ({ kind, occurrence }) => kind === incoming.kind && (isOnePerNode || occurrence === incoming.occurrence),
  );
  return known ? causes.map((cause) => (cause === known ? merged(known, incoming) : cause)) : [...causes, incoming];
}

function merged(known: Cause, incoming: Cause): Cause {
  switch (incoming.kind) {
    case 'manual':
      return isOpen(known)
        ? { ...incoming, since: known.since, deadline: earliestDeadline([known, incoming]) }
        : incoming;
    case 'hook':
      if (known.state === 'undone') return known;
      return isOpen(known) && (known.deadline ?? 0) <= (incoming.deadline ?? 0) ? known : incoming;
    case 'maintenance': {
      const isNews = incoming.since > known.since || (incoming.since === known.since && incoming.state === 'closed');
      if (!isNews || known.state === 'undone') return known;
      const isUnmoved = isOpen(incoming) && incoming.deadline === known.deadline;
      return isUnmoved ? { ...incoming, state: known.state } : incoming;
    }
    case 'stuck-machine':
      // The Machine's own record says whether it was undone.
      return isOpen(known) ? known : incoming;
    default:
      return known;
  }
}

/** Keeps the record small. A cause that is over is remembered only so that a late event cannot revive it. */
export function pruned(causes: readonly Cause[], now: number): Cause[] {
  const lastRelevant = (cause: Cause): number => Math.max(cause.since, cause.deadline ?? 0);
  const remembered = causes
    .filter((cause) => !isLive(cause) && now < lastRelevant(cause) + REMEMBERED_FOR)
    .sort((a, b) => lastRelevant(b) - lastRelevant(a))
    .slice(0, MOST_REMEMBERED);
  return causes.filter((cause) => isLive(cause) || remembered.includes(cause));
}
