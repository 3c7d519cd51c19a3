import { formatDuration } from '../../config/duration.js';
import { hasExited, isNodeService, workloadOf } from '../../decide/facts/pods.js';
import { groupByWorkload, isServing } from '../../decide/facts/replicas.js';
import { groupBy } from '../../group.js';
import { isAfter } from '../../kubernetes/pure/versions.js';
import type { Cost } from '../../model/account.js';
import type { Pod } from '../../model/cluster.js';
import type { Job } from '../../model/workloads.js';
import { counted, shortened } from '../../printable.js';
import { SECOND } from '../../time.js';

const LONGEST_MESSAGE = 160;

/** A pod that drainward has had stopped. */
export interface Removal {
  /** As it was just before. */
  readonly pod: Pod;
  readonly at: number;
  readonly wasServing: boolean;
  readonly wasEvicted: boolean;
  /** A budget or a surge had seen another Ready pod. */
  readonly wasGuarded: boolean;
  /** The resource version at which the node's pods had been listed by then. */
  readonly listVersion: string;
}

/** By Service, the names of the pods that are or were its endpoints. Only Services that pods alone serve are here. */
export type Members = ReadonlyMap<string, ReadonlySet<string>>;

/** One namespace, as it is after some removals. The removed pods are left out. */
export interface Aftermath {
  readonly pods: readonly Pod[];
  readonly members: Members;
}

const exactTime = (time: number): string => new Date(time).toISOString();

function podsBehind(object: string, { pods, members }: Aftermath): Pod[] {
  const names = members.get(object);
  return pods.filter((pod) => (names ? names.has(pod.name) : workloadOf(pod) === object));
}

/** A pod's times are rounded down to the second. Within the removal's own second, other evidence must tell. */
function outlasted(pod: Pod, { at, wasGuarded, listVersion }: Removal): boolean {
  const stoppingSince = pod.deletion && pod.deletion.endsAt - pod.deletion.graceSeconds * SECOND;
  if (!pod.isReady || (stoppingSince !== undefined && stoppingSince <= at)) return false;
  if (pod.readyChangedAt + SECOND <= at) return true;
  return pod.readyChangedAt <= at && (wasGuarded || !isAfter(pod.version, listVersion));
}

/** The workloads and Services that these removals left with no Ready pod. A workload's outage names its Services. */
export function outagesAfter(removals: readonly Removal[], aftermath: Aftermath): Cost[] {
  const serving = removals.filter(({ wasServing, pod }) => wasServing && !pod.runsToCompletion && !isNodeService(pod));
  const byWorkload = groupBy(
    serving.filter(({ pod }) => pod.owner),
    ({ pod }) => workloadOf(pod),
  );
  const byService = [...aftermath.members].map(
    ([object, names]) => [object, serving.filter(({ pod }) => names.has(pod.name))] as const,
  );
  const down = [...byWorkload, ...byService].flatMap(([object, own]) => {
    const others = podsBehind(object, aftermath);
    const inOrder = own.toSorted((a, b) => a.at - b.at);
    // A pod that was removed later still served, if it was Ready by then.
    const last = inOrder.find(
      (removal, index) =>
        ![...others, ...inOrder.slice(index + 1).map(({ pod }) => pod)].some((pod) => outlasted(pod, removal)),
    );
    return last ? [{ object, last }] : [];
  });
  const isService = ({ object }: { object: string }): boolean => aftermath.members.has(object);
  const [services, workloads] = [down.filter(isService), down.filter((each) => !isService(each))];
  const alone = services.filter(({ last }) => !workloads.some((workload) => workload.last === last));
  return [...workloads, ...alone].map((outage) => {
    const clients = isService(outage)
      ? []
      : services.filter(({ last }) => last === outage.last).map(({ object }) => object);
    const what = `had no Ready pod${clients.length > 0 ? `, and nor had ${clients.join(' and ')}` : ''}`;
    return { kind: 'outage', object: outage.object, what, at: exactTime(outage.last.at) };
  });
}

/** The outage with its end, if a pod is Ready again. */
export function withEnd(outage: Cost, aftermath: Aftermath): Cost {
  const since = Date.parse(outage.at);
  const backAt = Math.min(
    ...podsBehind(outage.object, aftermath)
      .filter(isServing)
      .map((pod) => pod.readyChangedAt),
  );
  if (!Number.isFinite(backAt)) return outage;
  const length = Math.max(SECOND, Math.round((backAt - since) / SECOND + 0.5) * SECOND);
  return {
    ...outage,
    what: `${outage.what}, for about ${formatDuration(length)}`,
    endedAt: exactTime(Math.max(since, backAt)),
  };
}

/** For each of these workloads, that the scheduler has refused some of its pods, or else a void. */
export function podsLeftPending(workloads: readonly string[], pods: readonly Pod[], now: number): Cost[] {
  const refused = groupByWorkload(pods.filter((pod) => !pod.node && !pod.deletion && pod.trouble));
  return workloads.map((object) => {
    const own = refused.get(object) ?? [];
    const what = `had ${counted(own.length, 'pod')} left without a node: ${shortened(own[0]?.trouble ?? '', LONGEST_MESSAGE)}`;
    return { kind: 'left-pending', object, what, at: exactTime(now), isVoid: own.length === 0 || undefined };
  });
}

/** Whether a replacement has yet to be made, or to be judged by the scheduler. */
export function awaitsScheduler(removals: readonly Removal[], pods: readonly Pod[]): boolean {
  const byWorkload = groupByWorkload(pods.filter((pod) => !pod.deletion && !hasExited(pod)));
  return removals.some(({ pod }) => {
    const others = byWorkload.get(workloadOf(pod)) ?? [];
    const isUnmade = pod.owner?.kind === 'StatefulSet' && !others.some(({ name }) => name === pod.name);
    return isUnmade || others.some(({ node, trouble }) => !node && !trouble);
  });
}

/** `jobs` is empty if they may not be read. */
export function lostTries(removals: readonly Removal[], jobs: ReadonlyMap<string, Job>): Cost[] {
  return removals.flatMap(({ pod, at, wasEvicted }) => {
    const job = jobs.get(pod.owner?.uid ?? '');
    if (pod.owner?.kind !== 'Job' || hasExited(pod) || (job?.ignoresEvictions && wasEvicted)) return [];
    const isLast = job !== undefined && (job.backoffLimit === 0 || job.failed > job.backoffLimit);
    const what = isLast ? 'lost its last try' : 'lost a try, and the progress of that try';
    return [{ kind: 'job-try-lost', object: workloadOf(pod), what, at: exactTime(at) }];
  });
}
