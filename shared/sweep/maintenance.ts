import { isDenied } from '../aws/calls.js';
import { calendarOf } from '../decide/facts/calendar.js';
import { isLive, ofKind, recordedCauses } from '../decide/facts/causes.js';
import { hasBegunToDrain, isSchedulable } from '../decide/facts/nodes.js';
import { mayWrite } from '../decide/facts/pause.js';
import { fitsCalendar, newStartOf } from '../decide/facts/rescheduling.js';
import { about } from '../decide/facts/subject.js';
import { isStaleTwin } from '../decide/facts/twins.js';
import { isGuarded, placeCount } from '../decide/index.js';
import { isTransient, messageOf } from '../errors.js';
import { groupBy } from '../group.js';
import type { Reason } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { ScheduledEvent } from '../model/instance.js';
import type { Report } from '../model/report.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { isoTime } from '../printable.js';
import { explainAll } from '../text/blockers.js';
import { MINUTE, SECOND } from '../time.js';
import { within } from '../wait.js';

const ANSWERS_WITHIN = 10 * SECOND;
/** The other events wait for the next sweep. */
const MOST_MOVES = 5;

export interface Scheduled {
  readonly event: ScheduledEvent;
  readonly node: Node;
}

/** The events of the cluster's nodes. They only back up AWS Health, so a sweep does not wait long for them. */
export async function readScheduled({ aws, signal }: Ports, nodes: readonly Node[]): Promise<Scheduled[]> {
  if (!nodes.some(({ instanceId }) => instanceId)) return [];
  const events = await within(ANSWERS_WITHIN, (await aws.scheduledEvents()).list(signal));
  if (!events) throw new Error('EC2 has not answered');
  const byInstance = groupBy(events, ({ instanceId }) => instanceId);
  return nodes.flatMap((node) => {
    const own = byInstance.get(node.instanceId ?? '') ?? [];
    return own.length === 0 || isStaleTwin(node, nodes) ? [] : own.map((event) => ({ event, node }));
  });
}

/** A notice from AWS Health is matched with its event by their start, so the event must not move before that is recorded. */
function mayBeUnpaired({ id }: ScheduledEvent, node: Node | undefined): boolean {
  const causes = ofKind(recordedCauses(node), 'maintenance').filter(isLive);
  return causes.some(({ event }) => !event) && !causes.some(({ event }) => event?.id === id);
}

/** Where each event belongs whose drain would fall outside the calendar. The most pressing choose first. */
function planMoves(
  scheduled: readonly Scheduled[],
  snapshot: Snapshot,
): (Scheduled & { to: ReturnType<typeof newStartOf> })[] {
  const { config, now, nodes } = snapshot;
  const planning = { calendar: calendarOf(snapshot), lead: config.maintenanceLead, now };
  const coming = scheduled.filter(({ event }) => !event.isOver && event.start > now);
  const starts = new Map(coming.map(({ event }) => [event, event.start]));
  const ration = Math.max(1, Math.min(placeCount(config, nodes.length), nodes.filter(isSchedulable).length - 1));
  return coming
    .filter(({ node }) => isGuarded('maintenance', { config, node }) && mayWrite({ ...snapshot, node }))
    .filter(({ event, node }) => !hasBegunToDrain(node) && !fitsCalendar(event.start, planning))
    .filter(({ event, node }) => !mayBeUnpaired(event, node))
    .sort((a, b) => (a.event.latestStart ?? 0) - (b.event.latestStart ?? 0) || (a.event.id < b.event.id ? -1 : 1))
    .map(({ event, node }) => {
      starts.delete(event);
      // Two control-plane nodes that reboot together can cost etcd its quorum.
      const places = node.isControlPlane ? 1 : ration;
      const to = newStartOf(event, planning, { others: [...starts.values()], places });
      starts.set(event, typeof to === 'number' ? to : event.start);
      return { event, node, to };
    });
}

/** `rescheduleMaintenance`. The record follows when EC2 lists the new time, which can take a minute or two. */
export async function reschedule(
  { aws, signal }: Ports,
  observer: Observer,
  scheduled: readonly Scheduled[],
): Promise<Required<Pick<Report, 'changes' | 'findings' | 'problems'>>> {
  const snapshot = observer.snapshot();
  const current = scheduled.map(({ event, node }) => ({ event, node: observer.nodes.get(node.uid) ?? node }));
  const moves = snapshot.config.rescheduleMaintenance ? planMoves(current, snapshot) : [];
  const [changes, problems]: [string[], string[]] = [[], []];
  // The other obstacles need no look at the other events, so each node's own decision reports them.
  const unmoved: [Node, Reason][] = moves.flatMap(({ event: { start }, node, to }) =>
    to === 'crowded' ? [[node, { kind: 'not-rescheduled', start, why: to }]] : [],
  );
  const possible = moves.flatMap(({ to, ...move }) => (typeof to === 'number' ? { ...move, to } : []));
  // Each sweep begins at another place, so that events which EC2 refuses to move hold up no others.
  const first = (Math.floor(snapshot.now / MINUTE) * MOST_MOVES) % Math.max(1, possible.length);
  for (const { event, node, to } of [...possible.slice(first), ...possible.slice(0, first)].slice(0, MOST_MOVES)) {
    try {
      await (await aws.scheduledEvents()).move(event, to, signal);
      changes.push(`moved the maintenance of node/${node.name} from ${isoTime(event.start)} to ${isoTime(to)}`);
    } catch (error) {
      if (isDenied(error) || isTransient(error)) problems.push(messageOf(error));
      else
        unmoved.push([
          node,
          { kind: 'not-rescheduled', start: event.start, why: 'refused', message: messageOf(error) },
        ]);
    }
  }
  const findings = unmoved.flatMap(([node, reason]) =>
    explainAll([about({ ...snapshot, node }, reason)], snapshot, node.name),
  );
  return { changes, findings, problems };
}
