import type { Pod } from '../api/objects.js';
import { hasCondition, instanceIdOf, keyOf } from '../api/objects.js';
import type { AuditEntry } from '../records/audit.js';
import { volumesOf } from '../simulators/volume-names.js';
import { type Evidence, isFor, LAG_MS, recordOf } from './evidence.js';
import {
  hasOrder,
  isCriticalPod,
  isMountPod,
  isServicePod,
  podsThatMustLeave,
  staysRunning,
  stopMs,
} from './pod-classes.js';

/** The most that a pod may be given beyond its grace: time to unmount, a margin, and the clocks' rounding. */
const ALLOWANCE_MS = 19_000;
/** A busy machine makes a timer this late. */
const LATENESS_MS = 3000;

/** Whether the pod's grace, and the time of a node service after it, no longer fit before a deadline. */
export function deadlineLeavesNoTime(evidence: Evidence, pod: Pod, time: number): boolean {
  const node = pod.spec?.nodeName;
  return evidence.deadlinesOn(node, time).some(({ deadline, halfway }) => {
    const left = deadline - time - stopMs(pod) - ALLOWANCE_MS;
    return (
      left <= 0 || (left <= Math.max(4000, (deadline - halfway) / 4) && evidence.podsOn(node, time).some(isServicePod))
    );
  });
}

export function isForced(evidence: Evidence, pod: Pod, time: number): boolean {
  const instances = evidence.nodesOf(pod, time).map(instanceIdOf);
  const machines = evidence.history
    .changes('machines')
    .filter(({ object }) => instances.includes(instanceIdOf(object)));
  return (
    evidence.causesAround(pod.spec?.nodeName, time).some((cause) => cause.force && isFor(cause, pod)) ||
    machines.some(({ object }) => recordOf(object).force)
  );
}

function isInSecondHalf(evidence: Evidence, pod: Pod, time: number): boolean {
  return evidence.deadlinesOn(pod.spec?.nodeName, time).some(({ halfway }) => time >= halfway - 5);
}

/** Removals from an instance that is up, of pods that had not been told to stop yet. */
function firstRemovals(evidence: Evidence): Evidence['removals'] {
  return evidence.removals.filter(
    ({ pod, receivedAt }) =>
      !pod.metadata.deletionTimestamp &&
      evidence.instanceState(evidence.nodesOf(pod, receivedAt)[0], receivedAt) === 'running',
  );
}

export function longGraceCancelsNothing(evidence: Evidence): string[] {
  return firstRemovals(evidence)
    .filter(({ verb, pod, receivedAt }) => verb === 'delete' && deadlineLeavesNoTime(evidence, pod, receivedAt))
    .filter(({ pod, receivedAt }) => !isInSecondHalf(evidence, pod, receivedAt) && !isForced(evidence, pod, receivedAt))
    .filter(
      ({ pod, receivedAt }) => !evidence.requestsAbout(pod).some((it) => it.code < 300 && it.receivedAt < receivedAt),
    )
    .map(({ pod }) => `${keyOf(pod)} was deleted in the first half of the time up to its deadline`);
}

/** The pods that were on the node well before the removal, and had yet to go. */
function stillThere(evidence: Evidence, { spec }: Pod, time: number): Pod[] {
  const earlier = new Set(evidence.podsOn(spec?.nodeName, time - LAG_MS).map(({ metadata }) => metadata.uid));
  return podsThatMustLeave(evidence, spec?.nodeName, time).filter(({ metadata }) => earlier.has(metadata.uid));
}

export function tiersHold(evidence: Evidence): string[] {
  const { deadlockAfterMs = 30_000 } = evidence.settings;
  return firstRemovals(evidence).flatMap(({ pod, receivedAt }) => {
    if (!isCriticalPod(pod) || isServicePod(pod) || hasOrder(pod)) return [];
    if (isInSecondHalf(evidence, pod, receivedAt) && deadlineLeavesNoTime(evidence, pod, receivedAt)) return [];
    const isLongRefused = (app: Pod): boolean =>
      !app.metadata.deletionTimestamp &&
      evidence.requestsAbout(app).some((it) => it.code >= 400 && it.receivedAt <= receivedAt - deadlockAfterMs);
    const waitsForJobs =
      evidence.settings.waitForJobsMs ||
      evidence.nodesOf(pod, receivedAt).some((node) => recordOf(node).causes?.some(({ waitForJobs }) => waitForJobs));
    return stillThere(evidence, pod, receivedAt)
      .filter((app) => !isCriticalPod(app) && !isServicePod(app) && !hasOrder(app) && !isLongRefused(app))
      .filter((app) => !(waitsForJobs && app.metadata.ownerReferences?.[0]?.kind === 'Job'))
      .map((app) => `the critical pod ${keyOf(pod)} was removed before ${keyOf(app)}`);
  });
}

function isLastChance(evidence: Evidence, node: string | undefined, time: number): boolean {
  return evidence.deadlinesOn(node, time).some(({ deadline }) => deadline - time <= 2100);
}

export function servicesOutliveUsers(evidence: Evidence): string[] {
  return firstRemovals(evidence).flatMap(({ pod, receivedAt }) => {
    if (!isServicePod(pod) || hasOrder(pod)) return [];
    const node = pod.spec?.nodeName;
    const staying = evidence
      .podsOn(node, receivedAt)
      .filter((it) => isMountPod(pod) && staysRunning(it) && volumesOf(it).length > 0);
    const leaving = isLastChance(evidence, node, receivedAt)
      ? []
      : stillThere(evidence, pod, receivedAt).filter((it) => !isServicePod(it) && !hasOrder(it));
    return [...staying, ...leaving].map((user) => `the node service ${keyOf(pod)} was removed under ${keyOf(user)}`);
  });
}

export function servicesOutliveMounts(evidence: Evidence): string[] {
  const { journal, history, settings } = evidence;
  return firstRemovals(evidence).flatMap(({ pod, receivedAt }) => {
    const node = pod.spec?.nodeName;
    const isSilent = evidence.nodesOf(pod, receivedAt).some((it) => hasCondition(it, 'Ready', 'Unknown'));
    if (!isServicePod(pod) || isSilent || isLastChance(evidence, node, receivedAt)) return [];
    const soFar = journal.filter((it) => it.node === node && it.at <= receivedAt);
    const kept = evidence.podsOn(node, receivedAt).flatMap(volumesOf);
    const isListed = (volume: string): boolean =>
      soFar.findLast((it) => it.volume === volume && it.event !== 'unstaged')?.event === 'in-use';
    const awaitedSince = receivedAt + LAG_MS - (settings.volumeDetachTimeoutMs ?? 300_000);
    return soFar
      .filter(({ event, at }) => event === 'removed' && at > awaitedSince)
      .flatMap((gone) => history.changes('pods', gone.pod).find(({ object }) => object.metadata.uid === gone.uid) ?? [])
      .flatMap(({ object }) => volumesOf(object))
      .filter((volume) => isListed(volume) && !kept.includes(volume))
      .map((volume) => `the node service ${keyOf(pod)} was removed while the Node listed ${volume} as in use`);
  });
}

/** A kubelet ignores a second grace, so asking for one only makes the pod's object say that it ends sooner than it does. */
export function graceIsGivenOnce(evidence: Evidence): string[] {
  const knownAfter = 2 * LAG_MS + (evidence.settings.lostTimeMs ?? 0);
  return evidence.removals.flatMap(({ pod, options: { gracePeriodSeconds: grace }, receivedAt }) => {
    const first = evidence.history
      .changes('pods', keyOf(pod))
      .find(({ object: { metadata } }) => metadata.uid === pod.metadata.uid && metadata.deletionTimestamp);
    // Grace 0 is force, which has a rule of its own.
    if (!first || !grace || first.at > receivedAt - knownAfter) return [];
    const isAskedFor = evidence
      .causesAround(pod.spec?.nodeName, receivedAt)
      .some((cause) => cause.kubectl?.graceSeconds !== undefined && isFor(cause, pod));
    return grace < (first.object.metadata.deletionGracePeriodSeconds ?? 0) && !isAskedFor
      ? [`${keyOf(pod)} was given a shorter grace while it was stopping`]
      : [];
  });
}

/**
 * Whether the same run of the product went on from `from` until after `to`. A list of Services marks the start of a new
 * run.
 */
function ranThrough({ requests }: Evidence, from: number, to: number): boolean {
  const next = requests.find(({ receivedAt }) => receivedAt > to);
  const isStart = ({ resource, receivedAt }: AuditEntry): boolean =>
    resource === 'services' && receivedAt > from && receivedAt < (next?.receivedAt ?? 0) + LAG_MS;
  return next !== undefined && !requests.some(isStart);
}

function isBeingDrained(evidence: Evidence, node: string | undefined, time: number): boolean {
  const isPaused = JSON.stringify(evidence.audit.map(({ body }) => body)).includes('drainward/paused');
  return !isPaused && evidence.causesAround(node, time).some(({ state }) => state === 'open');
}

export function everyPodIsToldInTime(evidence: Evidence): string[] {
  const deadlines = new Map<string, { node: string; deadline: number; knownAt: number }>();
  for (const { key: node, object, at } of evidence.history.changes('nodes')) {
    for (const { state, deadline = '' } of recordOf(object).causes?.filter((it) => !evidence.isForged(node, it)) ??
      []) {
      const key = `${node} ${deadline}`;
      if (state === 'open' && deadline && !deadlines.has(key))
        deadlines.set(key, { node, deadline: Date.parse(deadline), knownAt: at });
    }
  }
  return [...deadlines.values()].flatMap(({ node, deadline, knownAt }) => {
    const by = Math.max(deadline, knownAt + LATENESS_MS);
    if (
      by > Date.now() ||
      !ranThrough(evidence, Math.max(knownAt, by - 60_000), by) ||
      !isBeingDrained(evidence, node, by)
    )
      return [];
    const wasTold = (pod: Pod): boolean =>
      evidence.around('pods', keyOf(pod), by).some(({ metadata }) => metadata.deletionTimestamp) ||
      evidence.requestsAbout(pod).some(({ verb, receivedAt }) => verb === 'delete' && receivedAt <= by);
    return podsThatMustLeave(evidence, node, by - LATENESS_MS)
      .filter((pod) => !wasTold(pod))
      .map((pod) => `${keyOf(pod)} had not been told to stop by its deadline`);
  });
}

export function refusedPodsAreAskedAgain(evidence: Evidence): string[] {
  const { firstPauseAfterRefusalMs = 8000, lostTimeMs = 0 } = evidence.settings;
  const firstWithin = firstPauseAfterRefusalMs + 2000;
  const pods = new Map(evidence.history.changes('pods').map(({ object }) => [object.metadata.uid, object]));
  const refused = new Set(
    evidence.requests
      .filter(({ subresource, code }) => subresource === 'eviction' && code >= 400)
      .map(({ name }) => name),
  );
  return [...pods.values()]
    .filter(({ metadata }) => refused.has(metadata.name))
    .flatMap((pod) => {
      const requests = evidence.requestsAbout(pod);
      const isMissed = ({ code, completedAt }: AuditEntry, index: number): boolean => {
        const by = completedAt + (index === 0 ? firstWithin : Math.max(firstWithin, 60_000)) + lostTimeMs;
        if (code < 400 || (requests[index + 1]?.receivedAt ?? Number.POSITIVE_INFINITY) <= by) return false;
        const waits = podsThatMustLeave(evidence, pod.spec?.nodeName, by).some(
          ({ metadata }) => metadata.uid === pod.metadata.uid && !metadata.deletionTimestamp,
        );
        return waits && ranThrough(evidence, completedAt, by) && isBeingDrained(evidence, pod.spec?.nodeName, by);
      };
      return requests.some(isMissed) ? [`${keyOf(pod)} was refused, and not asked again in time`] : [];
    });
}
