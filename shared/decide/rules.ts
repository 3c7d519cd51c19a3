import { SECOND } from '../config/duration.js';
import type { Blocker, Reason } from '../model/blocker.js';
import type { Machine, Node } from '../model/cluster.js';
import { machineOf, type Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { isVoluntary } from './causes.js';
import { isSingleNode, leavesNoNode } from './nodes.js';

export const PLACE_RETRY = 5 * SECOND;

export function subjectObject(snapshot: Snapshot): string {
  const machine = machineOf(snapshot);
  if (snapshot.node) return `node/${snapshot.node.name}`;
  return machine ? `machine/${machine.name}` : `instance/${snapshot.instanceId}`;
}

export function about(snapshot: Snapshot, reason: Reason, since: number = snapshot.now): Blocker {
  return { ...reason, object: subjectObject(snapshot), since };
}

/** Why nothing is done to this node, now or later. */
export function standstill(snapshot: Snapshot): Blocker | undefined {
  if (snapshot.profile.mode === 'report') return about(snapshot, { kind: 'report-mode' });
  // A node that we took out of service while it had company must still be put back.
  const isUntouched = snapshot.node && !snapshot.node.record?.cordon;
  return isUntouched && isSingleNode(snapshot.nodes, snapshot.profile)
    ? about(snapshot, { kind: 'single-node' })
    : undefined;
}

/** Why nothing is written for now. */
export function brake(snapshot: Snapshot): Blocker | undefined {
  const { state, node } = snapshot;
  if (state?.pausedAt !== undefined) return about(snapshot, { kind: 'paused', scope: 'cluster' }, state.pausedAt);
  if (node?.pausedAt !== undefined) return about(snapshot, { kind: 'paused', scope: 'node' }, node.pausedAt);
  const isNewer = node?.recordFault === 'newer' || machineOf(snapshot)?.recordFault === 'newer';
  return isNewer ? about(snapshot, { kind: 'record', fault: 'newer' }) : undefined;
}

export function machineRefusal(machine: Machine, node: Node | undefined): Reason | undefined {
  if (machine.isControlPlane || node?.isControlPlane) return { kind: 'control-plane' };
  return machine.belongsToClusterApi ? { kind: 'cluster-api' } : undefined;
}

/** Why a cause is not taken up at all. */
export function refusalOf(cause: Cause, node: Node, snapshot: Snapshot): Reason | undefined {
  const machine = machineOf(snapshot);
  if (isSingleNode(snapshot.nodes, snapshot.profile)) return { kind: 'single-node' };
  switch (cause.kind) {
    case 'dead-instance':
      if (snapshot.proof?.state !== 'stopped') return undefined;
      if (node.isControlPlane) return { kind: 'control-plane' };
      return snapshot.proof.isHibernating ? { kind: 'hibernating' } : undefined;
    case 'stuck-machine':
      return machine && machineRefusal(machine, node);
    case 'autoscaler':
      return (machine && machineRefusal(machine, node)) ?? keepsCluster(node, snapshot);
    case 'manual':
    case 'rebalance':
      return keepsCluster(node, snapshot);
    default:
      return undefined;
  }
}

function keepsCluster(node: Node, { nodes }: Snapshot): Reason | undefined {
  if (node.isControlPlane) return { kind: 'control-plane' };
  const hasBegun = node.record?.cordon !== undefined && node.isCordoned;
  return !hasBegun && leavesNoNode([node], nodes) ? { kind: 'last-node' } : undefined;
}

export function preDrainHold(machine: Machine | undefined): Blocker | undefined {
  if (machine?.deletedAt === undefined || machine.preDrainHooks.length === 0) return undefined;
  const object = `machine/${machine.name}`;
  return { kind: 'machine-hook', stage: 'preDrain', hooks: machine.preDrainHooks, object, since: machine.deletedAt };
}

/** Why a cause that has been taken up must wait. */
export function holdOf(cause: Cause, node: Node, snapshot: Snapshot): Blocker | undefined {
  const { now, placeRefusedAt } = snapshot;
  if (cause.kind === 'stuck-machine' || cause.kind === 'autoscaler') return preDrainHold(machineOf(snapshot));
  if (!isVoluntary(cause, snapshot)) return undefined;
  const isWaitingForPlace = placeRefusedAt !== undefined && now < placeRefusedAt + PLACE_RETRY && !node.record?.cordon;
  const reason: Reason | undefined =
    keepsCluster(node, snapshot) ??
    (node.isUpdating ? { kind: 'node-updating' } : undefined) ??
    (node.refusesDisruption ? { kind: 'node-do-not-disrupt' } : undefined) ??
    (isWaitingForPlace ? { kind: 'no-place' } : undefined);
  return reason && about(snapshot, reason, cause.since);
}
