import { createHash } from 'node:crypto';
import { whyReadOnly } from '../decide/index.js';
import { BadInput, Refused } from '../errors.js';
import type { Request } from '../events/request.js';
import { type Rolls, readRolls, swapRoll } from '../kubernetes/rolls.js';
import type { Node } from '../model/cluster.js';
import { type Report, reportOf } from '../model/report.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll, Terms } from '../model/roll.js';
import { decidingAfresh, type Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { isoTime } from '../printable.js';
import { noteStart, targetOfRoll } from '../roll/history.js';
import type { RollHost } from '../roll/host.js';
import { newRoll, resumedRoll, sharesNodes } from '../roll/pure/opening.js';
import { commandsFor, statusOfRoll, tally } from '../roll/pure/progress.js';
import { nodeOfTurn } from '../roll/pure/scene.js';
import { RollRunner } from '../roll/runner.js';
import { cancelRolls } from './back-out.js';
import { check } from './check.js';
import { refusalToDrain } from './drain.js';
import { byOwners, foretellReplacements, type Selection } from './roll-owners.js';
import { askerOf, causeFor, loadTargets, refused } from './targets.js';

/** `exec` comes only from the command line. */
export type RollRequest = Request & { readonly exec?: string; readonly waitsForReboot?: boolean };

/**
 * Two commands are the same roll if they have the same targets, selector and treatment. The key is a hash, so it does
 * not reveal the command.
 */
function keyOfRoll(request: RollRequest): string {
  const { targets, selector, exec } = request;
  const flags = (['reboot', 'replace', 'outdated'] as const).filter((flag) => request[flag]);
  const identity = JSON.stringify([targets.toSorted(), selector, exec, ...flags]);
  return createHash('sha256').update(identity).digest('hex').slice(0, 16);
}

/** Begins a roll, goes on with the same command's unfinished one, or cancels one. */
export async function requestRoll(
  ports: Ports,
  observer: Observer,
  request: RollRequest,
  host: RollHost,
): Promise<Report> {
  if (host.isRemote && !ports.config.remoteRolls && !request.dryRun)
    throw new Refused('The functions take no rolls. Set remoteRolls: true, and run install and deploy again.');
  await observer.load({ withMachines: false });
  if (request.cancel) return cancelRolls(ports, observer, request, host);

  const key = keyOfRoll(request);
  const terms = { ...termsOf(request, host, await askerOf(ports, request)), windows: ports.config.windows };
  const {
    roll: opened,
    refusals,
    notes,
  } = await decidingAfresh(ports, observer, () => open(ports, observer, request, terms));
  if (!opened) return reportOf({ results: refusals, notes });
  const status = statusOfRoll(key, opened, {}, observer.snapshot());
  if (request.dryRun) {
    const left = opened.left.flatMap((turn) => nodeOfTurn(turn, observer.nodes.items) ?? []);
    const forecast = await foretell(ports, observer, request, opened, left);
    const report = { ...forecast, notes: [...notes, ...(forecast.notes ?? [])], roll: status };
    return request.replace ? foretellReplacements(ports, observer, left, report) : report;
  }

  await noteStart(ports, key, opened);
  if (host.handOver) {
    await host.handOver(key, opened);
    return reportOf({ results: [plainResult(targetOfRoll(status.id), 'started', tally(opened))], roll: status, notes });
  }
  const {
    nodes,
    result,
    progress = result.message,
  } = await new RollRunner(ports, observer, key, host, status.id).run();
  const isExplained = reportOf({ results: nodes }).exitCode === reportOf({ results: [result] }).exitCode;
  return reportOf({
    results: isExplained ? nodes : [...nodes, result],
    notes: isExplained ? [...notes, `${progress}.`] : notes,
  });
}

function termsOf(request: RollRequest, { isRemote }: RollHost, asker: Terms['asker']): Terms {
  const { targets, selector, exec, reboot, replace, outdated, force, surge, delay, maxUnavailable = '1' } = request;
  const treatment = replace ? 'replace' : reboot ? 'reboot' : exec ? 'exec' : 'drain';
  const waitsForReboot = reboot || request.waitsForReboot;
  return {
    targets: [...targets],
    selector,
    treatment,
    outdated,
    waitsForReboot,
    force,
    surge,
    maxUnavailable,
    delay,
    waitForJobs: request.waitForJobs,
    now: request.now,
    isRemote,
    asker,
  };
}

/** Stores the roll, unless that is refused. The write fails if another roll has taken any of its nodes since the check. */
async function open(
  ports: Ports,
  observer: Observer,
  request: RollRequest,
  terms: Terms,
): Promise<Omit<Selection, 'nodes'> & { roll?: Roll }> {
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
    const named = earlier ? [] : (await loadTargets(observer, request)).flatMap(({ node }) => node ?? []);
    const { nodes: chosen, notes, refusals: unowned } = await byOwners(ports, observer, named, terms);
    if (unowned.length > 0) return { refusals: unowned, notes };
    if (named.length > 0 && chosen.length === 0 && !stored)
      return {
        refusals: [],
        notes: [...notes, terms.outdated ? 'No node is known to be outdated.' : 'No node is left to replace.'],
      };
    const all = observer.nodes.items;
    const roll = earlier
      ? resumedRoll(earlier, terms, all, kube.now())
      : newRoll(terms, chosen, all, kube.now(), stored);
    const nodes = roll.left.flatMap((turn) => nodeOfTurn(turn, all) ?? []);
    refuseIfShared(rolls, key, nodes, ports);
    const refusals = refusalsOf(observer, roll, terms, nodes);
    if (refusals.length > 0) return { refusals, notes };
    await checkReboots(ports, terms, nodes);
    if (request.dryRun) return { roll, refusals, notes };
    if (!(await swapRoll(kube, rolls, key, roll))) continue;
    if (earlier) {
      const text = `going on with the roll that began at ${isoTime(earlier.startedAt)}: ${tally(roll)}. To begin again instead, add --start-over`;
      say(ports, { kind: 'roll', subject: 'roll', text });
    }
    return { roll, refusals, notes };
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
    const refusal = refusalToDrain(observer, cause, node, comeBack ? [node] : nodes);
    // With its replacement beside it, a node is not the last.
    return (terms.treatment === 'replace' && refusal?.blockers[0]?.kind === 'last-node' ? undefined : refusal) ?? [];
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
async function foretell(
  ports: Ports,
  observer: Observer,
  { force, surge, waitForJobs, replace }: RollRequest,
  { terms }: Roll,
  nodes: readonly Node[],
): Promise<Report> {
  const targets = nodes.map(({ name }) => `node/${name}`);
  const together = terms?.treatment === 'drain';
  return targets.length > 0
    ? check(ports, observer, { targets, force, surge, waitForJobs, together, isReplaced: replace })
    : reportOf({});
}
