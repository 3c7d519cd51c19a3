import { instanceIdOf, isDaemonSetPod, isFinished, isMirrorPod, keyOf, type Node, type Pod } from '../api/objects.js';
import type { Call } from '../aws/index.js';
import { volumesOf } from '../simulators/volume-names.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';

const PAUSED = 'drainward/paused';
/** Maintenance this close to its start is no longer voluntary. */
const URGENT_MS = 5 * 60_000;

export function drainsAreRationed({ history, settings }: Evidence): string[] {
  const ration = String(settings.maxVoluntaryDrains ?? '10%');
  const nodes = new Map<string, Node>();
  for (const { key, type, object, at } of history.changes('nodes')) {
    if (type === 'DELETED') nodes.delete(key);
    else nodes.set(key, object);
    const isVoluntary = ({ kind, deadline = '' }: { kind?: string; deadline?: string }): boolean =>
      kind === 'rebalance' || (kind === 'maintenance' && Date.parse(deadline) - at > URGENT_MS);
    const held = [...nodes.values()].filter(
      (node) => node.spec?.unschedulable && recordOf(node).cordon && recordOf(node).causes?.every(isVoluntary),
    );
    const allowed = ration.endsWith('%') ? Math.ceil((Number.parseInt(ration, 10) * nodes.size) / 100) : Number(ration);
    if (held.length > allowed) return [`${held.length} voluntary drains ran at once, and ${allowed} may`];
  }
  return [];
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
  const node = nodes.find((each) => instanceIdOf(each) === instance?.id);
  if (
    !node ||
    instance?.state !== 'running' ||
    settings.mode === 'report' ||
    (nodes.length === 1 && !settings.isHosted)
  )
    return [];
  const records = evidence.around('nodes', node.metadata.name, time).map(recordOf);
  const deadlines = records.flatMap(({ causes = [] }) => causes.map(({ deadline = '' }) => Date.parse(deadline)));
  const firstBeat = evidence.aws.calls.find(
    ({ action, targets }) => action.startsWith('Record') && targets[0]?.id === instance.id,
  );
  const unrecorded = (firstBeat?.time ?? time) + (settings.maxDrainTimeMs ?? 3_600_000) - 3000;
  if ([...deadlines, unrecorded].some((deadline) => deadline <= time + 5)) return [];

  const endedBy = (resource: 'pods' | 'volumeattachments', { metadata }: { metadata: Pod['metadata'] }): boolean =>
    evidence.audit.some(
      ({ user, name, verb, receivedAt, ...entry }) =>
        entry.resource === resource &&
        name === metadata.name &&
        receivedAt <= time + 1 &&
        (user === 'kubelet'
          ? verb === 'delete'
          : user === 'attacher' && metadata.deletionTimestamp !== undefined && !entry.subresource),
    );
  const here = history
    .at('pods', time)
    .filter((pod) => pod.spec?.nodeName === node.metadata.name && !endedBy('pods', pod));
  const mustLeave = here.filter((pod) => !mayStay(pod, records, time - (settings.overdueAfterMs ?? 60_000)));
  const kept = here.flatMap(volumesOf);
  const attached = history
    .at('volumeattachments', time)
    .filter(
      (it) =>
        it.spec.nodeName === node.metadata.name &&
        !kept.includes(it.spec.source.persistentVolumeName ?? '') &&
        !endedBy('volumeattachments', it),
    );
  const cordonedAt =
    history.changes('nodes', node.metadata.name).find(({ object }) => object.spec?.unschedulable)?.at ?? time;
  const hasWaited = time + LAG_MS >= cordonedAt + (settings.volumeDetachTimeoutMs ?? 300_000);
  return [...mustLeave, ...(hasWaited ? [] : attached)].map(
    (it) => `the hook of ${instance.id} was completed with time left, before ${keyOf(it)} had gone`,
  );
}

function mayStay(pod: Pod, records: ReturnType<typeof recordOf>[], wedgedBefore: number): boolean {
  const { labels = {}, annotations = {}, deletionTimestamp, ownerReferences = [], uid } = pod.metadata;
  const isSkipped = 'drainward/skip' in { ...labels, ...annotations } || labels['cluster.x-k8s.io/drain'] === 'skip';
  const hasReturned = records.some(
    ({ cordon }) => cordon?.chased?.[ownerReferences[0]?.uid ?? '']?.includes(uid) === false,
  );
  return (
    isDaemonSetPod(pod) ||
    isMirrorPod(pod) ||
    isFinished(pod) ||
    isSkipped ||
    hasReturned ||
    Date.parse(deletionTimestamp ?? '') <= wedgedBefore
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
    ...evidence.removals.map(({ pod, receivedAt }) => ({ node: pod.spec?.nodeName, receivedAt })),
    ...evidence.writes
      .filter(
        ({ resource, body }) =>
          resource === 'nodes' && /"unschedulable":true|out-of-service/.test(JSON.stringify(body)),
      )
      .map(({ name, receivedAt }) => ({ node: name, receivedAt })),
  ];
  return work
    .filter(({ node, receivedAt }) => isPaused('', receivedAt) || isPaused(node, receivedAt))
    .map(({ node }) => `node ${node} was worked on under the brake`);
}

export function reportModeWritesNothing({ settings, writes, aws }: Evidence): string[] {
  if (settings.mode !== 'report') return [];
  const calls = aws.calls.filter(({ action }) => action === 'TerminateInstances').map(({ action }) => action);
  return [...writes.map(({ verb, uri }) => `${verb} ${uri}`), ...calls].map((what) => `report mode did ${what}`);
}
