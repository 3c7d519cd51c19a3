import type { Machine, Node, Profile, Taint } from '../model/cluster.js';
import type { Cordon } from '../model/record.js';
import { OURS, UPSTREAM } from '../names.js';
import { SECOND } from '../time.js';

const REPELLING_TAINTS: readonly string[] = [
  ...UPSTREAM.controlPlaneRoles,
  UPSTREAM.toBeDeleted,
  UPSTREAM.outOfService,
];

export function taintOf(node: Node, key: string): Taint | undefined {
  return node.taints.find((taint) => taint.key === key);
}

export function isOurTaint({ key, value }: Taint): boolean {
  return key === UPSTREAM.outOfService && value === OURS;
}

export function taintsWith(node: Node, isOutOfService: boolean): Taint[] {
  const others = node.taints.filter((taint) => !isOurTaint(taint));
  return isOutOfService ? [...others, { key: UPSTREAM.outOfService, value: OURS, effect: 'NoSchedule' }] : others;
}

export function hasOurExclusion(node: Node): boolean {
  return node.labels[UPSTREAM.excludeFromBalancers] === OURS;
}

export function isSchedulable(node: Node): boolean {
  const repels = node.taints.some(({ key, effect }) => REPELLING_TAINTS.includes(key) && effect !== 'PreferNoSchedule');
  return node.isReady && !node.isCordoned && !repels;
}

export function leavesNoNode(leaving: readonly Node[], nodes: readonly Node[]): boolean {
  const uids = new Set(leaving.map(({ uid }) => uid));
  return !nodes.some((node) => !uids.has(node.uid) && isSchedulable(node));
}

/** One worker under a hosted control plane is no single-node cluster: the cluster outlives it. */
export function isSingleNode(nodes: readonly Node[], { flavour }: Profile): boolean {
  return nodes.length === 1 && flavour !== 'hosted-openshift' && flavour !== 'eks';
}

/** By identity alone: a name may have passed to another instance. */
export function belongTogether(node: Node, machine: Machine): boolean {
  if (node.instanceId && machine.instanceId) return node.instanceId === machine.instanceId;
  return machine.nodeUid === node.uid;
}

/** The cordon in our record, unless somebody has lifted it. */
export function standingCordon(node: Node): Cordon | undefined {
  return node.isCordoned ? node.record?.cordon : undefined;
}

/** The scheduler may still be binding pods this long after a cordon. */
export const SETTLE = 2 * SECOND;
