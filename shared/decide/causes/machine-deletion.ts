import { decision, machineOf, type Snapshot } from '../../model/decision.js';
import { isOpen } from '../facts/causes.js';
import { holdNode } from '../machines/node-hold.js';
import { type CausePolicy, haveSameOccurrence, ROUTINE_CHECK, USUAL_OUTCOMES } from './policy.js';

/** A Machine is being deleted, and our pre-drain hook makes its controller wait while we drain in safe order. */
export const MACHINE_DELETION: CausePolicy = {
  find: hookedMachineUid,
  isBackedByFacts: (snapshot) => hookedMachineUid(snapshot) !== undefined,
  isSame: haveSameOccurrence,
  isRevised: false,
  isAboutInstance: true,
  outlivesNode: false,
  merge: (known, incoming) => (isOpen(known) ? known : incoming),

  standing: () => 'asked',
  takesPlace: false,
  safeguards: () => ['machine'],
  ownWait: () => undefined,
  followsMachine: true,

  beginsAt: () => 0,
  countsFrom: ({ since }) => since,
  hasWorkSince: ({ since }) => since,
  // The time limit of our hook is not a deadline for budgets. After it, the controller's own drain goes on and honours
  // them.
  turningPoints: () => [],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: () => true,
  waitsForWedgedPods: false,
  outwaitsSurges: false,

  endsWithDrain: () => false,
  ending(_cause, { isComplete }, snapshot) {
    const machine = machineOf(snapshot);
    return isComplete && machine
      ? decision({ actions: [holdNode(snapshot) ?? { kind: 'remove-hook', machine }] })
      : undefined;
  },
  refresh: (cause, _node, snapshot) =>
    !snapshot.machine || hookedMachineUid(snapshot) === cause.occurrence ? cause : undefined,
  // The Machine's own record says whether it was undone.
  remembersUndo: false,

  task: {
    asksAws: true,
    instanceCheck: () => ROUTINE_CHECK,
    comesInWaves: true,
    hurriesFor: 0,
    outcomes: USUAL_OUTCOMES,
  },
};

function hookedMachineUid(snapshot: Snapshot): string | undefined {
  const machine = machineOf(snapshot);
  return machine?.hasOurHook && machine.deletedAt !== undefined && !machine.record?.undone ? machine.uid : undefined;
}
