import { isDaemonSetPod, isFinished, isReady, keyOf, type Node, type Pod, repelsPods } from '../api/objects.js';
import { type Evidence, isFor, LAG_MS } from './evidence.js';
import { deadlineLeavesNoTime, isForced } from './timing-rules.js';

const IMPOSED = ['hook', 'spot', 'maintenance', 'dead-instance'];

const isDown = (state: string): boolean => state === 'stopped' || state === 'terminated';

export function isControlPlane(node: Node | undefined): boolean {
  return Object.keys(node?.metadata.labels ?? {}).some((label) =>
    /^node-role\.kubernetes\.io\/(control-plane|master)$/.test(label),
  );
}

export function daemonSetPodsStay({ removals }: Evidence): string[] {
  return removals
    .filter(({ pod }) => isDaemonSetPod(pod))
    .map(({ pod }) => `the DaemonSet pod ${keyOf(pod)} was removed`);
}

export function budgetsHold(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, verb, options, receivedAt }) => {
    const nodes = evidence.nodesOf(pod, receivedAt);
    if (isDown(evidence.instanceState(nodes[0], receivedAt)) || deadlineLeavesNoTime(evidence, pod, receivedAt))
      return [];
    const grace = options.gracePeriodSeconds ?? Number.POSITIVE_INFINITY;
    const isAskedFor = evidence
      .causesAround(pod.spec?.nodeName, receivedAt)
      .some((cause) => cause.kubectl?.graceSeconds === grace && isFor(cause, pod));
    if (grace < (pod.spec?.terminationGracePeriodSeconds ?? 0) && !isAskedFor)
      return [`the grace of ${keyOf(pod)} was cut with no deadline near`];
    return verb === 'delete' && !isForced(evidence, pod, receivedAt)
      ? [`${keyOf(pod)} was deleted past the Eviction API, with no force and no deadline near`]
      : [];
  });
}

export function forceHasProof(evidence: Evidence): string[] {
  const pods = evidence.removals.flatMap(({ pod, options, receivedAt }) => {
    if ((options.gracePeriodSeconds ?? pod.spec?.terminationGracePeriodSeconds) !== 0 || isFinished(pod)) return [];
    const state = evidence.instanceState(evidence.nodesOf(pod, receivedAt)[0], receivedAt);
    if (!isDown(state)) return [`${keyOf(pod)} got grace 0 while its instance was ${state}`];
    return state === 'stopped' && !pod.metadata.ownerReferences
      ? [`the bare pod ${keyOf(pod)} was taken from a stopped instance`]
      : [];
  });
  const nodes = evidence.writes.flatMap((entry) => {
    if (entry.resource !== 'nodes') return [];
    const node = evidence.before('nodes', entry);
    const state = evidence.instanceState(node, entry.receivedAt);
    if (entry.verb === 'delete')
      return state === 'terminated' ? [] : [`node ${entry.name} was deleted while its instance was ${state}`];
    if (entry.subresource === 'status' && JSON.stringify(entry.body ?? {}).includes('volumes'))
      return isDown(state) ? [] : [`the volumes of node ${entry.name} were marked as unmounted while it was ${state}`];
    const isTainted = (object: unknown): boolean =>
      JSON.stringify((object as Node | undefined)?.spec?.taints ?? []).includes('out-of-service');
    const isAllowed = state === 'terminated' || (state === 'stopped' && !isControlPlane(node));
    return isTainted(entry.body) && !isTainted(node) && !isAllowed
      ? [`node ${entry.name} was put out of service while ${state}`]
      : [];
  });
  return [...pods, ...nodes];
}

export function identityNotNames({ removals, writes }: Evidence): string[] {
  const nodeDeletions = writes.filter(({ resource, verb }) => resource === 'nodes' && verb === 'delete');
  return [...removals, ...nodeDeletions]
    .filter(({ body }) => !/"preconditions":\{[^}]*"uid":"/.test(JSON.stringify(body ?? {})))
    .map(({ resource, name }) => `${resource}/${name} was removed without a UID precondition`);
}

function takesOrdinaryPods(node: Node): boolean {
  const isFargate = node.metadata.labels?.['eks.amazonaws.com/compute-type'] === 'fargate';
  return isReady(node) && !node.spec?.unschedulable && !repelsPods(node) && !isFargate;
}

export function clusterSurvives(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, receivedAt }) => {
    const nodes = evidence.nodesOf(pod, receivedAt);
    // The pod's own Node may have gone already.
    const hasOthers = [0, LAG_MS].some((lag) =>
      evidence.history.at('nodes', receivedAt + lag).some(({ metadata }) => metadata.name !== pod.spec?.nodeName),
    );
    if (!hasOthers && evidence.history.at('nodes', receivedAt).length > 0 && !evidence.settings.isHosted)
      return [`${keyOf(pod)} was taken from the only node`];
    const isImposed = evidence
      .causesAround(pod.spec?.nodeName, receivedAt)
      .some(({ kind = '' }) => IMPOSED.includes(kind));
    if (isImposed || evidence.settings.unrecordedDeadlines?.[pod.spec?.nodeName ?? '']) return [];
    if (isControlPlane(nodes[0])) return [`${keyOf(pod)} was taken from a control-plane node by choice`];
    const isLeavingAnyway = evidence
      .causesAround(pod.spec?.nodeName, receivedAt)
      .some(({ kind }) => kind === 'stuck-machine' || kind === 'machine-deletion');
    // It is enough that another node was usable just after the cordon, because a drain that has begun may go on.
    const cordon = evidence.writes.find(
      ({ name, body }) => name === pod.spec?.nodeName && JSON.stringify(body).includes('"unschedulable":true'),
    );
    const hasHome =
      !cordon ||
      [Math.min(receivedAt, cordon.completedAt + LAG_MS), receivedAt, receivedAt + LAG_MS].some((time) =>
        evidence.history
          .at('nodes', time)
          .some((node) => node.metadata.name !== pod.spec?.nodeName && takesOrdinaryPods(node)),
      );
    return hasHome || isLeavingAnyway ? [] : [`${keyOf(pod)} was taken from the last usable node by choice`];
  });
}

/** While injected faults hold its watch, a runner cannot know that the Node it cordoned has been replaced. */
export function hasJustLostNode({ history, settings }: Evidence, pod: Pod, time: number): boolean {
  return history
    .changes('nodes', pod.spec?.nodeName)
    .some(
      ({ type, object, at }) =>
        type === 'DELETED' && object.spec?.unschedulable && at <= time && at > time - (settings.lostTimeMs ?? 0),
    );
}

export function cordonComesFirst(evidence: Evidence): string[] {
  const couldNotCordon = (pod: Pod, time: number): boolean =>
    evidence.settings.unrecordedDeadlines?.[pod.spec?.nodeName ?? ''] !== undefined &&
    deadlineLeavesNoTime(evidence, pod, time);
  return evidence.removals
    .filter(({ pod, receivedAt }) => !couldNotCordon(pod, receivedAt) && !hasJustLostNode(evidence, pod, receivedAt))
    .filter(({ pod, receivedAt }) => !evidence.nodesOf(pod, receivedAt).some(({ spec }) => spec?.unschedulable))
    .map(({ pod }) => `${keyOf(pod)} was removed from a node that was not cordoned`);
}
