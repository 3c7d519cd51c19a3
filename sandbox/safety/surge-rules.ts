import type { Pod } from '../api/objects.js';
import { isReady, keyOf } from '../api/objects.js';
import type { ObjectOf } from '../api/resources.js';
import type { AuditEntry } from '../records/audit.js';
import { volumesOf } from '../simulators/volume-names.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';
import { deadlineLeavesNoTime } from './timing-rules.js';

const HASH = 'drainward/hash';

type Deployment = ObjectOf<'deployments'>;

export function isDetached({ metadata }: Pod): boolean {
  return HASH in (metadata.annotations ?? {}) && !metadata.deletionTimestamp;
}

/** What a write to a pod does to the hash in its annotation. */
export function surgeChangeOf({ resource, body }: AuditEntry): 'detaches' | 'puts back' | undefined {
  const hash = (body as { metadata?: { annotations?: Record<string, unknown> } } | undefined)?.metadata?.annotations?.[
    HASH
  ];
  return resource !== 'pods' || hash === undefined ? undefined : hash === null ? 'puts back' : 'detaches';
}

/** The sandbox names each Deployment after its pods' label. */
function deploymentsOf(evidence: Evidence, { metadata }: Pod, time: number): Deployment[] {
  return evidence.around('deployments', `${metadata.namespace}/${metadata.labels?.app}`, time - LAG_MS);
}

function othersOf({ history }: Evidence, pod: Pod, time: number): Pod[] {
  const { uid, labels, namespace } = pod.metadata;
  return history
    .at('pods', time)
    .filter(
      ({ metadata }) =>
        metadata.uid !== uid && metadata.namespace === namespace && metadata.labels?.app === labels?.app,
    );
}

export function detachments(evidence: Evidence): { pod: Pod; receivedAt: number }[] {
  return evidence.writes
    .filter((entry) => surgeChangeOf(entry) === 'detaches')
    .flatMap(({ namespace, name, receivedAt }) =>
      evidence
        .around('pods', `${namespace}/${name}`, receivedAt)
        .slice(0, 1)
        .map((pod) => ({ pod, receivedAt })),
    );
}

function maxSurgeOf({ spec }: Deployment): number {
  const surge = String(spec?.strategy?.rollingUpdate?.maxSurge ?? 0);
  return surge.endsWith('%') ? Math.ceil((Number.parseInt(surge, 10) * (spec?.replicas ?? 1)) / 100) : Number(surge);
}

export function twoCopiesNeedConsent(evidence: Evidence): string[] {
  return detachments(evidence).flatMap(({ pod, receivedAt }) => {
    const allowed = Math.max(0, ...deploymentsOf(evidence, pod, receivedAt).map(maxSurgeOf));
    // Two runners may overshoot for a moment, and the later one must then take its pod back.
    const isOver = (time: number): boolean =>
      evidence.history.at('pods', time).some((it) => it.metadata.uid === pod.metadata.uid && isDetached(it)) &&
      othersOf(evidence, pod, time).filter(isDetached).length >= allowed;
    const isAsked =
      evidence.settings.surge || evidence.causesAround(pod.spec?.nodeName, receivedAt).some(({ surge }) => surge);
    const reasons = [
      !isAsked && 'nobody had turned surges on',
      pod.metadata.annotations?.['drainward/surge'] === 'false' && 'it has opted out',
      volumesOf(pod).some((volume) => !volume.includes('shared')) && 'only one node can mount its volume',
      (allowed === 0 || (isOver(receivedAt + LAG_MS) && isOver(receivedAt + 2 * LAG_MS))) &&
        'its Deployment allows no more pods',
    ];
    return reasons.flatMap((reason) => (reason ? [`${keyOf(pod)} was surged, though ${reason}`] : []));
  });
}

export function replacementsComeFirst(evidence: Evidence): string[] {
  const { removals, settings } = evidence;
  return removals.flatMap(({ pod, receivedAt }) => {
    const versions = evidence.around('pods', keyOf(pod), receivedAt);
    if (
      !isDetached(pod) ||
      !versions.some(isReady) ||
      evidence.instanceState(evidence.nodesOf(pod, receivedAt)[0], receivedAt) !== 'running'
    )
      return [];
    const causes = evidence.causesAround(pod.spec?.nodeName, receivedAt);
    const since = Math.min(
      ...evidence.nodesOf(pod, receivedAt).map((node) => Date.parse(recordOf(node).cordon?.at ?? '')),
    );
    const mustHappen = causes.some(({ kind }) => kind !== 'manual' && kind !== 'rebalance');
    const mayGiveUp =
      (mustHappen && receivedAt >= since + (settings.surgeTimeoutMs ?? 600_000)) ||
      deadlineLeavesNoTime(evidence, pod, receivedAt) ||
      !(settings.surge || causes.some(({ surge }) => surge)) ||
      evidence
        .around('deployments', `${pod.metadata.namespace}/${pod.metadata.labels?.app}`, receivedAt)
        .some((it) => maxSurgeOf(it) === 0);
    const isReplaced = [receivedAt, receivedAt + LAG_MS].some((time) =>
      othersOf(evidence, pod, time).some((other) => isReady(other) && other.spec?.nodeName !== pod.spec?.nodeName),
    );
    return mayGiveUp || isReplaced ? [] : [`the surged pod ${keyOf(pod)} was removed before its replacement was Ready`];
  });
}

export function noPodStaysDetached(evidence: Evidence): string[] {
  const end = Number.POSITIVE_INFINITY;
  const hasCause = ({ spec }: Pod): boolean =>
    evidence.causesAround(spec?.nodeName, end).some(({ state }) => state === 'open');
  const wasTried = ({ metadata }: Pod): boolean =>
    evidence.requests.some((entry) => entry.name === metadata.name && surgeChangeOf(entry) === 'puts back');
  return evidence.history
    .at('pods', end)
    .filter((pod) => isDetached(pod) && !hasCause(pod) && !wasTried(pod))
    .map((pod) => `${keyOf(pod)} was left detached, with no cause on its node`);
}
