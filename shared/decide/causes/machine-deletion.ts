import { decision, machineOf, type Snapshot } from '../../model/decision.js';
import { isOpen } from '../facts/causes.js';
import { holdNode } from '../machines/node-hold.js';
import { decideMachine, isTrapped } from '../machines/rungs.js';
import { whyRulesUnknown } from '../machines/terms.js';
import { ASKED, USUAL_TASK } from './bases.js';
import type { CausePolicy } from './policy.js';

/** A Machine is being deleted, and our pre-drain hook makes its controller wait while we drain in safe order. */
export const MACHINE_DELETION: CausePolicy = {
  ...ASKED,
  find: hookedMachineUid,
  isBackedByFacts: (snapshot) => hookedMachineUid(snapshot) !== undefined,
  isAboutInstance: true,
  merge: (known, incoming) => (isOpen(known) ? { ...known, force: known.force || incoming.force } : incoming),

  safeguards: () => ['machine'],
  ownWait: (_cause, snapshot) => whyRulesUnknown(snapshot),
  followsMachine: true,

  // The time limit of our hook is not a deadline for budgets. After it, the controller's own drain goes on and honours
  // them.
  turningPoints: () => [],

  drain: 'orderly',
  // `finish --force` is stored with this cause if the Machine cannot be written.
  overridesBudgets: ({ force }) => force === true,
  isCertain: () => true,
  // Once the hook has gone, the controller evicts what is left all at once.
  waitsForJobs(_cause, snapshot) {
    const { node, config, now } = snapshot;
    const left = (machineOf(snapshot)?.deletedAt ?? now) + config.maxDrainTime - (node?.record?.cordon?.at ?? now);
    return Math.min(config.waitForJobs, left / 2);
  },

  endsWithDrain: () => false,
  ending(_cause, drain, snapshot) {
    const machine = machineOf(snapshot);
    if (!drain.isComplete || !machine) return undefined;
    if (!isTrapped(machine, snapshot))
      return decision({ actions: [holdNode(snapshot) ?? { kind: 'remove-hook', machine }] });
    return decideMachine(snapshot, machine, drain);
  },
  refresh: (cause, _node, snapshot) =>
    !snapshot.machine || hookedMachineUid(snapshot) === cause.occurrence ? cause : undefined,
  // The Machine's own record says whether it was undone.
  remembersUndo: false,

  task: { ...USUAL_TASK, comesInWaves: true },
};

function hookedMachineUid(snapshot: Snapshot): string | undefined {
  const machine = machineOf(snapshot);
  return machine?.hasOurHook && machine.deletedAt !== undefined && !machine.record?.undone ? machine.uid : undefined;
}
