import { isStuckMachine, recordedCauses } from '../../decide/facts/causes.js';
import { podObject } from '../../decide/facts/pods.js';
import { wedgedAfter } from '../../decide/facts/wedged.js';
import { isBeingFinished, isStuck, takeOverAt } from '../../decide/index.js';
import type { Machine } from '../../model/cluster.js';
import type { Decision, Snapshot } from '../../model/decision.js';
import { RUNG_NAMES } from './rungs.js';

export interface NextRung {
  readonly rung: 1 | 2 | 3;
  readonly what: string;
  /** Not known while a blocker holds it. */
  readonly at?: number;
}

/**
 * The next step in finishing a deleting Machine. `decision` must have been made as if the Machine were stuck already.
 */
export function nextRung(machine: Machine, snapshot: Snapshot, decision: Decision): NextRung | undefined {
  const { now, config, node } = snapshot;
  const isLeftAlone = machine.record?.undone || !isBeingFinished(decision);
  if (isLeftAlone || decision.blockers.some(({ kind }) => kind === 'finalizers')) return undefined;
  const isHeld = decision.blockers.some(({ kind }) =>
    ['machine-hook', 'machine-paused', 'machine-unwritable', 'paused'].includes(kind),
  );
  const next = (rung: NextRung['rung'], at: number | undefined): NextRung => ({
    rung,
    what: RUNG_NAMES[rung],
    at: isHeld ? undefined : at,
  });
  const takeOver = takeOverAt(machine, snapshot);
  if (takeOver !== undefined) return next(3, takeOver);
  const startsAt =
    isStuck(machine, snapshot) || machine.hasOurHook ? now : (machine.deletedAt ?? now) + config.stuckAfter;
  if (node && !recordedCauses(node).some(isStuckMachine)) return next(1, startsAt);
  const ends = decision.blockers.map((blocker) => {
    const pod = snapshot.contents?.pods.find((each) => podObject(each) === blocker.object);
    if (pod && blocker.kind === 'terminating') return wedgedAfter(pod, snapshot);
    return ('until' in blocker ? blocker.until : undefined) ?? Number.NaN;
  });
  const at = Math.max(startsAt, ...ends);
  return next(2, Number.isNaN(at) ? undefined : at);
}
