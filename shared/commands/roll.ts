import { createHash } from 'node:crypto';
import { isReportOnly } from '../decide/facts/pause.js';
import { whyReadOnly } from '../decide/index.js';
import { BadInput, Refused } from '../errors.js';
import type { Request } from '../events/request.js';
import { type Rolls, readRolls, swapRoll } from '../kubernetes/rolls.js';
import type { Node } from '../model/cluster.js';
import { type Report, reportOf } from '../model/report.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll, Terms } from '../model/roll.js';
import { decidingAfresh, type Observer, observing } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { counted, isoTime } from '../printable.js';
import { noteStart, targetOfRoll } from '../roll/history.js';
import type { RollHost } from '../roll/host.js';
import { cancelledRoll, newRoll, resumedRoll, sharesNodes } from '../roll/pure/opening.js';
import { commandsFor, idOfRoll, statusOfRoll, tally } from '../roll/pure/progress.js';
import { drainCauseOf, nodeOfTurn } from '../roll/pure/scene.js';
import { RollRunner } from '../roll/runner.js';
import { isCalled } from '../targets/choice.js';
import { fix, spelledOut } from '../text/remedy.js';
import { check } from './check.js';
import { refusalToDrain } from './drain.js';
import { askerOf, causeFor, loadTargets, refused } from './targets.js';

/** `exec` comes only from the command line. */
export type RollRequest = Request & { readonly exec?: string; readonly waitsForReboot?: boolean };

/** A function does not run the roll while it answers. It hands it to an execution. */
export type Roller = RollHost & { handOver?(key: string, roll: Roll): Promise<void> };

/**
 * Two commands are the same roll if they have the same targets, selector and treatment. The key is a hash, so it does
 * not reveal the command.
 */
function keyOfRoll({ targets, selector, exec, reboot }: RollRequest): string {
  const identity = JSON.stringify([targets.toSorted(), selector, exec, ...(reboot ? ['reboot'] : [])]);
  return createHash('sha256').update(identity).digest('hex').slice(0, 16);
}

/** Begins a roll, goes on with the same command's unfinished one, or cancels one. */
export async function requestRoll(
  ports: Ports,
  observer: Observer,
  request: RollRequest,
  host: Roller,
): Promise<Report> {
  if (host.isRemote && !ports.config.remoteRolls && !request.dryRun)
    throw new Refused('The functions take no rolls. Set remoteRolls: true, and run install and deploy again.');
  await observer.load({ withMachines: false });
  if (request.cancel) return cancel(ports, observer, request, host);

  const key = keyOfRoll(request);
  const terms = termsOf(request, host, await askerOf(ports, request));
  const opened = await decidingAfresh(ports, observer, () => open(ports, observer, request, terms));
  if (Array.isArray(opened)) return reportOf({ results: opened });
  const status = statusOfRoll(key, opened, {}, observer.snapshot());
  if (request.dryRun) return { ...(await foretell(ports, observer, request, opened)), roll: status };

  await noteStart(ports, key, opened);
  if (host.handOver) {
    await host.handOver(key, opened);
    return reportOf({ results: [plainResult(targetOfRoll(status.id), 'started', tally(opened))], roll: status });
  }
  const {
    nodes,
    result,
    progress = result.message,
  } = await new RollRunner(ports, observer, key, host, status.id).run();
  const isExplained = reportOf({ results: nodes }).exitCode === reportOf({ results: [result] }).exitCode;
  return reportOf({
    results: isExplained ? nodes : [...nodes, result],
    notes: isExplained ? [`${progress}.`] : [],
  });
}

function termsOf(request: RollRequest, { isRemote }: RollHost, asker: Terms['asker']): Terms {
  const { targets, selector, exec, reboot, force, surge, delay, maxUnavailable = '1' } = request;
  const treatment = reboot ? 'reboot' : exec ? 'exec' : 'drain';
  const waitsForReboot = reboot || request.waitsForReboot;
  return {
    targets: [...targets],
    selector,
    treatment,
    waitsForReboot,
    force,
    surge,
    maxUnavailable,
    delay,
    isRemote,
    asker,
  };
}

/** Stores the roll, unless that is refused. The write fails if any other roll has been stored since the check. */
async function open(ports: Ports, observer: Observer, request: RollRequest, terms: Terms): Promise<Roll | Result[]> {
  const { kube } = ports;
  const key = keyOfRoll(request);
  for (;;) {
    const rolls = await readRolls(kube);
    const stored = rolls.byKey.get(key);
    if (rolls.unreadable.includes(key) && !request.startOver)
      throw new Refused(
        'The saved progress of this roll is corrupt, or is from a newer drainward. To begin again, add --start-over.',
      );
    // The Nodes must be no older than the roll, or a turn that has just moved on would seem to have been undone.
    if (stored) await observer.nodes.refresh();
    // The command may have changed the labels that chose the nodes, or removed a node, so a resumed roll keeps its list.
    const earlier = request.startOver || stored?.isCancelled ? undefined : stored;
    const chosen = earlier ? [] : (await loadTargets(observer, request)).flatMap(({ node }) => node ?? []);
    const all = observer.nodes.items;
    const roll = earlier
      ? resumedRoll(earlier, terms, all, kube.now())
      : newRoll(terms, chosen, all, kube.now(), stored);
    const nodes = roll.left.flatMap((turn) => nodeOfTurn(turn, all) ?? []);
    refuseIfShared(rolls, key, nodes, ports);
    const refusals = refusalsOf(observer, roll, terms, nodes);
    if (refusals.length > 0) return refusals;
    await checkReboots(ports, terms, nodes);
    if (request.dryRun) return roll;
    if (!(await swapRoll(kube, rolls, key, roll))) continue;
    if (earlier) {
      const text = `going on with the roll that began at ${isoTime(earlier.startedAt)}: ${tally(roll)}. To begin again instead, add --start-over`;
      say(ports, { kind: 'roll', subject: 'roll', text });
    }
    return roll;
  }
}

function refuseIfShared({ byKey }: Rolls, key: string, nodes: readonly Node[], { config }: Ports): void {
  const [, other] = [...byKey].find(([each, roll]) => each !== key && sharesNodes(roll, nodes)) ?? [];
  if (!other) return;
  const { resume, cancel } = commandsFor(other, config.reach);
  const same = other.terms?.treatment === 'exec' ? ', with exactly the COMMAND that it was given' : '';
  throw new Refused(
    [
      `An unfinished roll that began at ${isoTime(other.startedAt)} has some of these nodes, with ${tally(other)}.`,
      resume ? `  To go on with it${same}: ${resume}` : '  To go on with it, run its own command again.',
      `  To cancel it: ${cancel}`,
    ].join('\n'),
  );
}

/** Checks every node before the first is drained, so that a roll does not stop halfway for a reason that was known. */
function refusalsOf(observer: Observer, { left }: Roll, terms: Terms, nodes: readonly Node[]): Result[] {
  const cause = causeFor(terms, observer.snapshot());
  const comeBack = terms.treatment !== 'drain';
  return nodes.flatMap((node) => {
    const snapshot = observer.snapshot({ node });
    const readOnly = whyReadOnly(snapshot);
    if (readOnly) return [refused(node.name, readOnly, snapshot)];
    // The node that an interrupted roll has left cordoned could make another look like the last one.
    if (comeBack && left.some(({ phase }) => phase)) return [];
    return refusalToDrain(observer, cause, node, comeBack ? [node] : nodes) ?? [];
  });
}

async function checkReboots({ aws, signal }: Ports, terms: Terms, nodes: readonly Node[]): Promise<void> {
  const nameless = terms.waitsForReboot && nodes.find(({ bootId }) => !bootId);
  if (nameless)
    throw new BadInput(`node/${nameless.name} reports no boot id, so the wait for its reboot would never end.`);
  if (terms.treatment !== 'reboot') return;
  const foreign = nodes.find(({ instanceId, isAutoMode }) => !instanceId || isAutoMode);
  if (foreign) throw new BadInput(`node/${foreign.name} has no instance that EC2 would reboot.`);
  const instanceId = nodes.find(({ isReady }) => isReady)?.instanceId;
  if (instanceId) await (await aws.ec2()).dryRun('reboot', instanceId, signal);
}

/** Nodes that come back leave one after another, and the others leave for good, so those are judged together. */
async function foretell(ports: Ports, observer: Observer, { force, surge }: RollRequest, roll: Roll): Promise<Report> {
  const targets = roll.left
    .flatMap((turn) => nodeOfTurn(turn, observer.nodes.items) ?? [])
    .map(({ name }) => `node/${name}`);
  const together = roll.terms?.treatment === 'drain';
  return targets.length > 0 ? check(ports, observer, { targets, force, surge, together }) : reportOf({});
}

async function cancel(ports: Ports, observer: Observer, request: RollRequest, host: Roller): Promise<Report> {
  const { kube, config } = ports;
  if (isReportOnly(observer.snapshot().profile)) throw new Refused('The mode is report, so nothing is changed.');
  const keys = await keysToCancel(observer, await readRolls(kube), request);
  if (keys.length === 0) return reportOf({ notes: ['No unfinished roll has these nodes.'] });
  const reports = [];
  for (const key of keys) {
    const cancelled = await decidingAfresh(ports, observer, async () => {
      for (;;) {
        const rolls = await readRolls(kube);
        const stored = rolls.byKey.get(key);
        const next = stored && cancelledRoll(stored);
        if (!next || (await swapRoll(kube, rolls, key, next.roll))) return next;
      }
    });
    if (!cancelled) continue;
    const id = idOfRoll(key, cancelled.roll);
    const { result } = await observing(ports, (own) =>
      new RollRunner(ports, own, key, { ...host, isRemote: false }, id).run(),
    );
    await observer.nodes.refresh();
    const drained = cancelled.leftDrained
      .flatMap((turn) => nodeOfTurn(turn, observer.nodes.items) ?? [])
      .filter(drainCauseOf);
    const undo = (name: string): string =>
      spelledOut(
        [
          `node/${name} stays cordoned, because its treatment had begun.`,
          fix('Once it is well', 'drainward', 'undo', name),
        ],
        config.reach,
      ).remedy;
    const outcome =
      result.outcome === 'blocked'
        ? result
        : plainResult(result.target, 'cancelled', `${counted(cancelled.roll.done, 'node')} had been done`);
    reports.push({ outcome, notes: drained.map(({ name }) => undo(name)) });
  }
  return reportOf({ results: reports.map(({ outcome }) => outcome), notes: reports.flatMap(({ notes }) => notes) });
}

/** A roll's nodes may have gone or lost their labels, so it is also found by how it was asked for. */
async function keysToCancel(observer: Observer, { byKey }: Rolls, request: RollRequest): Promise<string[]> {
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
