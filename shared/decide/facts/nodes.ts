import type { Node, Profile, RollMarks, Taint } from '../../model/cluster.js';
import type { Cordon } from '../../model/record.js';
import { KEYS, OURS, UPSTREAM } from '../../names.js';
import { MINUTE, SECOND } from '../../time.js';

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

export function rollMarksOf(node: Node): RollMarks | undefined {
  const { shieldedBy } = node;
  const awaited = taintOf(node, KEYS.awaitsTurn);
  if (!shieldedBy && !awaited) return undefined;
  const key = shieldedBy?.key ?? awaited?.value ?? '';
  return {
    key,
    isShielded: shieldedBy !== undefined,
    isTainted: awaited !== undefined,
    isForCause: shieldedBy?.isForCause,
    letsDrain: shieldedBy?.letsDrain,
  };
}

/** The key of the roll that has set this mark on a Machine. */
export function rollOfMark(mark: string | undefined): string | undefined {
  return mark?.startsWith(`${OURS}/`) ? mark.slice(OURS.length + 1) : undefined;
}

export function hasOurExclusion(node: Node): boolean {
  return node.labels[UPSTREAM.excludeFromBalancers] === OURS;
}

/** The control plane sets Ready to Unknown when a kubelet's heartbeats stop. */
export function isSilent(node: Node): boolean {
  return !node.isReady && !node.isUnready;
}

/** Whether the node can take at least some pods. A taint may still reserve it for those that tolerate it. */
export function isSchedulable(node: Node): boolean {
  const repels = node.taints.some(({ key, effect }) => REPELLING_TAINTS.includes(key) && effect !== 'PreferNoSchedule');
  return node.isReady && !node.isCordoned && !node.isFargate && !repels;
}

/** Whether a taint reserves the node for certain pods. Taints that only reflect the node's state do not count. */
function isReserved({ taints }: Node): boolean {
  const isAboutState = (key: string): boolean => key.startsWith('node.kubernetes.io/') || key === UPSTREAM.toBeDeleted;
  return taints.some(({ key, effect }) => effect !== 'PreferNoSchedule' && !isAboutState(key));
}

/**
 * Finds a node that stays in service when these leave. If any of them can take ordinary pods, it must be able to as
 * well.
 */
export function remainingNode(leaving: readonly Node[], nodes: readonly Node[]): Node | undefined {
  const uids = new Set(leaving.map(({ uid }) => uid));
  const mayBeReserved = leaving.every(isReserved);
  return nodes.find((node) => !uids.has(node.uid) && isSchedulable(node) && (mayBeReserved || !isReserved(node)));
}

export function leavesNoNode(leaving: readonly Node[], nodes: readonly Node[]): boolean {
  return remainingNode(leaving, nodes) === undefined;
}

/** One worker under a hosted control plane is not a single-node cluster, because the control plane runs elsewhere. */
export function isSingleNode(nodes: readonly Node[], { flavour, hidesNodes }: Profile): boolean {
  const [first] = nodes;
  // One instance can have registered under two names.
  const isAlone =
    first !== undefined &&
    nodes.every((node) => node === first || (node.instanceId && node.instanceId === first.instanceId));
  return isAlone && !hidesNodes && flavour !== 'hosted-openshift' && flavour !== 'eks';
}

/** The cordon in our record, unless somebody has lifted it. */
export function standingCordon(node: Node): Cordon | undefined {
  return node.isCordoned ? node.record?.cordon : undefined;
}

/**
 * Whether a drain of the whole node has begun. A `kubectl safe-drain` with a selector cordons the node too, but lets no
 * voluntary drain past `maxVoluntaryDrains`.
 */
export function hasBegunToDrain(node: Node): boolean {
  const cordon = standingCordon(node);
  const isPartial = node.record?.causes.some(({ kubectl }) => kubectl?.podSelector) && cordon?.excludedAt === undefined;
  return cordon !== undefined && !isPartial;
}

/** The scheduler may still be binding pods this long after a cordon. */
export const SETTLE = 2 * SECOND;

/** A kubelet whose Node is deleted can register it again, with its pods still running. Kubernetes gives it about this long. */
export const REGISTERS_WITHIN = MINUTE;

/** A DaemonSet that has made no pod on a Ready node for this long wants none there. */
export const DAEMON_APPEARS_WITHIN = MINUTE;

/** The keys of the taints that would keep the old node's pods off its replacement. */
export function newTaints(old: Node, fresh: Node): string[] {
  return fresh.taints.flatMap(({ key, effect }) => (effect === 'PreferNoSchedule' || taintOf(old, key) ? [] : key));
}
