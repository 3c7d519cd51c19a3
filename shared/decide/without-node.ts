import { combine, type Decision, machineOf, type Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { completeHook, decideHookWithoutNode, waitingHook } from './causes/hook.js';
import { policyOf } from './causes/index.js';
import { isStuck } from './causes/stuck-machine.js';
import { earliestDeadline, isOpen, isStuckMachine, ofKind } from './facts/causes.js';
import { mayBeRunning } from './facts/instances.js';
import { REGISTERS_WITHIN } from './facts/nodes.js';
import { about } from './facts/subject.js';
import { decideLostNode } from './lost-node.js';
import { machineRefusal, whyKindIsOff } from './machines/refusals.js';
import { decideMachine, isTrapped } from './machines/rungs.js';
import { whyOutOfScope } from './rules/scope.js';

/** Decides for an instance or a Machine that has no Node, because it has not joined yet or has been deleted. */
export function decideWithoutNode(snapshot: Snapshot, all: readonly Cause[]): Decision {
  const leftAlone = all.flatMap((cause) => {
    const reason = isOpen(cause) && whyOutOfScope(cause, snapshot);
    return reason
      ? [{ cause, part: combine(completeHook(waitingHook([cause], snapshot)), { notes: [about(snapshot, reason)] }) }]
      : [];
  });
  const causes = all.filter((cause) => !leftAlone.some((each) => each.cause === cause));
  return combine(
    ...leftAlone.map(({ part }) => part),
    decideLostNode(snapshot) ?? {},
    decideInstance(snapshot, causes),
    {
      notes: snapshot.leftBehind ? [snapshot.leftBehind] : [],
    },
  );
}

function decideInstance(snapshot: Snapshot, causes: readonly Cause[]): Decision {
  const joining = decideHookWithoutNode(waitingHook(causes, snapshot), snapshot);
  const lost = awaitLostNode(snapshot, causes);
  // Where both waits apply, the one for a new instance says more.
  const hook = lost && joining.blockers.length > 0 ? combine({ ...lost, blockers: [] }, joining) : (lost ?? joining);
  const machine = machineOf(snapshot);
  if (!machine) return hook;
  const stuck = [
    ...(isStuck(machine, snapshot) ? causes.filter(isStuckMachine) : []),
    ...(isTrapped(machine, snapshot) ? ofKind(causes, 'machine-deletion') : []),
  ];
  if (stuck.length === 0) return hook;
  const refusal = machineRefusal(machine, undefined) ?? whyKindIsOff(machine, snapshot);
  if (refusal) return combine(hook, { notes: [about(snapshot, refusal)] });
  return combine(hook, decideMachine(snapshot, machine), { unfinished: stuck.map(({ kind }) => kind) });
}

/** Waits briefly for a deleted Node to register again, because its pods may still be running and need the drain. */
function awaitLostNode(snapshot: Snapshot, causes: readonly Cause[]): Decision | undefined {
  const { now, nodeLostAt, proof } = snapshot;
  const waiting = causes.filter(
    (cause) => isOpen(cause) && policyOf(cause).outlivesNode && policyOf(cause).isBackedByFacts(snapshot),
  );
  if (nodeLostAt === undefined || waiting.length === 0 || !mayBeRunning(proof)) return undefined;
  const until = Math.min(nodeLostAt + REGISTERS_WITHIN, earliestDeadline(waiting) ?? Number.POSITIVE_INFINITY);
  if (now >= until) return undefined;
  const blockers = [about(snapshot, { kind: 'node-deleted', until }, nodeLostAt)];
  return combine({ blockers, wakeAt: [until], unfinished: waiting.map(({ kind }) => kind) });
}
