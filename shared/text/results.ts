import type { Outcome, Result } from '../model/result.js';

const OUTCOMES: Record<Outcome, string> = {
  drained: 'is drained, and stays cordoned',
  released: 'is released to Auto Scaling',
  'handed-over': 'is handed to its machine controller, and stays cordoned',
  freed: 'is down, and its pods and volumes are free',
  finished: 'is finished: its Machine is gone',
  restored: 'is restored',
  replaced: 'is replaced',
  rolled: 'is done',
  cancelled: 'is cancelled',
  scheduled: 'has work scheduled; a sweep starts its drain in time',
  gone: 'is gone',
  paused: 'is paused',
  resumed: 'is resumed',
  frozen: 'is frozen',
  thawed: 'is thawed',
  nothing: 'needs nothing',
  ignored: 'is ignored',
  reported: 'is only reported',
  started: 'is under way',
  blocked: 'is still blocked',
  refused: 'is refused',
  undone: 'was called off by somebody else',
  failed: 'failed',
};

export function headline({ target, outcome, message, notes }: Result): string {
  const isUncordoned = outcome === 'drained' && notes.some(({ kind }) => kind === 'node-unwritable');
  return `${target} ${isUncordoned ? 'is drained, but could not be cordoned' : OUTCOMES[outcome]}${message ? `: ${message}` : ''}`;
}

export function overrideSentence(budget: string): string {
  return `--force will override PodDisruptionBudget ${budget}, which kubectl's --force would not`;
}

/** Recommends `undo`, because `kubectl uncordon` leaves the label that keeps the node out of its load balancers. */
export function howToPutBack(undo: string, isInstalled: boolean): string[] {
  const warning = isInstalled
    ? 'kubectl uncordon also works, but only a deployed sweep then puts the node back in its load balancers.'
    : 'No sweep is deployed, so kubectl uncordon would leave the node out of its load balancers.';
  return [`To put it back in service: ${undo}`, warning];
}
