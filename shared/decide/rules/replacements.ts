import type { Reason } from '../../model/blocker.js';
import type { Machine, Node } from '../../model/cluster.js';
import { type Action, machineOf, type Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { policyOf } from '../causes/index.js';
import { machineObject } from '../facts/machine-kinds.js';
import { hasBegunToDrain, newTaints } from '../facts/nodes.js';

// `replaceOn` and `repair`: a cause lets its node stay in service until another is there, or a roll is ready to reboot it.

export function whyAwaitingRoll(cause: Cause, node: Node, snapshot: Snapshot): Reason | undefined {
  const treatment = policyOf(cause).treatmentOf(cause, snapshot);
  if (!treatment || hasBegunToDrain(node) || node.shieldedBy?.letsDrain) return undefined;
  return { kind: treatment === 'reboot' ? 'awaiting-reboot' : 'awaiting-replacement' };
}

/** For a cause that waits for nothing but its roll. */
export function askingForRoll(cause: Cause, node: Node, snapshot: Snapshot): Action[] {
  const policy = policyOf(cause);
  const treatment = policy.treatmentOf(cause, snapshot);
  const mayAsk = policy.isBackedByFacts(snapshot) && policy.mayAskForRoll(cause, snapshot) && !snapshot.hasAskedForRoll;
  return treatment && mayAsk ? [{ kind: 'ask-for-roll', node, cause, treatment, needsPlace: true }] : [];
}

/** Half of the Machine hook's time is kept for the drain. */
function endOfWait(deletedAt: number, { config }: Snapshot): number {
  return deletedAt + Math.min(config.replaceTimeout, config.maxDrainTime / 2);
}

/** The Machine, if its deletion may wait for a successor. Cluster API starts none until the Machine has gone. */
export function machineAwaitingSuccessor(snapshot: Snapshot): (Machine & { deletedAt: number }) | undefined {
  const { node, config, now } = snapshot;
  const machine = machineOf(snapshot);
  if (!node || !config.replaceOn.includes('machine-deletion') || machine?.owner?.kind !== 'machineset')
    return undefined;
  const { deletedAt, hasOurHook, record } = machine;
  const mayWait = hasOurHook && record?.requestedAt === undefined && !hasBegunToDrain(node);
  return mayWait && deletedAt !== undefined && now < endOfWait(deletedAt, snapshot)
    ? { ...machine, deletedAt }
    : undefined;
}

export function whyAwaitingSuccessor(node: Node, snapshot: Snapshot): Reason | undefined {
  const { now, config, successors } = snapshot;
  const machine = machineAwaitingSuccessor(snapshot);
  if (!machine) return undefined;
  const until = endOfWait(machine.deletedAt, snapshot);
  const mayAppear = successors?.length === 0 && now < machine.deletedAt + config.timings.successorAppearsWithin;
  if (!successors || mayAppear) return { kind: 'awaiting-replacement', until };
  const starting = successors.find(
    ({ node: fresh, lacks }) => !fresh?.isReady || lacks.length > 0 || newTaints(node, fresh).length > 0,
  );
  return starting && { kind: 'awaiting-replacement', message: `${machineObject(starting.machine)} is starting`, until };
}
