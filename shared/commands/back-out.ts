import { carriesRolls } from '../config/schema.js';
import { isReportOnly } from '../decide/facts/pause.js';
import { Refused } from '../errors.js';
import type { Request } from '../events/request.js';
import { unless } from '../kubernetes/answer.js';
import { type Rolls, readRolls, swapRoll } from '../kubernetes/rolls.js';
import type { Explained } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import { type Report, reportOf } from '../model/report.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll, RollTurn } from '../model/roll.js';
import { decidingAfresh, type Observer, observing } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { explainExtras } from '../owners/extras.js';
import { counted } from '../printable.js';
import type { RollHost } from '../roll/host.js';
import { cancelledRoll, isForFunctions, sharesNodes, undoneRoll } from '../roll/pure/opening.js';
import { idOfRoll } from '../roll/pure/progress.js';
import { isRetiringOld } from '../roll/pure/replace/index.js';
import { drainCauseOf, nodeOfTurn } from '../roll/pure/scene.js';
import { RollRunner, type RollVerdict } from '../roll/runner.js';
import { isCalled } from '../targets/choice.js';
import { fix, spelledOut } from '../text/remedy.js';
import { loadTargets } from './targets.js';

// The two ways in which a person takes a roll's work back: `roll --cancel`, and `undo` of a node that is being replaced.

/** Changes a stored roll, and gives it as it was before. */
function changeRoll(
  ports: Ports,
  observer: Observer,
  key: string,
  change: (roll: Roll) => Roll | undefined,
): Promise<Roll | undefined> {
  return decidingAfresh(ports, observer, async () => {
    for (;;) {
      const rolls = await readRolls(ports.kube);
      const stored = rolls.byKey.get(key);
      const next = stored && change(stored);
      if (!next || (await swapRoll(ports.kube, rolls, key, next))) return next && stored;
    }
  });
}

/** Takes back what it can in the time that the host has. A function leaves the rest to an execution, if it may. */
async function backOut(
  ports: Ports,
  key: string,
  roll: Roll,
  host: RollHost,
): Promise<RollVerdict & { rest?: Roll; isCarried: boolean }> {
  const id = idOfRoll(key, roll);
  const verdict = await observing(ports, (own) =>
    new RollRunner(ports, own, key, { ...host, isRemote: false, onlyBacksOut: true }, id).run(),
  );
  const rest = (await readRolls(ports.kube)).byKey.get(key);
  const isCarried =
    host.handOver !== undefined &&
    rest !== undefined &&
    isForFunctions(rest) &&
    carriesRolls(ports.config) &&
    verdict.result.outcome === 'blocked';
  if (isCarried) await host.handOver?.(key, rest);
  return { ...verdict, rest, isCarried };
}

export async function cancelRolls(ports: Ports, observer: Observer, request: Request, host: RollHost): Promise<Report> {
  const { kube, config } = ports;
  if (isReportOnly(observer.snapshot().profile)) throw new Refused('The mode is report, so nothing is changed.');
  const keys = await keysToCancel(observer, await readRolls(kube), request);
  if (keys.length === 0) return reportOf({ notes: ['No unfinished roll has these nodes.'] });
  const results: Result[] = [];
  const notes: string[] = [];
  for (const key of keys) {
    const stored = await changeRoll(ports, observer, key, (roll) => cancelledRoll(roll, host.isRemote).roll);
    if (!stored) continue;
    const { result, nodes, rest, isCarried } = await backOut(ports, key, stored, host);
    await observer.nodes.refresh();
    for (const turn of cancelledRoll(stored).leftDrained) {
      const node = nodeOfTurn(turn, observer.nodes.items);
      if (!node || !drainCauseOf(node)) continue;
      const words = [
        `node/${node.name} stays cordoned, because its treatment had begun.`,
        fix('Once it is well', 'drainward', 'undo', node.name),
      ];
      notes.push(spelledOut(words, config.reach).remedy);
    }
    const extras = explainExtras(rest?.left ?? [], ports);
    const done = `${counted(stored.done, 'node')} had been done${isCarried ? ', and the functions are taking back the rest' : ''}`;
    const blockers = [...nodes.flatMap((each) => each.blockers), ...extras];
    const failure = nodes.find(({ outcome }) => outcome === 'failed');
    results.push(
      rest?.isCancelled && !isCarried
        ? { ...plainResult(result.target, failure ? 'failed' : 'blocked', failure?.message), blockers }
        : plainResult(result.target, 'cancelled', done),
    );
  }
  return reportOf({ results, notes });
}

/**
 * Tells the rolls that are replacing these nodes to keep them. The function that it gives then removes their extra
 * instances, and names those that are left, by the node's name.
 */
export async function undoReplacements(
  ports: Ports,
  observer: Observer,
  nodes: readonly Node[],
  host: RollHost,
): Promise<() => Promise<Map<string, Explained[]>>> {
  const undo = (roll: Roll): Roll | undefined => {
    const isTooLate = (turn: RollTurn): boolean =>
      isRetiringOld(turn) && (turn.replacement?.call ?? turn.replacement?.shrunkAt) !== undefined;
    const late = roll.left.find((turn) => isTooLate(turn) && nodeOfTurn(turn, nodes));
    if (late)
      throw new Refused(
        `It is too late to keep node/${late.name}, because its owner is being told to retire it. To keep the roll's other nodes, cancel the roll.`,
      );
    return undoneRoll(roll, nodes, ports.kube.now());
  };
  const rolls = [...((await readRolls(ports.kube).catch(unless(403)))?.byKey ?? [])].filter(([, roll]) => undo(roll));
  const told = new Set<string>();
  // The functions may change a roll only if they carry rolls on.
  for (const [key] of rolls) if (await changeRoll(ports, observer, key, undo).catch(unless(403))) told.add(key);
  return async () => {
    const left = new Map<string, Explained[]>();
    for (const [key, roll] of rolls) {
      const { rest, nodes: results } = told.has(key)
        ? await backOut(ports, key, roll, host)
        : { rest: roll, nodes: [] };
      for (const turn of roll.left.filter((each) => each.phase && nodeOfTurn(each, nodes))) {
        const waits = results.filter(({ target }) => target === turn.name).flatMap(({ blockers }) => blockers);
        left.set(turn.name, [
          ...waits,
          ...explainExtras(rest?.left.filter(({ uid }) => uid === turn.uid) ?? [], ports),
        ]);
      }
    }
    return left;
  };
}

/** A roll's nodes may have gone or lost their labels, so it is also found by how it was asked for. */
async function keysToCancel(observer: Observer, { byKey }: Rolls, request: Request): Promise<string[]> {
  const { targets, selector } = request;
  const keysWhere = (holds: (roll: Roll) => boolean): string[] =>
    [...byKey].filter(([, roll]) => holds(roll)).map(([key]) => key);
  const named = keysWhere(({ terms, left, finished = [] }) =>
    selector === undefined
      ? terms?.targets.some((target) => targets.includes(target)) ||
        [...left, ...finished].some(({ name: node, instanceId }) =>
          targets.some((target) => isCalled(target, { node, instanceId })),
        )
      : terms?.selector === selector,
  );
  if (named.length > 0) return named;
  const nodes = (await loadTargets(observer, request)).flatMap(({ node }) => node ?? []);
  return keysWhere((roll) => sharesNodes(roll, nodes));
}
