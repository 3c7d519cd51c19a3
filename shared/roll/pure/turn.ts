import { REGISTERS_WITHIN } from '../../decide/facts/nodes.js';
import type { Node } from '../../model/cluster.js';
import type { Cause } from '../../model/record.js';
import type { RollStep, RollTurn } from '../../model/roll.js';
import { conditionWords } from '../../text/repair.js';
import { MINUTE } from '../../time.js';
import { whyNotAlive } from './life.js';
import { causeOfRoll, drainCauseOf, type OpenScene, storing, type TurnDecision } from './scene.js';
import { draining, finishTurn, recording, restoring, waitFor, waitWhile } from './steps.js';
import { hasRebooted, lackOfNode, lackOfPods } from './whole.js';

const FINDS_ROOM_WITHIN = MINUTE;

/** One node's turn, while its Node exists. */
interface Turning {
  readonly scene: OpenScene;
  readonly turn: RollTurn;
  readonly node: Node;
}

/** The other phases belong to `replace/`. */
const PHASES: Partial<Record<NonNullable<RollTurn['phase']>, (turning: Turning) => TurnDecision>> = {
  starting: recordCause,
  draining: drain,
  running: treat,
  ran: awaitLife,
  returning: putBack,
};

/** Decides for a turn that is under way. */
export function decideTurn(turn: RollTurn, node: Node | undefined, scene: OpenScene): TurnDecision {
  const { phase = 'starting' } = turn;
  const change = (step: RollStep, news: Partial<RollTurn>): TurnDecision => ({
    step,
    actions: [storing(scene.roll, turn, news)],
  });
  const result = resultOfTreatment(turn, scene);
  if (result) return result;
  const isOthers = turn.claim !== undefined && turn.claim.by !== scene.runner && !scene.staleClaims.has(turn.uid);
  if (isOthers && scene.roll.terms.treatment === 'exec') return waitFor('running', { kind: 'roll-claimed' }, turn);
  if (!node) return withoutNode(turn, scene);
  if (turn.lostAt !== undefined) return change('returning', { lostAt: undefined });
  // A Node that has registered again has lost its record and its cordon, through nobody's wish.
  if (node.uid !== turn.uid && phase !== 'running') {
    const renamed = { uid: node.uid, name: node.name };
    if (phase === 'starting' || phase === 'draining') return change('returning', { ...renamed, phase: 'starting' });
    const cause = drainCauseOf(node);
    if (turn.before?.keepsDrain && cause?.state !== 'drained')
      return (cause ? drain : recordCause)({ scene, turn, node });
    return change('returning', { ...renamed, phase: 'returning', backAt: scene.cluster.now });
  }
  const isHeld =
    phase === 'starting' || phase === 'returning' || node.uid !== turn.uid || causeOfRoll(scene.roll.terms, node);
  return isHeld ? (PHASES[phase] ?? recordCause)({ scene, turn, node }) : stopForUndo(turn, scene);
}

/** What this runner's own command has come to must be stored whatever else holds, even during a pause. */
export function resultOfTreatment(turn: RollTurn, scene: OpenScene): TurnDecision | undefined {
  const treated = turn.phase === 'running' && turn.claim?.by === scene.runner && scene.treatments.get(turn.uid);
  if (!treated) return undefined;
  if (treated === 'running') return { step: 'running' };
  const message = `${treated.failure}, so the node stays cordoned`;
  const news: Partial<RollTurn> = !treated.failure
    ? { phase: 'ran', ranAt: scene.cluster.now }
    : treated.isTransient
      ? {}
      : { phase: 'draining', stop: { outcome: 'failed', message } };
  return { step: 'running', actions: [storing(scene.roll, turn, { ...news, claim: undefined })] };
}

function stopForUndo(turn: RollTurn, { roll, drains, cluster }: OpenScene): TurnDecision {
  const result = drains.get(turn.uid);
  if (result === 'running') return { step: 'draining' };
  const refusal = result?.outcome === 'refused' ? result.notes[0] : undefined;
  const stop = refusal
    ? ({ outcome: 'refused', message: `${refusal.object} ${refusal.reason}` } as const)
    : ({ outcome: 'undone' } as const);
  const news: Partial<RollTurn> = turn.replacement
    ? { phase: 'launching', hasDrained: undefined, backOut: { stop, at: cluster.now } }
    : { stop, claim: undefined };
  return { step: 'stopped', actions: [storing(roll, turn, news)] };
}

function withoutNode(turn: RollTurn, scene: OpenScene): TurnDecision {
  const { roll, cluster } = scene;
  if (roll.isCancelled) return finishTurn(turn, 'gone', scene);
  // After a treatment, a kubelet may register its Node again.
  if (turn.treatedAt !== undefined) {
    if (turn.lostAt === undefined)
      return { step: 'returning', actions: [storing(roll, turn, { lostAt: cluster.now })] };
    const until = turn.lostAt + REGISTERS_WITHIN;
    if (cluster.now < until) return waitFor('returning', { kind: 'node-deleted', until }, turn, until);
  }
  return waitWhile('moving', [lackOfPods(turn, scene)], turn) ?? finishTurn(turn, 'gone', scene);
}

function recordCause({ scene, turn, node }: Turning): TurnDecision {
  const record = scene.roll.terms.cause ? undefined : recording(node, scene);
  return { step: 'draining', actions: record ?? [storing(scene.roll, turn, { phase: 'draining' })] };
}

function drain({ scene, turn, node }: Turning): TurnDecision {
  const { roll, drains, cluster, runner } = scene;
  if (drains.get(node.uid) === 'running' || causeOfRoll(roll.terms, node)?.state !== 'drained') {
    // A cause that has asked for the roll is drained by its own task.
    if (roll.terms.cause) return { step: 'draining' };
    const actions = draining(node, scene);
    if (Array.isArray(actions)) return { step: 'draining', actions };
    return {
      step: 'stopped',
      actions: [storing(roll, turn, { stop: { outcome: 'failed', message: actions.failure } })],
    };
  }

  const { treatment } = roll.terms;
  if (treatment === 'drain')
    return waitWhile('moving', [lackOfPods(turn, scene)], turn, node) ?? finishTurn(turn, 'drained', scene);
  // A reboot that was thought lost may have come late.
  if (treatment === 'reboot' && hasRebooted(node, turn))
    return { step: 'returning', actions: [storing(roll, turn, { phase: 'ran', ranAt: cluster.now })] };
  // A command may end the instance, so the pods must be safe first. A reboot can go on while they start.
  const moving =
    treatment === 'exec' && waitWhile('moving', [lackOfPods(turn, scene, { unlessRefused: true })], turn, node);
  if (moving) return moving;
  const news = {
    phase: 'running',
    claim: { by: runner, beat: 0 },
    bootId: node.bootId,
    treatedAt: cluster.now,
  } as const;
  return { step: 'running', actions: scene.mayBegin ? [storing(roll, turn, news)] : [] };
}

function treat({ scene, turn, node }: Turning): TurnDecision {
  const { roll, cluster, runner } = scene;
  if (turn.claim?.by === runner) return { step: 'running', actions: [{ kind: 'treat', turn, node }] };

  const { treatment, waitsForReboot } = roll.terms;
  const goOn = (phase: RollTurn['phase']): TurnDecision => ({
    step: 'running',
    actions: [storing(roll, turn, { phase, claim: undefined, ranAt: phase === 'ran' ? cluster.now : undefined })],
  });
  // Whoever treated the node was interrupted. Only a reboot proves that it did its work, so otherwise that is done again.
  if (node.uid !== turn.uid || (waitsForReboot && hasRebooted(node, turn))) return goOn('ran');
  const showsBy = (turn.treatedAt ?? 0) + cluster.config.timings.callShowsWithin;
  if (treatment === 'reboot' && cluster.now < showsBy)
    return waitFor('returning', { kind: 'node-not-back', awaits: 'reboot' }, turn, showsBy);
  return whileNotAlive({ scene, turn, node }, false) ?? goOn('starting');
}

/** A Node stays Ready for a while after it has been told to reboot or to end, so being Ready is not enough. */
function whileNotAlive({ scene, turn, node }: Turning, needsBoot: boolean): TurnDecision | undefined {
  const answer = scene.answers.get(turn.uid)?.life;
  const signs = { hasRebooted: hasRebooted(node, turn), commandEndedAt: turn.ranAt ?? turn.treatedAt ?? 0 };
  const doubt = answer && whyNotAlive(answer.life, { ...signs, heartbeatAt: answer.heartbeatAt });
  if (needsBoot && !signs.hasRebooted) return waitFor('returning', { kind: 'node-not-back', awaits: 'reboot' }, turn);
  if (!node.isReady) return waitFor('returning', { kind: 'node-not-back', awaits: 'ready' }, turn);
  if (!answer) return { step: 'returning', actions: [{ kind: 'ask', question: 'life', turn, node }] };
  return doubt && waitFor('returning', doubt, turn);
}

function awaitLife(turning: Turning): TurnDecision {
  const { scene, turn, node } = turning;
  const life = scene.answers.get(turn.uid)?.life?.life;
  const sign = hasRebooted(node, turn) ? 'new boot id' : 'heartbeat';
  const text =
    life?.kind === 'unknown'
      ? `node/${node.name} lives, going by its ${sign}, since AWS cannot be asked: ${life.message}`
      : undefined;
  const goOn = storing(scene.roll, turn, { phase: 'returning', backAt: scene.cluster.now }, text);
  return whileNotAlive(turning, scene.roll.terms.waitsForReboot === true) ?? { step: 'returning', actions: [goOn] };
}

function whileUnwell({ scene, turn, node }: Turning, repair: NonNullable<Cause['repair']>): TurnDecision | undefined {
  const { now, config } = scene.cluster;
  const condition = node.conditions?.find(({ type, status }) => type === repair.condition && status === repair.status);
  if (!condition) return waitWhile('recovering', [lackOfNode(turn, node, scene)], turn, node);
  const until = (turn.backAt ?? now) + config.timings.faultClearsWithin;
  if (now < until) return waitFor('recovering', { kind: 'fault-remains', condition, until }, turn, until);
  const message = `it still has ${conditionWords(condition)} after its reboot, so it stays cordoned until it is undone`;
  return { step: 'stopped', actions: [storing(scene.roll, turn, { stop: { outcome: 'failed', message } })] };
}

function putBack(turning: Turning): TurnDecision {
  const { scene, turn, node } = turning;
  const { isCancelled } = scene.roll;
  const repair = isCancelled ? undefined : causeOfRoll(scene.roll.terms, node)?.repair;
  // A cancellation leaves the cause as it is, and a repair ends only on a node that is well.
  const unwell = repair
    ? whileUnwell(turning, repair)
    : isCancelled && scene.roll.terms.cause && finishTurn(turn, 'drained', scene);
  if (unwell) return unwell;
  const { update, blockers } = turn.before?.keepsDrain ? { update: undefined, blockers: [] } : restoring(node, scene);
  if (update) {
    // Time may have passed since the evidence that led here. A node that nothing was done to needs none, as for `undo`.
    const doubt = isCancelled ? undefined : whileNotAlive(turning, false);
    return doubt ?? { step: 'returning', actions: [{ kind: 'restore', update }] };
  }
  if (isCancelled) return finishTurn(turn, 'restored', scene);
  if (blockers.length > 0) return { step: 'returning', blockers };
  if (!node.isReady) return waitFor('returning', { kind: 'node-not-back', awaits: 'ready' }, turn);
  const lacks = [lackOfNode(turn, node, scene), lackOfPods(turn, scene)];
  const waits = lacks.flatMap((lack) => lack.blockers);
  const hasNoRoom = waits.length > 0 && waits.every((wait) => wait.kind === 'not-ready-elsewhere' && wait.hasNoRoom);
  // Its pods may need the node at which the roll has stopped, and only a person can bring that back.
  if (
    hasNoRoom &&
    scene.roll.left.some(({ stop }) => stop) &&
    scene.cluster.now > (turn.backAt ?? 0) + FINDS_ROOM_WITHIN
  ) {
    const stop = { outcome: 'failed', message: 'its pods have no room while the roll is stopped' } as const;
    return { step: 'stopped', actions: [storing(scene.roll, turn, { stop })] };
  }
  return (
    waitWhile('recovering', lacks, turn, node) ?? finishTurn(turn, node.isCordoned ? 'drained' : 'restored', scene)
  );
}
