import { hasPowers } from '../../model/powers.js';
import type { CausePolicy, TaskPolicy } from './policy.js';
import { ROUTINE_CHECK } from './policy.js';

// What most causes answer. A question that bears on safety has no answer here, so `tsc` makes each cause give its own:
// which facts confirm it, which nodes it spares, how it drains, what it overrides, and when it is over.

export const USUAL_TASK: TaskPolicy = {
  asksAws: true,
  instanceCheck: () => ROUTINE_CHECK,
  comesInWaves: false,
  hurriesFor: 0,
  outcomes: { drained: 'drained', restored: 'restored', refused: 'refused' },
};

/** A task that runs with only a kubeconfig. */
export const TASK_WITHOUT_AWS: TaskPolicy = { ...USUAL_TASK, asksAws: false, instanceCheck: () => undefined };

const USUAL = {
  find: () => undefined,
  describe: () => ({}),
  isSame: (known, incoming) => known.occurrence === incoming.occurrence,
  isRevised: false,
  outlivesNode: false,
  merge: (known) => known,
  takesPlace: false,
  ownWait: () => undefined,
  obeys: 'nothing',
  treatmentOf: (cause, { config }) =>
    config.replaceOn.some((kind) => kind === cause.kind) && hasPowers(cause) ? 'replace' : undefined,
  mayAskForRoll: hasPowers,
  notes: () => [],
  followsMachine: false,
  beginsAt: () => 0,
  countsFrom: ({ since }) => since,
  hasWorkSince: ({ since }) => since,
  turningPoints: () => [],
  waitsForJobs: (_cause, { config }) => config.waitForJobs,
  waitsForWedgedPods: false,
  outwaitsSurges: false,
  endsWithDrain: () => true,
  ending: () => undefined,
  remembersUndo: true,
  task: USUAL_TASK,
} satisfies Partial<CausePolicy>;

type Base = Pick<CausePolicy, keyof typeof USUAL | 'standing'>;

/** AWS takes the instance whatever drainward does. */
export const IMPOSED: Base = { ...USUAL, standing: () => 'imposed' };

/** drainward could also wait, so `maxVoluntaryDrains` and the calendar apply. */
export const VOLUNTARY: Base = { ...USUAL, standing: () => 'voluntary', takesPlace: true, obeys: 'calendar' };

/** A person or another controller has asked for it. */
export const ASKED: Base = { ...USUAL, standing: () => 'asked' };
