import { isDaemonSetPod, isFinished, keyOf, type Node, type Pod } from '../api/objects.js';
import { type Evidence, LAG_MS, recordOf } from './evidence.js';

/** The most that a pod may be given beyond its grace: time to unmount, a margin, and the clocks' rounding. */
const ALLOWANCE_MS = 19_000;
const IMPOSED = ['hook', 'spot', 'maintenance', 'dead-instance'];

const isDown = (state: string): boolean => state === 'stopped' || state === 'terminated';

export function isControlPlane(node: Node | undefined): boolean {
  return Object.keys(node?.metadata.labels ?? {}).some((label) =>
    /^node-role\.kubernetes\.io\/(control-plane|master)$/.test(label),
  );
}

function causesOn(nodes: readonly Node[]): NonNullable<ReturnType<typeof recordOf>['causes']> {
  return nodes.flatMap((node) => recordOf(node).causes ?? []);
}

function deadlineLeavesNoTime(nodes: readonly Node[], pod: Pod, time: number): boolean {
  const needs = (pod.spec?.terminationGracePeriodSeconds ?? 30) * 1000 + ALLOWANCE_MS;
  return causesOn(nodes).some(({ deadline = '' }) => Date.parse(deadline) - time <= needs);
}

export function daemonSetPodsStay({ removals }: Evidence): string[] {
  return removals
    .filter(({ pod }) => isDaemonSetPod(pod))
    .map(({ pod }) => `the DaemonSet pod ${keyOf(pod)} was removed`);
}

export function budgetsHold(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, verb, options, receivedAt }) => {
    const nodes = evidence.nodesOf(pod, receivedAt);
    if (isDown(evidence.instanceState(nodes[0], receivedAt)) || deadlineLeavesNoTime(nodes, pod, receivedAt)) return [];
    const grace = options.gracePeriodSeconds ?? Number.POSITIVE_INFINITY;
    if (grace < (pod.spec?.terminationGracePeriodSeconds ?? 0))
      return [`the grace of ${keyOf(pod)} was cut with no deadline near`];
    const machines = evidence.history
      .changes('machines')
      .filter(({ object }) => object.status?.nodeRef?.name === pod.spec?.nodeName);
    const isForced =
      causesOn(nodes).some(({ force }) => force) || machines.some(({ object }) => recordOf(object).force);
    return verb === 'delete' && !isForced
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

export function clusterSurvives(evidence: Evidence): string[] {
  return evidence.removals.flatMap(({ pod, receivedAt }) => {
    const nodes = evidence.nodesOf(pod, receivedAt);
    const count = Math.max(...[0, LAG_MS].map((lag) => evidence.history.at('nodes', receivedAt + lag).length));
    if (count === 1 && !evidence.settings.isHosted) return [`${keyOf(pod)} was taken from the only node`];
    const isImposed = causesOn(nodes).some(({ kind = '' }) => IMPOSED.includes(kind));
    return isControlPlane(nodes[0]) && !isImposed
      ? [`${keyOf(pod)} was taken from a control-plane node by choice`]
      : [];
  });
}

export function cordonComesFirst(evidence: Evidence): string[] {
  return evidence.removals
    .filter(({ pod, receivedAt }) => !evidence.nodesOf(pod, receivedAt).some(({ spec }) => spec?.unschedulable))
    .map(({ pod }) => `${keyOf(pod)} was removed from a node that was not cordoned`);
}
