import type { Machine } from '../../model/cluster.js';
import { type Decision, machineOf, type Snapshot } from '../../model/decision.js';
import { isOpen } from '../facts/causes.js';
import { decideMachine } from '../machines/rungs.js';
import { whyRulesUnknown } from '../machines/terms.js';
import { ASKED } from './bases.js';
import type { CausePolicy } from './policy.js';

/** A Machine has been deleting for `stuckAfter`, or a person has asked for it to be finished. */
export const STUCK_MACHINE: CausePolicy = {
  ...ASKED,
  find: stuckMachineUid,
  isBackedByFacts: ({ machine }) => machine !== undefined,
  isAboutInstance: true,
  // Only the Machine's record remembers an `undo`, so a cause that has ended on the Node can start again.
  merge: (known, incoming) => (isOpen(known) ? known : incoming),

  safeguards: () => ['machine', 'machine-kind'],
  ownWait: (_cause, snapshot) => whyRulesUnknown(snapshot),
  followsMachine: true,

  hasWorkSince: ({ since }, snapshot) =>
    Math.min(since, (machineOf(snapshot)?.deletedAt ?? snapshot.now) + snapshot.config.stuckAfter),

  drain: 'orderly',
  overridesBudgets: (_cause, snapshot) => machineOf(snapshot)?.record?.force === true,
  isCertain: () => true,
  // The Machine's own controller has been evicting them already.
  waitsForJobs: () => 0,

  endsWithDrain: () => false,
  ending(_cause, drain, snapshot) {
    const machine = machineOf(snapshot);
    return drain.isComplete && machine ? decideMachine(snapshot, machine, drain) : undefined;
  },
  refresh: (cause, _node, snapshot) =>
    !snapshot.machine || stuckMachineUid(snapshot) === cause.occurrence ? cause : undefined,
  remembersUndo: false,
};

export function isStuck({ deletedAt, record }: Machine, { now, config }: Pick<Snapshot, 'now' | 'config'>): boolean {
  if (deletedAt === undefined || record?.undone) return false;
  return (
    record?.requestedAt !== undefined || record?.handedOverAt !== undefined || now >= deletedAt + config.stuckAfter
  );
}

export function isBeingFinished({ unfinished }: Decision): boolean {
  return unfinished.includes('stuck-machine');
}

function stuckMachineUid(snapshot: Snapshot): string | undefined {
  const machine = machineOf(snapshot);
  return machine && isStuck(machine, snapshot) ? machine.uid : undefined;
}
