// The one decision of a roll. `turn.ts` or `replace/` decides for each node that has its turn, and this file for the pool.

import { isSchedulable, leavesNoNode } from '../../decide/facts/nodes.js';
import { about } from '../../decide/facts/subject.js';
import { groupBy } from '../../group.js';
import type { Blocker } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import type { RollStep, RollTurn } from '../../model/roll.js';
import { markActions } from './marks.js';
import { cancelledRoll, hasLostItsCause, whyNoNextNode } from './opening.js';
import { mostAtOnce } from './progress.js';
import { decideReplacing } from './replace/index.js';
import {
  isUnderWay,
  lapsedTurns,
  type NodeFinder,
  nodeOfTurn,
  type OpenScene,
  type RollAction,
  type Scene,
  storing,
  type TurnDecision,
  whyHeld,
} from './scene.js';
import { decideTurn, resultOfTreatment } from './turn.js';

export interface RollDecision {
  /** The writes among them must be made in this order, and each is decided again after the one before. */
  readonly actions: readonly RollAction[];
  /** By the name of the node whose turn they hold up. */
  readonly blockers: ReadonlyMap<string, readonly Blocker[]>;
  readonly steps: ReadonlyMap<string, RollStep>;
  readonly wakeAt: number;
  /** Nothing is left to wait for, because the roll has ended or has stopped. */
  readonly isOver: boolean;
}

/** Says what a roll does next. */
export function decideRoll(given: Scene): RollDecision {
  const { roll } = given;
  const nodeOf = finder(given.cluster.nodes);
  const marks = markActions(given, nodeOf);
  if (!roll?.terms)
    return {
      actions: marks,
      blockers: new Map(),
      steps: new Map(),
      wakeAt: Number.POSITIVE_INFINITY,
      isOver: marks.length === 0,
    };

  const scene = given as OpenScene;
  const { onlyBacksOut } = scene;
  const decideFor = roll.terms.treatment === 'replace' ? decideReplacing : decideUnlessHeld;
  const own = roll.left.filter((turn) => isUnderWay(turn) && (!onlyBacksOut || roll.isCancelled || turn.backOut));
  const turns = new Map(own.map((turn) => [turn, decideFor(turn, nodeOf(turn), scene)]));
  const isBusy = [...turns.values()].some(({ isStuck }) => !(isStuck && onlyBacksOut));
  const next = onlyBacksOut ? undefined : nextTurn(scene, nodeOf);
  if (next) turns.set(...next);
  const ending: RollAction[] = roll.left.length === 0 ? [{ kind: 'store', roll: undefined }] : [];
  const actions = [
    ...(hasLostItsCause(roll, scene.cluster.nodes) ? [{ kind: 'store', roll: cancelledRoll(roll).roll } as const] : []),
    ...lapses(scene, nodeOf),
    ...marks,
    ...[...turns.values()].flatMap((turn) => turn.actions ?? []),
    ...ending,
  ];
  return {
    actions,
    blockers: new Map([...turns].map(([{ name }, { blockers = [] }]) => [name, blockers])),
    steps: new Map([...turns].map(([{ uid }, { step }]) => [uid, step])),
    wakeAt: Math.min(...[...turns.values()].map(({ wakeAt }) => wakeAt ?? Number.POSITIVE_INFINITY)),
    isOver: actions.length === 0 && !isBusy && !next,
  };
}

/** A pool may have thousands of nodes, so they are not searched once for each turn. */
function finder(nodes: readonly Node[]): NodeFinder {
  const byInstance = groupBy(nodes, ({ instanceId, name }) => instanceId ?? name);
  return (turn) => nodeOfTurn(turn, byInstance.get(turn.instanceId ?? turn.name) ?? []);
}

/** A pause holds neither a cancellation nor a stop, as it does not hold `undo`. */
function decideUnlessHeld(turn: RollTurn, node: Node | undefined, scene: OpenScene): TurnDecision {
  const decision = decideTurn(turn, node, scene);
  const hold = scene.roll.isCancelled || decision.step === 'stopped' ? undefined : whyHeld(node, scene);
  return hold ? (resultOfTreatment(turn, scene) ?? { step: decision.step, blockers: [hold] }) : decision;
}

/** A roll that only drains leaves its nodes drained, and stops if one of them no longer is. */
function lapses(scene: OpenScene, nodeOf: NodeFinder): RollAction[] {
  const { roll } = scene;
  const lapsed = lapsedTurns(roll, nodeOf);
  if (lapsed.length === 0 || roll.isCancelled || whyHeld(undefined, scene)) return [];
  const finished = roll.finished?.filter((turn) => !lapsed.includes(turn));
  const stopped = lapsed.map(
    ({ name, uid, instanceId }): RollTurn => ({
      name,
      uid,
      instanceId,
      zone: nodeOf({ name, uid, instanceId })?.zone,
      stop: { outcome: 'undone' },
    }),
  );
  return [
    { kind: 'store', roll: { ...roll, finished, done: roll.done - lapsed.length, left: [...stopped, ...roll.left] } },
  ];
}

/** The turn that begins next, if the roll has room for one. The nodes that are out together are of one zone. */
function nextTurn(scene: OpenScene, nodeOf: NodeFinder): [RollTurn, TurnDecision] | undefined {
  const { roll, cluster } = scene;
  const out = roll.left.filter(({ phase }) => phase);
  const replaces = roll.terms.treatment === 'replace';
  // A bad image must cost only one instance.
  const isProven =
    roll.finished?.some(({ outcome }) => outcome === 'replaced') || out.some(({ replacement }) => replacement?.isWhole);
  if (
    roll.left.some(({ stop, backOut }) => stop ?? backOut?.stop) ||
    out.length >= (replaces && !isProven ? 1 : mostAtOnce(roll))
  )
    return undefined;
  const turn = roll.left.find(({ phase, zone }) => !phase && out.every((other) => other.zone === zone));
  if (!turn) return undefined;
  const waiting = (blocker?: Blocker, wakeAt?: number): [RollTurn, TurnDecision] => [
    turn,
    { step: 'waiting', blockers: blocker && [blocker], wakeAt },
  ];
  const node = nodeOf(turn);
  const snapshot = { ...cluster, node };
  const hold = whyHeld(node, scene);
  if (hold || !scene.mayBegin) return waiting(hold);
  const closed = whyNoNextNode(roll, cluster);
  if (closed) return waiting({ ...closed, object: `node/${turn.name}`, since: roll.updatedAt }, closed.until);
  const begin = (news: Partial<RollTurn>): [RollTurn, TurnDecision] => [
    turn,
    {
      step: replaces ? 'launching' : 'draining',
      actions: [storing(roll, turn, { ...news, phase: replaces ? 'launching' : 'starting', beganAt: cluster.now })],
    },
  ];
  if (!node) return begin({});

  const until = (roll.lastDoneAt ?? Number.NEGATIVE_INFINITY) + (roll.terms.delay ?? 0);
  if (cluster.now < until) return waiting(about(snapshot, { kind: 'roll-delay', until }, roll.lastDoneAt), until);
  // Whatever --max-unavailable allows, one node stays in service.
  if (
    !replaces &&
    isSchedulable(node) &&
    leavesNoNode([node, ...out.flatMap((other) => nodeOf(other) ?? [])], cluster.nodes)
  )
    return waiting(out.length === 0 ? about(snapshot, { kind: 'last-node' }) : undefined);
  const survey = scene.answers.get(turn.uid)?.survey;
  return survey
    ? begin(survey)
    : [turn, { step: 'waiting', actions: [{ kind: 'ask', question: 'survey', turn, node }] }];
}
