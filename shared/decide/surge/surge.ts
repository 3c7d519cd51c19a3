import type { SurgeReason } from '../../model/blocker.js';
import type { Pod } from '../../model/cluster.js';
import type { Decision, DrainOptions, NodeContents, Snapshot } from '../../model/decision.js';
import type { Cordon } from '../../model/record.js';
import type { Workloads } from '../../model/workloads.js';
import { MINUTE, SECOND } from '../../time.js';
import { budgetsOf } from '../facts/budgets.js';
import { podObject, stayReason } from '../facts/pods.js';
import {
  deploymentOf,
  hasNoSurvivor,
  isServing,
  isTooTight,
  mayBelongToDeployment,
  replicaSetOf,
  replicasOf,
} from '../facts/replicas.js';
import { delayOf, namespaceObstacle, ownObstacle, whyNoExtraPod, wishOf } from './obstacles.js';

/** A replacement that shows no trouble, but is still not Ready after this long, is reported as stuck. */
const SLOW_START = 2 * MINUTE;
/** The runner reads the pod's namespace before its next decision, so that decision can come this soon. */
const READ_WITHIN = 100;
/** A budget's status lags behind its pods, but normally by less than this. */
const BUDGET_LAG = 3 * SECOND;

export interface SurgeContext {
  readonly snapshot: Snapshot;
  readonly contents: NodeContents;
  readonly cordon: Cordon;
  readonly options: DrainOptions;
  readonly leavingNodes: ReadonlySet<string>;
}

/**
 * Only `waiting` holds the pod. In the other states it is evicted as usual, and `ready` means that its replacement is
 * Ready. A detached pod with `givesTurnUp` is put back while it waits.
 */
export type SurgeState =
  | { readonly kind: 'none' | 'given-up' | 'ready' }
  | { readonly kind: 'waiting'; readonly decision: Partial<Decision>; readonly givesTurnUp?: true };

type SurgeWait = Pick<Partial<Decision>, 'actions' | 'wakeAt'> & {
  readonly reason?: SurgeReason;
  readonly givesTurnUp?: true;
};

/** Where the surge of one pod stands. `dueAt` is the pod's last moment under a deadline. */
export function surgeOf(pod: Pod, dueAt: number | undefined, context: SurgeContext): SurgeState {
  const { snapshot, cordon, options } = context;
  if (!options.surge || !isServing(pod) || !mayBelongToDeployment(pod)) return { kind: 'none' };
  const wait = pod.detached ? awaitReplacement(pod, pod.detached.since, context) : awaitDetachment(pod, context);
  if (wait === 'none' || wait === 'ready') return { kind: wait };

  const timesOutAt =
    options.surge === 'limited'
      ? (cordon.surgedAt?.[pod.uid] ?? options.now) + snapshot.config.surgeTimeout
      : undefined;
  const ends = [timesOutAt, dueAt].filter((time) => time !== undefined);
  const givesWayAt = ends.length > 0 ? Math.min(...ends) : undefined;
  if (givesWayAt !== undefined && options.now >= givesWayAt) return { kind: 'given-up' };

  const { reason, actions, wakeAt = [], givesTurnUp } = wait;
  const where = { object: podObject(pod), since: pod.detached?.since ?? options.since, givesWayAt };
  return {
    kind: 'waiting',
    givesTurnUp,
    decision: { actions, blockers: reason ? [{ ...reason, ...where }] : [], wakeAt: [...wakeAt, ...ends] },
  };
}

function awaitDetachment(pod: Pod, { contents, options: { now }, leavingNodes }: SurgeContext): SurgeWait | 'none' {
  const attempt = contents.surgeAttempts.get(pod.uid);
  // The replacement can be seen before the answer to the write, and must not pass for a replica that was there anyway.
  if (attempt?.kind === 'sending') return { reason: { kind: 'surging' } };
  if (ownObstacle(pod, contents.budgets)) return 'none';
  const workloads = contents.workloads.get(pod.namespace);
  if (!workloads) return { wakeAt: [now + READ_WITHIN] };
  const isNeeded =
    wishOf(pod) === 'always' ||
    hasNoSurvivor(pod, workloads, leavingNodes) ||
    budgetsOf(pod, contents.budgets).some((budget) => isTooTight(budget, workloads));
  if (!isNeeded || !canBeSurged(pod, contents, workloads)) return 'none';

  const deployment = deploymentOf(pod, workloads);
  if (!deployment || !workloads.surroundings) return unread(workloads, now);
  const why = delayOf(pod, workloads, deployment);
  if (why) return { reason: { kind: 'surge-delayed', why } };
  const reason: SurgeReason = attempt?.message
    ? { kind: 'surge-refused', message: attempt.message }
    : { kind: 'surging' };
  return attempt && now < attempt.retryAt
    ? { reason, wakeAt: [attempt.retryAt] }
    : { reason, actions: [{ kind: 'detach', pod }] };
}

/** A creation time is rounded down to the second. */
function mayReplace(pod: Pod, { detached, createdAt }: Pod): boolean {
  return detached !== undefined && pod.createdAt >= detached.since - SECOND && pod.createdAt > createdAt;
}

function canBeSurged(pod: Pod, { budgets }: NodeContents, workloads: Workloads): boolean {
  // The scheduler can bind a replacement to this node just after the cordon. Such a pod needs no surge, because the pod
  // that it replaces still serves.
  const isMisplaced = replicasOf(pod, workloads).some(
    (other) => other.isReady && other.node === pod.node && mayReplace(pod, other),
  );
  return !isMisplaced && !ownObstacle(pod, budgets) && !namespaceObstacle(pod, workloads);
}

function awaitReplacement(
  pod: Pod,
  since: number,
  { contents, options: { now } }: SurgeContext,
): SurgeWait | 'none' | 'ready' {
  const workloads = contents.workloads.get(pod.namespace);
  if (!workloads?.controllers) return unread(workloads, now);
  const deployment = deploymentOf(pod, workloads);
  if (!deployment || deployment.replicas === 0) return 'none';

  const replicas = replicasOf(pod, workloads);
  const attached = replicas.filter(({ detached }) => !detached);
  // A condition's time is rounded down to the second, so one second is added.
  const countsAt = ({ readyChangedAt }: Pod): number =>
    deployment.minReady > 0 ? readyChangedAt + deployment.minReady + SECOND : 0;
  const available = attached.filter((other) => other.isReady && now >= countsAt(other));
  const message =
    troubleWith(pod, attached, workloads) ?? (now >= since + SLOW_START ? 'it has not become Ready' : undefined);
  // A Deployment that has been scaled up may never have all its pods, so then one for each detached pod is enough.
  const isReplaced =
    available.length >= deployment.replicas ||
    (message !== undefined &&
      available.filter((other) => mayReplace(other, pod)).length >= replicas.length - attached.length);
  // One that has been scaled down may want only a pod on this same node, which is then surged in its turn.
  const outlasts = (other: Pod): boolean =>
    other.node !== pod.node || stayReason(other) !== undefined || canBeSurged(other, contents, workloads);
  if (isReplaced && available.some(outlasts)) {
    // Until the budget has counted the replacement, blaming the budget would tempt people to use --force.
    const countedAt = Math.max(...available.map(({ readyChangedAt }) => readyChangedAt)) + BUDGET_LAG;
    const isHeld = budgetsOf(pod, contents.budgets).some(({ allowed, isStale }) => allowed === 0 || isStale);
    return isHeld && now < countedAt ? { reason: { kind: 'surging' }, wakeAt: [countedAt] } : 'ready';
  }
  if (whyNoExtraPod(deployment)) return 'none';

  // The runners of two nodes can each detach a pod at the same moment. If that exceeds `maxSurge`, the later one puts
  // its pod back, and waits.
  const isEarlier = ({ detached, key }: Pod): boolean =>
    detached !== undefined && (detached.since < since || (detached.since === since && key < pod.key));
  if (replicas.filter((other) => other.uid !== pod.uid && isEarlier(other)).length >= deployment.maxSurge)
    return { reason: { kind: 'surge-delayed', why: 'max-surge' }, givesTurnUp: true };

  const wakeAt = [since + SLOW_START, ...attached.filter(({ isReady }) => isReady).map(countsAt)];
  return { reason: message ? { kind: 'replacement-stuck', message } : { kind: 'surging' }, wakeAt };
}

function troubleWith(pod: Pod, attached: readonly Pod[], workloads: Workloads): string | undefined {
  const troubled = attached.find(({ isReady, trouble }) => !isReady && trouble);
  if (troubled) return `${podObject(troubled)}: ${troubled.trouble}`;
  const deploymentUid = replicaSetOf(pod, workloads)?.deploymentUid;
  return workloads.controllers?.replicaSets.find((each) => each.deploymentUid === deploymentUid && each.failure)
    ?.failure;
}

function unread(workloads: Workloads | undefined, now: number): SurgeWait {
  return workloads?.denial
    ? { reason: { kind: 'surge-refused', message: workloads.denial }, wakeAt: [workloads.asksAgainAt ?? []].flat() }
    : { wakeAt: [now + READ_WITHIN] };
}

/** Starts the clock of `surgeTimeout` for the pods that have begun to wait, where any runner can see it. */
export function withSurgeTimes(cordon: Cordon, waiting: readonly Pod[], { surge, now }: DrainOptions): Cordon {
  const untimed = surge === 'limited' ? waiting.filter(({ uid }) => cordon.surgedAt?.[uid] === undefined) : [];
  if (untimed.length === 0) return cordon;
  return { ...cordon, surgedAt: { ...cordon.surgedAt, ...Object.fromEntries(untimed.map(({ uid }) => [uid, now])) } };
}
