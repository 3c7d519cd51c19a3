import { refusalToDrain } from '../commands/drain.js';
import { causeFor, loadTargets, refused } from '../commands/targets.js';
import { leavesNoNode } from '../decide/facts/nodes.js';
import { whyReadOnly } from '../decide/index.js';
import { BadInput } from '../errors.js';
import type { Node } from '../model/cluster.js';
import { type Report, reportOf } from '../model/report.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll, RollStep, RollTurn } from '../model/roll.js';
import { type Observer, observing } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { counted, isoTime } from '../printable.js';
import { checkChoice } from '../targets/choice.js';
import { Journal } from './journal.js';
import { mostAtOnce } from './pure/roll.js';
import { keyOfRoll, type RollHost, type RollRequest } from './request.js';
import { NodeTurn, type Rolling } from './turn.js';

/** Drains nodes a few at a time, or goes on with the same command's unfinished roll. */
export async function roll(ports: Ports, observer: Observer, request: RollRequest, host: RollHost): Promise<Report> {
  checkChoice('roll', request, { isNeeded: true });
  const { kube } = ports;
  const key = keyOfRoll(request);
  const earlier = request.startsOver ? undefined : await Journal.find(kube, key);
  await observer.load({ withMachines: false });
  // The command may have changed the labels that chose the nodes, or removed a node, so a resumed roll keeps its list.
  const nodes = earlier
    ? earlier.left.flatMap(({ uid }) => observer.nodes.get(uid) ?? [])
    : (await loadTargets(observer, request)).flatMap(({ node }) => node ?? []);
  const refusals = whyNotRoll(observer, request, nodes, earlier);
  if (refusals.length > 0) return reportOf({ results: refusals });

  const left = nodes.map(({ name, uid, instanceId }) => ({ name, uid, instanceId }));
  const journal = await Journal.open(kube, key, { resumes: earlier !== undefined, left });
  if (earlier) {
    const text = `going on with the roll that began at ${isoTime(earlier.startedAt)}: ${tally(journal.roll)}. To begin again instead, add --start-over`;
    say(ports, { kind: 'roll', subject: 'roll', text });
  }
  const results = await takeTurns({ ports, request, host, journal }, observer);
  if (journal.roll.left.length === 0) await journal.close();
  return reportOf({ results, notes: [`${tally(journal.roll)}.`] });
}

function tally({ done, left }: Roll): string {
  return `${done} of ${counted(done + left.length, 'node')} done`;
}

/**
 * Checks every node before the first is drained, so that a roll does not stop halfway for a reason that was known at
 * the start.
 */
function whyNotRoll(
  observer: Observer,
  request: RollRequest,
  nodes: readonly Node[],
  earlier: Roll | undefined,
): Result[] {
  const nameless = request.waitsForReboot && nodes.find(({ bootId }) => !bootId);
  if (nameless) throw new BadInput(`node/${nameless.name} reports no boot id, so --wait-for-reboot would never end.`);
  const cause = causeFor(request, observer.snapshot());
  const hasBegun = new Set(earlier?.left.filter(({ phase }) => phase).map(({ uid }) => uid));
  return nodes.flatMap((node) => {
    const snapshot = observer.snapshot({ node });
    const readOnly = whyReadOnly(snapshot);
    if (readOnly) return [refused(node.name, readOnly, snapshot)];
    // With --exec, nodes return to service as the roll goes on. A resumed roll is not refused here, because the node
    // that it left cordoned could make another look like the last one.
    if (request.exec && hasBegun.size > 0) return [];
    return refusalToDrain(observer, cause, node, request.exec ? [node] : nodes) ?? [];
  });
}

/**
 * Takes the nodes through the roll, a few at a time. After a failure no new node is begun, but those under way are
 * finished.
 */
async function takeTurns(rolling: Omit<Rolling, 'onStep'>, observer: Observer): Promise<Result[]> {
  const { ports, request, host, journal } = rolling;
  const most = mostAtOnce(request.maxUnavailable, journal.roll.done + journal.roll.left.length);
  const queue = journal.roll.left.toSorted((a, b) => Number(!a.phase) - Number(!b.phase));
  const steps = new Map<string, RollStep>();
  const active = new Map<RollTurn, Promise<void>>();
  const results: Result[] = [];
  let hasStopped = false;

  const show = (): void => {
    const { done, left } = journal.roll;
    host.show({ done, left: left.map(({ name, uid }) => ({ name, step: steps.get(uid) ?? 'waiting' })) });
  };
  const take = async (turn: RollTurn): Promise<void> => {
    const onStep = (step: RollStep): void => {
      steps.set(turn.uid, step);
      show();
    };
    results.push(await observing(ports, (own) => new NodeTurn({ ...rolling, onStep }, own, turn).take()));
    const isDone = !journal.roll.left.some(({ uid }) => uid === turn.uid);
    hasStopped ||= !isDone;
    onStep(isDone ? 'done' : 'stopped');
    if (isDone)
      say(ports, { kind: 'roll', subject: turn.name, text: `done with node/${turn.name}: ${tally(journal.roll)}` });
    active.delete(turn);
  };
  /** Whatever --max-unavailable allows, one node stays in service. */
  const hasRoomFor = (next: RollTurn): boolean => {
    const out = [...active.keys(), next].flatMap(({ uid }) => observer.nodes.get(uid) ?? []);
    return active.size === 0 || (active.size < most && !leavesNoNode(out, observer.nodes.items));
  };

  show();
  for (const turn of queue) {
    while (!hasRoomFor(turn)) {
      await Promise.race(active.values());
      // A failed read can only slow the roll down, because each drain also checks that another node stays in service.
      if (most > 1) await observer.nodes.refresh().catch(() => {});
    }
    if (hasStopped) break;
    if (Date.now() >= host.limits.until) {
      results.push(plainResult(turn.name, 'blocked', 'its turn had not come by the timeout'));
      break;
    }
    active.set(turn, take(turn));
  }
  await Promise.all(active.values());
  return results;
}
