import { closed, isOpen, recordedCauses } from '../../decide/facts/causes.js';
import { afterUpdate, updateFor } from '../../decide/facts/marks.js';
import { isOurTaint, standingCordon } from '../../decide/facts/nodes.js';
import { decide, manualCause, refreshCauses } from '../../decide/index.js';
import type { Blocker, Reason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import type { NodeUpdate, Snapshot } from '../../model/decision.js';
import type { FinishedTurn, RollStep, RollTurn } from '../../model/roll.js';
import { decideEndOfDrain } from '../../reconcile/pure/undo.js';
import { machineFor } from '../../targets/pairing.js';
import { tally } from './progress.js';
import { causeOfRoll, drainCauseOf, type OpenScene, type RollAction, type TurnDecision } from './scene.js';
import type { Lack } from './whole.js';

// The steps that every treatment takes in the same way.

export function waitFor(
  step: RollStep,
  reason: Reason,
  { name, beganAt = 0 }: RollTurn,
  wakeAt?: number,
): TurnDecision {
  return { step, blockers: [{ ...reason, object: `node/${name}`, since: beganAt }], wakeAt };
}

export function waitWhile(
  step: RollStep,
  lacks: readonly Lack[],
  turn: RollTurn,
  node?: Node,
): TurnDecision | undefined {
  const blockers = lacks.flatMap((lack) => lack.blockers);
  const actions = lacks.flatMap(({ questions }) =>
    questions.map((question): RollAction => ({ kind: 'ask', question, turn, node })),
  );
  return blockers.length + actions.length > 0 ? { step, blockers, actions } : undefined;
}

export function finishTurn(
  turn: RollTurn,
  outcome: FinishedTurn['outcome'],
  { roll, cluster: { now } }: OpenScene,
): TurnDecision {
  const { name, uid, instanceId, beganAt = now, replacement } = turn;
  const left = roll.left.filter((each) => each !== turn);
  if (roll.isCancelled) return { step: 'recovering', actions: [{ kind: 'store', roll: { ...roll, left } }] };
  const by = replacement?.member?.id === replacement?.retiring?.id ? undefined : replacement?.member;
  const finished = [...(roll.finished ?? []), { name, uid, instanceId, outcome, by }];
  const turnTime = Math.round(((roll.turnTime ?? 0) * (finished.length - 1) + now - beganAt) / finished.length);
  const next = { ...roll, left, finished, done: roll.done + 1, lastDoneAt: now, turnTime };
  return {
    step: 'recovering',
    actions: [{ kind: 'store', roll: next, about: name, text: `done with node/${name}: ${tally(next)}` }],
  };
}

function snapshotOf(node: Node, { cluster, machines }: OpenScene): Snapshot {
  const isMachineDeleting = machineFor(node, machines)?.deletedAt !== undefined;
  return { ...cluster, node, instanceId: node.instanceId, isMachineDeleting };
}

/**
 * The write that gives the Node the roll's cause, or undefined if it has that. The drain then needs no cause of its own,
 * so a late copy of the roll cannot begin one.
 */
export function recording(node: Node, scene: OpenScene): RollAction[] | undefined {
  const { roll, cluster } = scene;
  const { force, waitForJobs, asker } = roll.terms;
  const wanted = manualCause(
    { force, waitForJobs, asker, surge: roll.terms.surge || cluster.config.surge },
    cluster.now,
  );
  const cause = drainCauseOf(node);
  const isSame = (['force', 'surge', 'waitForJobs'] as const).every((flag) => cause?.[flag] === wanted[flag]);
  if (cause && isOpen(cause) && isSame) return undefined;
  const marks = { cordon: standingCordon(node), isOutOfService: node.taints.some(isOurTaint) };
  const causes = refreshCauses({ ...snapshotOf(node, scene), incoming: [wanted] });
  const update = updateFor(node, { ...marks, causes, staysCordoned: true });
  return update ? [{ kind: 'record', update }] : [];
}

/** Has a node with the roll's cause drained. Gives the message if that has failed. */
export function draining(node: Node, { drains }: OpenScene): RollAction[] | { failure?: string } {
  const result = drains.get(node.uid);
  if (result === 'running' || result?.outcome === 'started' || result?.outcome === 'blocked') return [];
  return result?.outcome === 'failed' ? { failure: result.message } : [{ kind: 'drain', node }];
}

function endOfCause(node: Node, { roll }: OpenScene): NodeUpdate | undefined {
  const own = causeOfRoll(roll.terms, node);
  const causes = recordedCauses(node).map((cause) => (cause === own ? closed(cause) : cause));
  return updateFor(node, { causes, cordon: standingCordon(node), isOutOfService: node.taints.some(isOurTaint) });
}

/** The one write that ends the roll's drain, and uncordons the node unless something else holds it. */
export function restoring(node: Node, scene: OpenScene): { update?: NodeUpdate; blockers: readonly Blocker[] } {
  const ended =
    scene.roll.terms.treatment === 'reboot' && scene.roll.terms.cause
      ? endOfCause(node, scene)
      : decideEndOfDrain(node, { staysCordoned: false });
  const { actions, blockers, unfinished } = decide({
    ...snapshotOf(node, scene),
    node: ended ? afterUpdate(ended) : node,
  });
  const lifted = actions.find(
    (action): action is NodeUpdate => action.kind === 'update-node' && !action.record?.cordon,
  );
  return {
    update: lifted ? { ...ended, ...lifted, node, exclude: lifted.exclude ?? ended?.exclude } : ended,
    blockers: unfinished.includes('restore') ? blockers : [],
  };
}
