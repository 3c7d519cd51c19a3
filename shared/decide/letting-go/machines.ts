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
import { isSilent, isSingleNode } from '../facts/nodes.js';
import { isReportOnly, mayWrite } from '../facts/pause.js';
import { about } from '../facts/subject.js';
import { isStaleTwin } from '../facts/twins.js';
import { holdEndsAt, holdNode, unholdNode } from '../machines/node-hold.js';
import { machineRefusal } from '../machines/refusals.js';
import { whyRulesUnknown } from '../machines/terms.js';
import { isGuarded } from '../rules/scope.js';

// Our Machine hook and our Node finalizer make another controller wait, so they must never be left behind. They are
// removed even during a pause, in report mode, and when their key has been turned off.

const NEVER = Number.POSITIVE_INFINITY;

/** When our hook is removed from a deleting Machine, whether or not the drain has finished. */
export function hookEndsAt(machine: Machine | undefined, snapshot: Snapshot): number | undefined {
  if (!machine?.hasOurHook || machine.deletedAt === undefined) return undefined;
  return Math.min(machine.deletedAt + snapshot.config.maxDrainTime, yieldsAt(machine, snapshot));
}

/**
 * From when our hook would make the deletion worse than its controller alone would. No order can be kept on a silent
 * node, nor by rules that we may not read. And the owner may have limited the drain or the wait for volumes.
 */
function yieldsAt(
  { deletedAt = NEVER, drainLimit = NEVER, volumeWaitLimit = NEVER }: Machine,
  snapshot: Snapshot,
): number {
  const { node, contents } = snapshot;
  if (node && isSilent(node)) return deletedAt;
  if (contents?.drainRules?.failure?.isDenied && whyRulesUnknown(snapshot)) return deletedAt;
  return Math.min(deletedAt + drainLimit, (node?.record?.cordon?.emptyAt ?? NEVER) + volumeWaitLimit);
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

/**
 * The write that takes our Machine hook or our Node finalizer away, if its time has come. A hook that yields leaves
 * volumes attached, so the write before that one may keep the Node for them.
 */
export function lettingGo(snapshot: Snapshot): MachineAction | FinalizerAction | undefined {
  const { now, node } = snapshot;
  const machine = machineOf(snapshot);
  if (machine?.hasOurHook && !(node && isStaleTwin(node, snapshot.nodes))) {
    const endsAt = hookEndsAt(machine, snapshot);
    const removal = { kind: 'remove-hook', machine } as const;
    if (!deservesHook(machine, snapshot)) return removal;
    if (endsAt !== undefined && (now >= endsAt || !node)) {
      const hasTime = now < (machine.deletedAt ?? now) + snapshot.config.maxDrainTime;
      const mayHold = hasTime && mayWrite(snapshot) && !machine.record?.undone;
      return (mayHold && holdNode(snapshot)) || removal;
    }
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
  if (write.kind === 'remove-finalizer' && refusal.isInvalid) return made;
  const { message, since, retryAt } = refusal;
  const blocker: Blocker = { kind: 'machine-unwritable', message, object: machineObject(write.machine), since };
  const actions = made.actions.filter((action) => action !== write);
  return {
    ...made,
    ...combine({ ...made, actions }, { blockers: [blocker], wakeAt: [retryAt], unfinished: ['restore'] }),
  };
}
