import { keyOf, type Node } from '../api/objects.js';
import type { AuditEntry } from '../records/audit.js';
import { type Evidence, LAG_MS, recordOf, type StoredCause } from './evidence.js';
import { hasTimeToWait } from './restraint-rules.js';
import { deadlineLeavesNoTime, isForced } from './timing-rules.js';

interface Annotated {
  metadata?: { annotations?: Record<string, string | null> };
}

function isFrozen({ audit }: Evidence, time: number): boolean {
  const stored = audit
    .filter(({ resource, code, receivedAt }) => resource === 'configmaps' && code < 300 && receivedAt <= time)
    .map(({ body }) => (body as Annotated | undefined)?.metadata?.annotations?.['drainward/freezes'])
    .findLast((text) => text !== undefined);
  const freezes: { from: string; until: string }[] = stored?.startsWith('[') ? JSON.parse(stored) : [];
  return freezes.some(({ from, until }) => Date.parse(from) <= time && time < Date.parse(until));
}

function isInWindow({ settings: { openBetween } }: Evidence, time: number): boolean {
  return openBetween?.some(([from, until]) => from <= time && time < until) ?? true;
}

/** A write that was decided just before the calendar closed is no breach. */
function isClosed(evidence: Evidence, time: number, { heedsWindows }: { heedsWindows: boolean }): boolean {
  return [time - LAG_MS - (evidence.settings.lostTimeMs ?? 0), time].every(
    (each) => isFrozen(evidence, each) || (heedsWindows && !isInWindow(evidence, each)),
  );
}

/** Each cordon that the product has set, with the causes that were open in the same write. */
export function cordonsIn(evidence: Evidence): { entry: AuditEntry; before?: Node; causes: StoredCause[] }[] {
  return evidence.writes
    .filter(({ resource, body }) => resource === 'nodes' && JSON.stringify(body ?? {}).includes('"unschedulable":true'))
    .map((entry) => ({
      entry,
      before: evidence.before('nodes', entry),
      causes:
        recordOf({ metadata: {}, ...(entry.body as object) }).causes?.filter(({ state }) => state === 'open') ?? [],
    }));
}

interface Turns {
  startedAt: string;
  left: { name: string; phase?: string }[];
  terms?: { now?: boolean; cause?: { kind: string } };
}

export function calendarHolds(evidence: Evidence): string[] {
  const drains = cordonsIn(evidence).flatMap(({ entry: { name, receivedAt }, before, causes }) => {
    const isHeld = (cause: StoredCause): boolean =>
      hasTimeToWait(evidence, cause, receivedAt) &&
      isClosed(evidence, receivedAt, { heedsWindows: cause.kind !== 'unhealthy' });
    const hasBegun = before?.metadata.annotations?.['drainward/roll'] !== undefined;
    return causes.length > 0 && causes.every(isHeld) && !hasBegun
      ? `${name} was taken while the calendar was closed`
      : [];
  });
  const seen = new Set<string>();
  const turns = evidence.writes.flatMap(({ resource, body, receivedAt }) =>
    Object.entries(
      (resource === 'configmaps' && (body as { data?: Record<string, string | null> })?.data) || {},
    ).flatMap(([key, text]) => {
      const roll: Turns | undefined = text?.includes('"left"') ? JSON.parse(text) : undefined;
      const { now, cause } = roll?.terms ?? {};
      // The roll for a cause has begun once it is stored.
      const begun = roll?.left.filter(({ phase }) => phase ?? cause) ?? [];
      const fresh = begun.filter(({ name }) => seen.size < seen.add(`${key} ${name}`).size);
      const isHeld = (cause || !now) && isClosed(evidence, receivedAt, { heedsWindows: cause?.kind !== 'unhealthy' });
      return isHeld ? fresh.map(({ name }) => `the turn of ${name} began while the calendar was closed`) : [];
    }),
  );
  return [...drains, ...turns];
}

export function eventsMoveIntoTheCalendar(evidence: Evidence): string[] {
  return evidence.aws.calls
    .filter(({ action, outcome }) => action === 'ModifyInstanceEventStartTime' && outcome === 'ok')
    .flatMap(({ input: { InstanceId, NotBefore } }) => {
      const start = Date.parse(String(NotBefore));
      if (!evidence.settings.rescheduleMaintenance) return `the event of ${InstanceId} was moved without the key`;
      return isInWindow(evidence, start) && !isFrozen(evidence, start)
        ? []
        : `the event of ${InstanceId} was moved to a time when the calendar is closed`;
    });
}

export function jobsAreLeftToFinish(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, receivedAt }) => {
    if (pod.metadata.ownerReferences?.[0]?.kind !== 'Job' || deadlineLeavesNoTime(evidence, pod, receivedAt)) return [];
    const waitOf = ({ kind = '', waitForJobs = 0 }: StoredCause): number =>
      ['hook', 'spot', 'maintenance', 'rebalance', 'unhealthy'].includes(kind) && !isForced(evidence, pod, receivedAt)
        ? (evidence.settings.waitForJobsMs ?? 0)
        : waitForJobs;
    const isEarly = (node: Node): boolean => {
      const { cordon, causes = [] } = recordOf(node);
      const open = causes.filter(({ state }) => state === 'open');
      const isDown = open.some(({ kind }) => kind === 'dead-instance');
      return !isDown && receivedAt + 100 < Date.parse(cordon?.at ?? '') + Math.max(0, ...open.map(waitOf));
    };
    const versions = evidence.nodesOf(pod, receivedAt).filter((node) => recordOf(node).cordon);
    return versions.length > 0 && versions.every(isEarly) ? `${keyOf(pod)} was removed before its time was up` : [];
  });
}
