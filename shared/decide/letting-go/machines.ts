import type { Blocker } from '../../model/blocker.js';
import type { Machine } from '../../model/cluster.js';
import {
  combine,
  type Decision,
  type FinalizerAction,
  isMachineAction,
  type MachineAction,
  machineOf,
  type Snapshot,
} from '../../model/decision.js';
import { isDead } from '../facts/instances.js';
import { kindOf, machineObject } from '../facts/machine-kinds.js';
import { isSingleNode } from '../facts/nodes.js';
import { isReportOnly } from '../facts/pause.js';
import { about } from '../facts/subject.js';
import { isStaleTwin } from '../facts/twins.js';
import { holdEndsAt, unholdNode } from '../machines/node-hold.js';
import { machineRefusal } from '../machines/refusals.js';
import { isGuarded } from '../rules/scope.js';

// Our Machine hook and our Node finalizer make another controller wait, so they must never be left behind. They are
// removed even during a pause, in report mode, and when their key has been turned off.

/** When our hook is removed from a deleting Machine, whether or not the drain has finished. */
export function hookEndsAt(machine: Machine | undefined, { config }: Pick<Snapshot, 'config'>): number | undefined {
  return machine?.hasOurHook && machine.deletedAt !== undefined ? machine.deletedAt + config.maxDrainTime : undefined;
}

/** Whether drainward would drain this Machine's node if it were deleted. */
export function deservesHook(machine: Machine, snapshot: Snapshot): boolean {
  const { config, profile, nodes, node } = snapshot;
  const isOn =
    config.machineHook &&
    isGuarded('machine-deletion', snapshot) &&
    kindOf(machine).hasHooks &&
    (machine.kind === 'openshift' || config.machineKinds.includes(machine.kind));
  return isOn && !isReportOnly(profile) && !machineRefusal(machine, node) && !isSingleNode(nodes, profile);
}

/** The write that takes our Machine hook or our Node finalizer away, if its time has come. */
export function lettingGo(snapshot: Snapshot): MachineAction | FinalizerAction | undefined {
  const { now, node } = snapshot;
  const machine = machineOf(snapshot);
  if (machine?.hasOurHook && !(node && isStaleTwin(node, snapshot.nodes))) {
    const endsAt = hookEndsAt(machine, snapshot);
    const isOver = endsAt !== undefined && (now >= endsAt || !node);
    if (isOver || !deservesHook(machine, snapshot)) return { kind: 'remove-hook', machine };
  }
  const isUnneeded =
    isReportOnly(snapshot.profile) || (node?.deletedAt === undefined && snapshot.isMachineDeleting === false);
  return isUnneeded || now >= (holdEndsAt(snapshot) ?? Number.POSITIVE_INFINITY) ? unholdNode(node) : undefined;
}

/** Keeps the runner going while our hook or our finalizer holds up a deletion, so that it is removed on time. */
export function whileHolding(snapshot: Snapshot): Partial<Decision> {
  const machine = machineOf(snapshot);
  const [hookEnd, holdEnd] = [hookEndsAt(machine, snapshot), holdEndsAt(snapshot)];
  const wakeAt = [hookEnd, holdEnd].filter((time) => time !== undefined);
  if (holdEnd === undefined) return { wakeAt };
  const state = snapshot.proof?.state ?? 'unknown';
  const blockers = isDead(snapshot.proof)
    ? []
    : [about(snapshot, { kind: 'instance-unconfirmed', state }, snapshot.node?.deletedAt)];
  return { wakeAt, blockers, unfinished: ['restore'] };
}

/** A write that the Machine's webhook has just refused is a blocker, until it is time to try it again. */
export function unlessRefused<Made extends Decision>(made: Made, snapshot: Snapshot): Made {
  const { machineRefusal: refusal, now } = snapshot;
  const write = made.actions.find(isMachineAction);
  if (!write || !refusal || now >= refusal.retryAt) return made;
  const { message, since, retryAt } = refusal;
  const blocker: Blocker = { kind: 'machine-unwritable', message, object: machineObject(write.machine), since };
  const actions = made.actions.filter((action) => action !== write);
  return {
    ...made,
    ...combine({ ...made, actions }, { blockers: [blocker], wakeAt: [retryAt], unfinished: ['restore'] }),
  };
}
