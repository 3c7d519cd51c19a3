import type { Blocker, Reason } from '../model/blocker.js';
// This file says whether work may write: it covers report mode, pauses and every refusal. The code calls a pause the
// brake.
import type { Machine, Node, Profile } from '../model/cluster.js';
import type { Decision, Snapshot } from '../model/decision.js';
import { decision, machineOf } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { MINUTE, SECOND } from '../time.js';
import { about } from './about.js';
import { isVoluntary, policyOf } from './causes/index.js';
import type { Safeguard } from './causes/policy.js';
import { isOpen } from './causes/states.js';
import { whyNotFence } from './fencing.js';
import { asLastNode } from './last-node.js';
import { machineObject } from './machines/kinds.js';
import { machineHold } from './machines/rungs.js';
import { hasBegunToDrain, isSchedulable, isSilent, isSingleNode, leavesNoNode } from './nodes.js';
import { canHavePlace } from './places.js';
import { mayBeRunning } from './proof.js';
import type { Subject } from './subjects.js';

/** After a pause ends, a cancellation that arrived during it may take this long to be written on the Node. */
export const NEWS_ARRIVES_WITHIN = 15 * SECOND;

type Brakes = Pick<Snapshot, 'state' | 'node'>;

export function isReportOnly({ mode }: { mode?: Profile['mode'] }): boolean {
  return mode === 'report';
}

/**
 * The pause that applies to a node. The cluster's pause is named first, because resuming only the node would not help.
 */
export function brakeOn({ state, node }: Brakes): { scope: 'cluster' | 'node'; since: number } | undefined {
  if (state?.pausedAt !== undefined) return { scope: 'cluster', since: state.pausedAt };
  return node?.pausedAt === undefined ? undefined : { scope: 'node', since: node.pausedAt };
}

/** The nodes that have been paused one by one. */
export function pausedNodes(nodes: readonly Node[]): Node[] {
  return nodes.filter((node) => brakeOn({ node }));
}

/**
 * Whether a write that belongs to no cause, such as a guard or an Event, is allowed. Without a node, it answers for the
 * cluster.
 */
export function mayWrite(snapshot: Brakes & Pick<Snapshot, 'profile'>): boolean {
  return !isReportOnly(snapshot.profile) && !brakeOn(snapshot);
}

/** The snapshot as it would be if nothing were paused or in report mode. */
export function unrestrained(snapshot: Snapshot): Snapshot {
  const { node, profile, config } = snapshot;
  const causes =
    config.causes && Object.fromEntries(Object.entries(config.causes).filter(([, level]) => level !== 'report'));
  return {
    ...snapshot,
    config: { ...config, causes },
    state: undefined,
    profile: { ...profile, mode: 'enforce' },
    node: node && { ...node, pausedAt: undefined },
  };
}

/** Why nothing is done to this node, now or later. */
export function whyReadOnly(snapshot: Snapshot): Blocker | undefined {
  if (isReportOnly(snapshot.profile)) return about(snapshot, { kind: 'report-mode' });
  // A node that we cordoned while the cluster had other nodes must still be put back in service.
  const isUntouched = snapshot.node && !snapshot.node.record?.cordon;
  return isUntouched && isSingleNode(snapshot.nodes, snapshot.profile)
    ? about(snapshot, { kind: 'single-node' })
    : undefined;
}

/** Why nothing is written for now. */
export function whyPaused(snapshot: Snapshot): Blocker | undefined {
  const brake = brakeOn(snapshot);
  return brake ? about(snapshot, { kind: 'paused', scope: brake.scope }, brake.since) : whyTooNew(snapshot);
}

/** A record from a newer drainward may stand for work that this one would spoil. */
export function hasNewerRecord({ node, machine }: Subject): boolean {
  return node?.recordFault === 'newer' || machine?.recordFault === 'newer';
}

function whyTooNew(snapshot: Snapshot): Blocker | undefined {
  const isNewer = hasNewerRecord({ node: snapshot.node, machine: machineOf(snapshot) });
  return isNewer ? about(snapshot, { kind: 'record', fault: 'newer' }) : undefined;
}

/** A note that the Node's or the Machine's record cannot be used, unless `said` has one already. */
export function recordFaultNotes(snapshot: Snapshot, said: readonly Blocker[] = []): Blocker[] {
  const fault = snapshot.node?.recordFault ?? machineOf(snapshot)?.recordFault;
  return fault && !said.some(({ kind }) => kind === 'record') ? [about(snapshot, { kind: 'record', fault })] : [];
}

/** Why a Machine's deletion is left to others. */
export function machineRefusal(machine: Machine, node: Node | undefined): Reason | undefined {
  if (machine.isControlPlane || node?.isControlPlane) return { kind: 'control-plane' };
  return machine.authority ? { kind: 'cluster-api' } : undefined;
}

/** A kind that is not in `machineKinds` is finished only when a person asks for it. */
export function whyKindIsOff(machine: Machine, { config }: Pick<Snapshot, 'config'>): Reason | undefined {
  const isOn = config.machineKinds.includes(machine.kind) || machine.record?.requestedAt !== undefined;
  return isOn ? undefined : { kind: 'machine-kind-off', machineKind: machine.kind };
}

const SAFEGUARDS: Record<Safeguard, (node: Node, snapshot: Snapshot) => Reason | undefined> = {
  'control-plane': (node) => (node.isControlPlane ? { kind: 'control-plane' } : undefined),
  'last-node': (node, snapshot) => (asLastNode(node, snapshot) === 'refuse' ? { kind: 'last-node' } : undefined),
  hibernation: (_node, { proof }) => (proof?.isHibernating ? { kind: 'hibernating' } : undefined),
  fence(node, snapshot) {
    const why = whyNotFence(node, snapshot);
    return why && { kind: 'not-fenced', why };
  },
  'machine-kind'(_node, snapshot) {
    const machine = machineOf(snapshot);
    return machine && whyKindIsOff(machine, snapshot);
  },
  machine(node, snapshot) {
    const machine = machineOf(snapshot);
    return machine && machineRefusal(machine, node);
  },
};

function firstToApply(safeguards: readonly Safeguard[], node: Node, snapshot: Snapshot): Reason | undefined {
  return safeguards.map((safeguard) => SAFEGUARDS[safeguard](node, snapshot)).find((reason) => reason);
}

/** Why a cause is not taken up at all. */
export function whyRefused(cause: Cause, node: Node, snapshot: Snapshot): Reason | undefined {
  if (isSingleNode(snapshot.nodes, snapshot.profile)) return { kind: 'single-node' };
  return firstToApply(policyOf(cause).safeguards(snapshot), node, snapshot);
}

/** Why a cause that has been taken up must wait. */
export function whyWaiting(cause: Cause, node: Node, snapshot: Snapshot): Blocker | undefined {
  const policy = policyOf(cause);
  const hold = policy.followsMachine ? machineHold(machineOf(snapshot)) : undefined;
  const waitsAsLast = policy.safeguards(snapshot).includes('last-node') && asLastNode(node, snapshot);
  const reason: Reason | undefined =
    whyAwaitingNews(cause, snapshot) ??
    policy.ownWait(cause, snapshot) ??
    (waitsAsLast ? { kind: 'last-node' } : undefined) ??
    (cause.isUnsealed ? whyNotByChoice(node, snapshot) : undefined) ??
    (isVoluntary(cause, snapshot) ? whyNotVolunteer(node, snapshot) : undefined);
  return hold ?? (reason && about(snapshot, reason, cause.since));
}

/** Only AWS can have these nodes drained. */
function whyNotByChoice(node: Node, snapshot: Snapshot): Reason | undefined {
  if (node.isControlPlane) return { kind: 'control-plane' };
  return asLastNode(node, snapshot) && { kind: 'last-node' };
}

function whyNotVolunteer(node: Node, snapshot: Snapshot): Reason | undefined {
  const reason = whyNotByChoice(node, snapshot);
  if (reason) return reason;
  if (node.isUpdating) return { kind: 'node-updating' };
  if (node.refusesDisruption) return { kind: 'node-do-not-disrupt' };
  return hasBegunToDrain(node) || canHavePlace(node, snapshot) ? undefined : { kind: 'no-place' };
}

/**
 * Nothing is written during a pause, so another runner may still hold an update to this cause. This waits briefly for
 * it.
 */
function whyAwaitingNews(cause: Cause, { now, state, resumedAt = 0 }: Snapshot): Reason | undefined {
  if (!policyOf(cause).isRevised) return undefined;
  const until = Math.max(resumedAt, state?.resumedAt ?? 0) + NEWS_ARRIVES_WITHIN;
  const timeLeft = (cause.deadline ?? 0) - now;
  const isUrgent = timeLeft > 0 && timeLeft < MINUTE;
  return now < until && !isUrgent ? { kind: 'just-resumed', until } : undefined;
}

/** A voluntary drain that finds its node to be the last one lifts its cordon while it waits. */
export function givesCordonUp(cause: Cause, node: Node, snapshot: Snapshot): boolean {
  return isOpen(cause) && isVoluntary(cause, snapshot) && asLastNode(node, snapshot) === 'refuse';
}

/** The rule that forbids a person to drain this node together with the other targets. */
export function whyNotDrain(
  cause: Cause,
  node: Node,
  targets: readonly Node[],
  snapshot: Snapshot,
): Blocker | undefined {
  const takesTheLast = !snapshot.profile.hidesNodes && isSchedulable(node) && leavesNoNode(targets, snapshot.nodes);
  const reason = whyRefused(cause, node, snapshot) ?? (takesTheLast ? ({ kind: 'last-node' } as const) : undefined);
  return reason && about(snapshot, reason);
}

export function whyNotFinish(machine: Machine, snapshot: Snapshot): Blocker | undefined {
  const reason = machineRefusal(machine, snapshot.node);
  const notDeleting: Blocker = { kind: 'not-deleting', object: machineObject(machine), since: snapshot.now };
  return (
    whyReadOnly(snapshot) ??
    (reason && about(snapshot, reason)) ??
    (machine.deletedAt === undefined ? notDeleting : whyPaused(snapshot))
  );
}

/** A pause does not forbid `undo`, because pausing and then undoing is how a person backs out. */
export function whyNotUndo(snapshot: Snapshot): Blocker | undefined {
  return isReportOnly(snapshot.profile) ? about(snapshot, { kind: 'report-mode' }) : whyTooNew(snapshot);
}

export function whyNotSetBrake({ profile, now }: Snapshot): Blocker | undefined {
  return isReportOnly(profile) ? { kind: 'report-mode', object: 'the cluster', since: now } : undefined;
}

/**
 * Many kubelets can fall silent for one reason, such as a network fault, while their pods still run. So skipping such a
 * node's drain, or stopping or terminating its instance, counts against `maxVoluntaryDrains` unless a person asked for
 * it.
 */
export function withinRation(ending: Decision, node: Node, snapshot: Snapshot): Decision {
  const [action] = ending.actions;
  if (action?.kind !== 'update-machine' && action?.kind !== 'terminate' && action?.kind !== 'stop') return ending;
  const isAskedFor =
    action.kind === 'stop' ? action.isAskedFor : machineOf(snapshot)?.record?.requestedAt !== undefined;
  if (!isSilent(node) || !mayBeRunning(snapshot.proof) || isAskedFor) return ending;
  if (canHavePlace(node, snapshot)) return { ...ending, actions: [{ ...action, needsPlace: true }] };
  return decision({ blockers: [about(snapshot, { kind: 'no-place' }, node.record?.cordon?.at)] });
}
