import { calendarOf, whyClosed } from '../../decide/facts/calendar.js';
import { groupBy } from '../../group.js';
import type { CalendarReason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Roll, RollTurn, Terms } from '../../model/roll.js';
import { causeOfRoll, drainCauseOf, isUnderWay, lapsedTurns, nodeOfTurn } from './scene.js';

// What a person's command makes of the stored roll, before the decisions take over.

export function waitingTurn({
  name,
  uid,
  instanceId,
  zone,
}: Pick<RollTurn, 'name' | 'uid' | 'instanceId' | 'zone'>): RollTurn {
  return { name, uid, instanceId, zone };
}

/** The nodes are taken zone by zone. `earlier` is being cancelled or started over, and its nodes may be out still. */
export function newRoll(
  terms: Terms,
  chosen: readonly Node[],
  nodes: readonly Node[],
  now: number,
  earlier?: Roll,
): Roll {
  const taken = earlier?.finished?.flatMap(({ by }) => by?.id ?? []) ?? [];
  const begun = (earlier ? resumedRoll(earlier, terms, nodes, now).left : []).flatMap((stored): RollTurn[] => {
    // The finished turns are forgotten, but their replacements must not be taken for another's.
    const replacement = stored.replacement && { ...stored.replacement, known: [...stored.replacement.known, ...taken] };
    const turn = { ...stored, replacement };
    const node = nodeOfTurn(turn, nodes);
    if (earlier?.isCancelled && turn.replacement) return [{ ...turn, backOut: { at: now } }];
    if (earlier?.isCancelled && terms.treatment === 'replace') return [];
    if (earlier?.isCancelled) return node && drainCauseOf(node) ? [{ ...turn, phase: 'starting' }] : [];
    // Starting over is the way out of a wait for something that will never be back.
    const before = turn.before && { ...turn.before, daemons: [], drivers: [], balancers: [] };
    return turn.phase ? [{ ...turn, moved: [], before }] : [];
  });
  const others = chosen.filter((node) => !sharesNodes({ left: begun }, [node]));
  const inOrder = [...groupBy(others, ({ zone = '' }) => zone).values()].flat().map(waitingTurn);
  const windows = terms.windows ?? (earlier?.isCancelled ? undefined : earlier?.terms?.windows);
  const left = [...begun, ...inOrder];
  return { version: 2, startedAt: now, updatedAt: now, terms: { ...terms, windows }, done: 0, left };
}

/** Lifts every stop, takes the new flags, and checks each turn against its Node instead of trusting what was stored. */
export function resumedRoll(roll: Roll, terms: Terms, nodes: readonly Node[], now: number): Roll {
  const { finished = [] } = roll;
  const lapsed = lapsedTurns({ terms, finished }, (turn) => nodeOfTurn(turn, nodes));
  const left = [...lapsed.map(waitingTurn), ...roll.left].map(({ stop, ...stored }): RollTurn => {
    const node = nodeOfTurn(stored, nodes);
    const isDrainedAgain = stop?.outcome === 'undone' && node !== undefined && drainCauseOf(node) !== undefined;
    const before = stored.before && isDrainedAgain ? { ...stored.before, keepsDrain: true } : stored.before;
    const turn = { ...stored, before, zone: stored.zone ?? node?.zone } as RollTurn;
    const { phase, replacement, backOut } = turn;
    if (terms.treatment === 'replace') {
      const isUngrown = replacement && replacement.grownAt === undefined && !replacement.call && !replacement.member;
      return {
        ...turn,
        backOut: backOut && { ...backOut, stop: undefined },
        replacement: isUngrown ? undefined : replacement,
      };
    }
    // A claimed command may be running still, whatever has become of its node.
    if (!phase || (turn.claim && terms.treatment === 'exec')) return turn;
    // Version 1 kept no times.
    const isTreated = phase === 'running' || phase === 'ran';
    const dated = {
      beganAt: now,
      ...(isTreated && { treatedAt: roll.updatedAt }),
      ...(phase === 'ran' && { ranAt: now }),
      ...turn,
    };
    const isHeld = !node || node.uid !== turn.uid || phase === 'returning' || drainCauseOf(node) !== undefined;
    if (isHeld) return phase === 'draining' ? { ...dated, phase: 'starting' } : dated;
    if (phase === 'starting') return dated;
    const hasHadItsTreatment = phase === 'ran' && (!terms.waitsForReboot || node.bootId !== turn.bootId);
    return hasHadItsTreatment ? { ...dated, phase: 'returning', backAt: now } : waitingTurn(turn);
  });
  return {
    ...roll,
    version: 2,
    terms: {
      ...terms,
      windows: terms.windows ?? roll.terms?.windows,
      asker: terms.asker?.reason ? terms.asker : (roll.terms?.asker ?? terms.asker),
    },
    done: roll.done - lapsed.length,
    finished: finished.filter((turn) => !lapsed.includes(turn)),
    left,
  };
}

/**
 * Keeps only the turns whose nodes are to be put back. A node whose treatment has begun may be rebooting or half
 * changed, so it is left drained.
 */
export function cancelledRoll(roll: Roll, isRemote?: boolean): { roll: Roll; leftDrained: RollTurn[] } {
  // A drain of a node that has been undone is somebody else's.
  const begun = roll.left.filter(({ phase, stop }) => phase && stop?.outcome !== 'undone');
  const leftDrained = begun.filter(({ bootId, treatedAt }) => (bootId ?? treatedAt) !== undefined);
  const left = begun
    .filter((turn) => !leftDrained.includes(turn))
    .map(
      (turn): RollTurn => ({
        ...turn,
        phase: roll.terms?.treatment === 'replace' ? turn.phase : 'returning',
        stop: undefined,
      }),
    );
  const terms = roll.terms ?? { targets: [], treatment: 'drain', maxUnavailable: '1' };
  return {
    roll: { ...roll, version: 2, terms: { ...terms, isRemote: terms.isRemote || isRemote }, isCancelled: true, left },
    leftDrained,
  };
}

/** Whether a cause has asked for the roll, and has ended before its node was retired or put back. */
export function hasLostItsCause({ terms, left, isCancelled }: Roll, nodes: readonly Node[]): boolean {
  if (!terms?.cause || isCancelled) return false;
  return left.some((turn) => {
    const node = nodeOfTurn(turn, nodes);
    const { replacement, phase, stop } = turn;
    const isTooLate = (replacement?.call ?? replacement?.shrunkAt) !== undefined || (phase === 'returning' && !stop);
    return node ? !isTooLate && !causeOfRoll(terms, node) : stop !== undefined;
  });
}

export function whyNoNextNode({ terms }: Roll, cluster: Snapshot): CalendarReason | undefined {
  const { windows = terms?.windows, freezes } = calendarOf(cluster);
  const closed = terms?.now ? undefined : whyClosed({ windows, freezes }, cluster.now);
  return closed && { ...closed, isOfRoll: true };
}

/** When the roll goes on, if it only waits for the calendar. It needs no runner until then. */
export function restsUntil(roll: Roll, cluster: Snapshot): number | undefined {
  const isIdle = roll.left.length > 0 && !roll.left.some(({ phase, stop }) => phase ?? stop);
  return isIdle ? whyNoNextNode(roll, cluster)?.until : undefined;
}

export function hasWorkNow(roll: Roll, cluster: Snapshot): boolean {
  if (roll.left.some(isUnderWay) || hasLostItsCause(roll, cluster.nodes)) return true;
  return !roll.left.some(({ stop }) => stop) && restsUntil(roll, cluster) === undefined;
}

/** Nobody sits by a roll that a cause has asked for, so the functions take it up wherever it began. */
export function isForFunctions({ terms }: Roll): boolean {
  return terms?.isRemote === true || terms?.cause !== undefined;
}

/** Makes the turns of these nodes take their extra instances back. Returns undefined if none of them is being replaced. */
export function undoneRoll(roll: Roll, nodes: readonly Node[], now: number): Roll | undefined {
  const isUndone = (turn: RollTurn): boolean => turn.phase !== undefined && nodeOfTurn(turn, nodes) !== undefined;
  if (roll.terms?.treatment !== 'replace' || !roll.left.some(isUndone)) return undefined;
  const backOut = { at: now, stop: { outcome: 'undone' } } as const;
  return { ...roll, left: roll.left.map((turn) => (isUndone(turn) ? { ...turn, stop: undefined, backOut } : turn)) };
}

/** Whether the roll has any of these nodes, done or not. A replacement counts until its turn is over. */
export function sharesNodes({ left, finished = [] }: Pick<Roll, 'left' | 'finished'>, nodes: readonly Node[]): boolean {
  const ids = new Set(nodes.flatMap(({ uid, instanceId }) => [uid, instanceId ?? uid]));
  const extras = left.flatMap(({ replacement }) => replacement?.member?.instanceId ?? []);
  return (
    [...left, ...finished].some(({ uid, instanceId }) => ids.has(uid) || ids.has(instanceId ?? uid)) ||
    extras.some((id) => ids.has(id))
  );
}
