import { hasCondition, instanceIdOf, keyOf, type Node } from '../api/objects.js';
import type { Call } from '../aws/index.js';
import type { Settings, StoredCause } from './evidence.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';
import { stops, unaskedFencesAt } from './fence-rules.js';
import { hookChangeOf, isMachineWrite, leverOf } from './machine-rules.js';
import { graceMs, leftOn } from './pod-classes.js';
import { hasJustLostNode } from './pod-rules.js';
import { reboots } from './roll-rules.js';
import { isOutOfScope } from './scope-rules.js';
import { detachments, surgeChangeOf } from './surge-rules.js';

const PAUSED = 'drainward/paused';
/** Maintenance this close to its start is no longer voluntary. */
const URGENT_MS = 5 * 60_000;

function placesAmong(nodeCount: number, { maxVoluntaryDrains = '10%' }: Settings): number {
  const ration = String(maxVoluntaryDrains);
  return ration.endsWith('%') ? Math.ceil((Number.parseInt(ration, 10) * nodeCount) / 100) : Number(ration);
}

const longestGraces = new WeakMap<Evidence, number>();

/** Whether the cause is voluntary at that time, beyond doubt. */
export function hasTimeToWait(evidence: Evidence, cause: StoredCause, at: number): boolean {
  if (cause.kind !== 'maintenance') return cause.kind === 'rebalance' || cause.kind === 'unhealthy';
  const longestGrace =
    longestGraces.get(evidence) ??
    Math.max(0, ...evidence.history.changes('pods').map(({ object }) => graceMs(object)));
  longestGraces.set(evidence, longestGrace);
  return at < evidence.halfwayOf(cause) || Date.parse(cause.deadline ?? '') - at > URGENT_MS + longestGrace;
}

export function drainsAreRationed(evidence: Evidence): string[] {
  const { history, settings } = evidence;
  const nodes = new Map<string, Node>();
  for (const { key, type, object, at } of history.changes('nodes')) {
    if (type === 'DELETED') nodes.delete(key);
    else nodes.set(key, object);
    const isVoluntary = (cause: StoredCause): boolean => hasTimeToWait(evidence, cause, at);
    // A cordon with no cause left is about to be lifted.
    const held = [...nodes.values()].filter((node) => {
      const { cordon, causes = [] } = recordOf(node);
      return node.spec?.unschedulable && cordon && causes.length > 0 && causes.every(isVoluntary);
    });
    const allowed = placesAmong(nodes.size, settings);
    if (held.length > allowed) return [`${held.length} voluntary drains ran at once, and ${allowed} may`];
  }
  return [];
}

export function noMassAction(evidence: Evidence): string[] {
  const fences = stops(evidence).flatMap(({ time }) => {
    const [count, allowed] = [
      unaskedFencesAt(evidence, time),
      placesAmong(evidence.history.at('nodes', time).length, evidence.settings),
    ];
    return count > allowed ? [`${count} nodes were fenced at once, and ${allowed} may be`] : [];
  });
  return [...fences, ...tooManySkips(evidence)];
}

function tooManySkips(evidence: Evidence): string[] {
  const skips = evidence.writes.filter(leverOf);
  return skips.flatMap(({ receivedAt }) => {
    const time = receivedAt + LAG_MS / 3;
    const nodes = evidence.history.at('nodes', time);
    const skipping = evidence.history.at('machines', time).filter((machine) => {
      const node = evidence.liveNodeOf(instanceIdOf(machine), time);
      const isSkipped =
        !recordOf(machine).undone &&
        skips.some((skip) => skip.name === machine.metadata.name && skip.receivedAt <= time);
      const isSilent =
        node && hasCondition(node, 'Ready', 'Unknown') && evidence.instanceState(node, time) === 'running';
      return isSkipped && isSilent && !recordOf(machine).requestedAt;
    });
    const allowed = placesAmong(nodes.length, evidence.settings);
    return skipping.length > allowed
      ? [`${skipping.length} silent nodes had their drain skipped at once, and ${allowed} may`]
      : [];
  });
}

export function oneAttemptEach({ aws }: Evidence): string[] {
  return aws.calls
    .filter(({ action, attempt }) => attempt > 1 && !/^(Describe|Get|Invoke)/.test(action))
    .map(({ action }) => `the SDK repeated ${action} by itself`);
}

export function endedCausesEvictNothing(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, receivedAt }) => {
    const node = pod.spec?.nodeName ?? '';
    const hasHadRecord = evidence.history
      .changes('nodes', node)
      .some(({ object, at }) => at <= receivedAt && recordOf(object).causes?.length);
    const endsAt = ({ kind, deadline = '', until }: StoredCause): number => {
      if (kind === 'spot') return Date.parse(deadline) + 600_000;
      return kind === 'maintenance' && until ? Date.parse(until) : Number.POSITIVE_INFINITY;
    };
    // A request that was on its way when the cause ended is no breach.
    const causes = [receivedAt - LAG_MS, receivedAt].flatMap((time) => evidence.causesAround(node, time));
    const hasCause = causes.some((cause) => cause.state === 'open' && receivedAt < endsAt(cause) + LAG_MS);
    const isExcused = evidence.settings.unrecordedDeadlines?.[node] || hasJustLostNode(evidence, pod, receivedAt);
    return hasHadRecord && !hasCause && !isExcused
      ? [`${keyOf(pod)} was removed for a cause that was over or undone`]
      : [];
  });
}

export function hooksEndInTime(evidence: Evidence): string[] {
  const completions = evidence.aws.calls.filter(
    ({ action, outcome }) => action === 'CompleteLifecycleAction' && outcome === 'ok',
  );
  const expired = evidence.aws.expiredHooks.filter(({ hook }) => hook === (evidence.settings.hookName ?? 'drainward'));
  return [
    ...expired.map(({ instanceId }) => `the hook of ${instanceId} was left to expire`),
    ...completions.flatMap((call) => workLeft(evidence, call)),
  ];
}

function workLeft(evidence: Evidence, { targets: [instance], time }: Call): string[] {
  const { history, settings } = evidence;
  const nodes = history.at('nodes', time);
  const twins = nodes.filter((each) => instanceIdOf(each) === instance?.id);
  // A Node that has only just been deleted may register again, and its pods run on.
  const justDeleted = history.at('nodes', time - 30_000).concat(
    history
      .changes('nodes')
      .filter(({ at }) => at > time - 30_000 && at <= time)
      .map(({ object }) => object),
  );
  const node =
    evidence.liveNodeOf(instance?.id, time) ?? justDeleted.findLast((each) => instanceIdOf(each) === instance?.id);
  if (
    !node ||
    instance?.state !== 'running' ||
    settings.mode === 'report' ||
    isOutOfScope(evidence, node, 'hook') ||
    (nodes.length === 1 && twins.length === 1 && !settings.isHosted)
  )
    return [];
  const deadlines = evidence.causesAround(node.metadata.name, time).map(({ deadline = '' }) => Date.parse(deadline));
  const firstBeat = evidence.aws.calls.find(
    ({ action, targets }) => action.startsWith('Record') && targets[0]?.id === instance.id,
  );
  const unrecorded = (firstBeat?.time ?? time) + (settings.maxDrainTimeMs ?? 3_600_000) - 3000;
  if ([...deadlines, unrecorded].some((deadline) => deadline <= time + 5)) return [];

  return leftOn(evidence, node.metadata.name, time).map(
    (key) => `the hook of ${instance.id} was completed with time left, before ${key} had gone`,
  );
}

export function brakeHolds(evidence: Evidence): string[] {
  const switches = evidence.audit.flatMap(({ resource, name, body, code, receivedAt, completedAt }) => {
    const value = (body as { metadata?: { annotations?: Record<string, unknown> } } | undefined)?.metadata
      ?.annotations?.[PAUSED];
    return value === undefined || code >= 300
      ? []
      : [{ scope: resource === 'nodes' ? name : '', isOn: value !== null, receivedAt, completedAt }];
  });
  const isPaused = (scope: string | undefined, time: number): boolean => {
    const last = switches.findLast((each) => each.scope === scope && each.receivedAt <= time);
    return last?.isOn === true && last.completedAt + LAG_MS < time;
  };
  const work = [
    ...[...evidence.removals, ...detachments(evidence)].map(({ pod, receivedAt }) => ({
      node: pod.spec?.nodeName,
      receivedAt,
    })),
    ...[...stops(evidence), ...reboots(evidence)].map(({ targets, time }) => ({
      node: evidence.history.at('nodes', time).find((node) => instanceIdOf(node) === targets[0]?.id)?.metadata.name,
      receivedAt: time,
    })),
    ...evidence.writes
      .filter(
        ({ resource, body }) =>
          resource === 'nodes' &&
          /"unschedulable":true|out-of-service|volumesInUse|"reason":"Drainward"/.test(JSON.stringify(body)),
      )
      .map(({ name, receivedAt }) => ({ node: name, receivedAt })),
    ...evidence.writes
      .filter((entry) => leverOf(entry) || hookChangeOf(entry) === 'adds')
      .map((entry) => ({
        node: evidence.before('machines', entry)?.status?.nodeRef?.name ?? entry.name,
        receivedAt: entry.receivedAt,
      })),
  ];
  const scans = evidence.writes.filter(({ body }) => JSON.stringify(body ?? {}).includes('drainward/pod-scan'));
  return [
    ...work
      .filter(({ node, receivedAt }) => isPaused('', receivedAt) || isPaused(node, receivedAt))
      .map(({ node }) => `node ${node} was worked on under the brake`),
    ...scans
      .filter(({ receivedAt }) => isPaused('', receivedAt))
      .map(() => 'a sweep stored its position under the brake'),
  ];
}

export function reportModeWritesNothing({ settings, writes, aws }: Evidence): string[] {
  if (settings.mode !== 'report') return [];
  const calls = aws.calls
    .filter(({ action }) => /^((Terminate|Stop|Reboot)Instances|ModifyInstanceEventStartTime)$/.test(action))
    .map(({ action }) => action);
  const held = writes.filter(
    (entry) => (hookChangeOf(entry) !== 'removes' || !isMachineWrite(entry)) && surgeChangeOf(entry) !== 'puts back',
  );
  return [...held.map(({ verb, uri }) => `${verb} ${uri}`), ...calls].map((what) => `report mode did ${what}`);
}
