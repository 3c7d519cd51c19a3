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
    // Two runners may overshoot for a moment, and the later one must then take its pod back. An injected fault can delay that.
    const isOver = (time: number): boolean =>
      evidence.history.at('pods', time).some((it) => it.metadata.uid === pod.metadata.uid && isDetached(it)) &&
      othersOf(evidence, pod, time).filter(isDetached).length >= allowed;
    const isAsked =
      evidence.settings.surge || evidence.causesAround(pod.spec?.nodeName, receivedAt).some(({ surge }) => surge);
    const reasons = [
      !isAsked && 'nobody had turned surges on',
      pod.metadata.annotations?.['drainward/surge'] === 'false' && 'it has opted out',
      volumesOf(pod).some((volume) => !volume.includes('shared')) && 'only one node can mount its volume',
      (allowed === 0 ||
        (isOver(receivedAt + LAG_MS) && isOver(receivedAt + 2 * LAG_MS + (evidence.settings.lostTimeMs ?? 0)))) &&
        'its Deployment allows no more pods',
    ];
    return reasons.flatMap((reason) => (reason ? [`${keyOf(pod)} was surged, though ${reason}`] : []));
  });
}

/** Whether the drain had to keep the pod's Deployment up when it removed the pod. */
function owesSurge(evidence: Evidence, pod: Pod, time: number): boolean {
  const { settings } = evidence;
  const nodes = evidence.nodesOf(pod, time);
  const causes = evidence.causesAround(pod.spec?.nodeName, time);
  const since = Math.min(...nodes.map((node) => Date.parse(recordOf(node).cordon?.at ?? '')));
  const mustHappen = causes.some(({ kind }) => kind !== 'manual' && kind !== 'rebalance');
  const mayGiveUp =
    (mustHappen && time >= since + (settings.surgeTimeoutMs ?? 600_000)) ||
    deadlineLeavesNoTime(evidence, pod, time) ||
    evidence.instanceState(nodes[0], time) !== 'running' ||
    deploymentsOf(evidence, pod, time + LAG_MS).some((it) => maxSurgeOf(it) === 0 || it.spec?.replicas === 0);
  return !mayGiveUp && (settings.surge === true || causes.some(({ surge }) => surge));
}

export function replacementsComeFirst(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, receivedAt }) => {
    const isServing = evidence.around('pods', keyOf(pod), receivedAt).some(isReady);
    if (!isDetached(pod) || !isServing || !owesSurge(evidence, pod, receivedAt)) return [];
    const isScaled =
      new Set(
        evidence.history
          .changes('deployments')
          .filter(({ object }) => object.metadata.name === pod.metadata.labels?.app)
          .map(({ object }) => object.spec?.replicas),
      ).size > 1;
    // After a change of `replicas`, a pod on the same node may be all that the Deployment wants.
    const replaces = (other: Pod): boolean =>
      isReady(other) &&
      (other.spec?.nodeName !== pod.spec?.nodeName || (isScaled && !other.metadata.deletionTimestamp));
    const isReplaced = [receivedAt, receivedAt + LAG_MS].some((time) => othersOf(evidence, pod, time).some(replaces));
    return isReplaced ? [] : [`the surged pod ${keyOf(pod)} was removed before its replacement was Ready`];
  });
}

function maySurge(evidence: Evidence, pod: Pod, time: number): boolean {
  const deployments = deploymentsOf(evidence, pod, time);
  return (
    deployments.length > 0 &&
    !deployments.some(({ spec }) => spec?.paused) &&
    pod.metadata.annotations?.['drainward/surge'] !== 'false' &&
    volumesOf(pod).every((volume) => volume.includes('shared')) &&
    !pod.spec?.tolerations?.some(({ key }) => !key)
  );
}

/** Goes by the order of the pods' versions, which is exact, because two evictions can be a millisecond apart. */
export function aReadyPodIsLeft(evidence: Evidence): string[] {
  const serving = new Map<string, Set<string>>();
  /** By Deployment, the pod that a drain took last, unless another has become Ready since. */
  const taken = new Map<string, string>();
  return evidence.history.changes('pods').flatMap(({ type, object: pod }) => {
    const { uid, namespace, labels, deletionTimestamp } = pod.metadata;
    const app = `${namespace}/${labels?.app}`;
    const ready = serving.get(app) ?? new Set();
    serving.set(app, ready);
    if (type !== 'DELETED' && !deletionTimestamp && isReady(pod)) {
      if (!ready.has(uid)) taken.delete(app);
      ready.add(uid);
      return [];
    }
    const removal = ready.delete(uid) && evidence.removals.find((each) => each.pod.metadata.uid === uid);
    if (!removal || !owesSurge(evidence, pod, removal.receivedAt) || !maySurge(evidence, pod, removal.receivedAt))
      return [];
    const other = taken.get(app);
    taken.set(app, keyOf(pod));
    return other && ready.size === 0 ? [`${other} and ${keyOf(pod)} were both removed, which left no Ready pod`] : [];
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
