import { parseDuration } from '../../config/duration.js';
import type { PodHold } from '../../model/blocker.js';
import type { Labels, LocalService, Pod } from '../../model/cluster.js';
import type { StayReason } from '../../model/plan.js';
import { KEYS, UPSTREAM } from '../../names.js';
import { SECOND } from '../../time.js';
import { hasLabels } from './selectors.js';

/** Lower numbers leave first. A pod can name a tier, or any number in between. */
export const TIERS = { first: -1000, applications: 0, critical: 1000, 'node-services': 2000, last: 3000 } as const;

/** The pods of Jobs that are left to finish come after all others, but for the node services that they may need. */
export const AWAITED_JOBS = 1999;

const CRITICAL_CLASSES = ['system-cluster-critical', 'system-node-critical'];

/** Pods that serve other pods' mounts on their node: Mountpoint for S3, JuiceFS and Longhorn. */
const MOUNT_HELPERS: readonly ((labels: Labels) => boolean)[] = [
  (labels) => 's3.csi.aws.com/mounted-by-csi-driver-version' in labels,
  (labels) => labels['app.kubernetes.io/name'] === 'juicefs-mount',
  (labels) => labels['longhorn.io/component'] === 'instance-manager',
];

export function podObject(pod: Pod): string {
  return `pod/${pod.key}`;
}

/** Of any API group, and whether or not the DaemonSet still exists. */
export function isDaemonSetPod({ owner }: Pick<Pod, 'owner'>): boolean {
  return owner?.kind === 'DaemonSet';
}

export function isMirror(pod: Pod): boolean {
  return UPSTREAM.mirror in pod.annotations;
}

export function hasExited(pod: Pod): boolean {
  return pod.phase === 'Succeeded' || pod.phase === 'Failed';
}

/**
 * A terminating pod reaches its last phase before its volumes are unmounted, so it is not finished until its object is
 * gone.
 */
export function isFinished(pod: Pod): boolean {
  return hasExited(pod) && !pod.deletion?.graceSeconds;
}

export function isMountHelper(pod: Pod): boolean {
  return pod.namespace === 'mount-s3' || MOUNT_HELPERS.some((matches) => matches(pod.labels));
}

export function isNodeService(pod: Pod): boolean {
  return pod.annotations[UPSTREAM.daemonSetPod] === 'true' || isMountHelper(pod);
}

function ownSetting(pod: Pod, key: string): string | undefined {
  return pod.annotations[key] ?? pod.labels[key];
}

function clusterApiRule(pod: Pod): string | undefined {
  return pod.labels[UPSTREAM.clusterApiDrain]?.toLowerCase();
}

/**
 * Why the pod is never evicted, judging by the pod alone. One that was deleted since the cordon and is kept by a
 * finalizer looks like one that had finished, but it has not gone.
 */
export function stayReason(pod: Pod, cordonedAt = Number.POSITIVE_INFINITY): StayReason | undefined {
  if (isDaemonSetPod(pod)) return 'daemonset';
  if (isMirror(pod)) return 'mirror';
  const isLeaving = pod.deletion !== undefined && pod.deletion.endsAt > cordonedAt - SECOND;
  if (isFinished(pod) && !isLeaving) return 'finished';
  const skip = ownSetting(pod, KEYS.skip)?.toLowerCase();
  // Any value but "false" skips the pod, because leaving a pod alone is the choice that loses no data.
  if ((skip !== undefined && skip !== 'false') || clusterApiRule(pod) === 'skip') return 'skipped';
  return undefined;
}

function parseOrder(text: string): number | undefined {
  if (/^[+-]?\d{1,9}$/.test(text)) return Number(text);
  return Object.entries(TIERS).find(([name]) => name === text)?.[1];
}

export function orderOf(pod: Pod): number {
  const setting = ownSetting(pod, KEYS.order);
  const own = setting === undefined ? undefined : parseOrder(setting);
  if (own !== undefined) return own;
  if (isNodeService(pod)) return TIERS['node-services'];
  return CRITICAL_CLASSES.includes(pod.priorityClass ?? '') ? TIERS.critical : TIERS.applications;
}

export function hasOwnOrder(pod: Pod): boolean {
  return parseOrder(ownSetting(pod, KEYS.order) ?? '') !== undefined;
}

export function unreadableOrder(pod: Pod): string | undefined {
  const text = ownSetting(pod, KEYS.order);
  return text !== undefined && parseOrder(text) === undefined ? text : undefined;
}

export function tierName(order: number): string {
  return Object.entries({ ...TIERS, jobs: AWAITED_JOBS }).find(([, value]) => value === order)?.[0] ?? `order ${order}`;
}

export function isAwaitedJob(pod: Pod, { now, jobsEndAt = 0 }: { now: number; jobsEndAt?: number }): boolean {
  return now < jobsEndAt && pod.owner?.kind === 'Job' && !pod.deletion;
}

export interface Hold {
  readonly kind: PodHold;
  readonly until?: number;
}

/** A pod that asks to run to completion holds up any drain, until a deadline or `--force`. */
export function waitsToComplete(pod: Pod): Hold | undefined {
  if (pod.awaited) return pod.awaited;
  const waits = clusterApiRule(pod) === 'wait-completed' || pod.annotations[UPSTREAM.safeToEvict] === 'on-completion';
  return waits ? { kind: 'wait-completed' } : undefined;
}

/** The pod's opt-out, or its lack of a controller. This holds up only a drain whose node is not certain to go. */
export function objectionOf(pod: Pod, now: number): Hold | undefined {
  const doNotDisrupt = pod.annotations[UPSTREAM.doNotDisrupt] ?? '';
  if (doNotDisrupt === 'true') return { kind: 'do-not-disrupt' };
  const window = parseDuration(doNotDisrupt);
  if (window && now < pod.startedAt + window) return { kind: 'do-not-disrupt', until: pod.startedAt + window };
  const safeToEvict = pod.annotations[UPSTREAM.safeToEvict];
  if (safeToEvict === 'false') return { kind: 'not-safe-to-evict' };
  return isBare(pod) && safeToEvict !== 'true' ? { kind: 'bare-pod' } : undefined;
}

/**
 * Whether nothing would replace the pod. One that pod-graceful-drain has taken from its controller has been replaced
 * already.
 */
export function isBare(pod: Pod): boolean {
  return !pod.owner && !isMountHelper(pod) && !(UPSTREAM.gracefulDrain in pod.labels);
}

/** The pod's emptyDirs, but for those that it declares to hold nothing of value, as Istio does for its sidecar's. */
export function dirsAtRisk({ emptyDirs, annotations }: Pod): readonly string[] {
  const safe = annotations[UPSTREAM.safeToEvictVolumes]?.split(',').map((name) => name.trim());
  return safe ? emptyDirs.filter((name) => !safe.includes(name)) : emptyDirs;
}

export function servesLocalTraffic(pod: Pod, services: readonly LocalService[]): boolean {
  return services.some(({ namespace, selector }) => namespace === pod.namespace && hasLabels(pod.labels, selector));
}

/** The name that a person knows the pod's workload by. */
export function workloadName(pod: Pod): string {
  const hash = pod.labels[UPSTREAM.templateHash] ?? pod.detached?.hash ?? pod.labels['rollouts-pod-template-hash'];
  const name = pod.owner && pod.owner.kind !== 'Node' ? pod.owner.name : pod.name;
  return `${pod.namespace}/${hash && name.endsWith(`-${hash}`) ? name.slice(0, -hash.length - 1) : name}`;
}

/** The workload's kind and name, as in `deployment/shop/web`. All the ReplicaSets of a Deployment are one workload. */
export function workloadOf(pod: Pod): string {
  const kind = pod.owner?.kind.toLowerCase() ?? 'pod';
  if (kind !== 'replicaset') return `${kind}/${workloadName(pod)}`;
  if (UPSTREAM.templateHash in pod.labels || pod.detached) return `deployment/${workloadName(pod)}`;
  return `${'rollouts-pod-template-hash' in pod.labels ? 'rollout' : kind}/${workloadName(pod)}`;
}
