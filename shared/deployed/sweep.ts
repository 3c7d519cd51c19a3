import pLimit from 'p-limit';
import { reportName, seriesOf } from '../aws/executions.js';
import { messageOf } from '../errors.js';
import { hintEvent } from '../events/types.js';
import { keepGuards } from '../guards/index.js';
import { type Report, reportOf } from '../model/report.js';
import type { Task } from '../model/task.js';
import type { Hint } from '../model/trigger.js';
import { METRICS } from '../names.js';
import { type Observer, observing } from '../observe/observer.js';
import { reschedule } from '../sweep/maintenance.js';
import { type Scan, scan, scanUrgent } from '../sweep/scan.js';
import { SECOND } from '../time.js';
import { within } from '../wait.js';
import type { FunctionPorts } from './function-ports.js';
import { reviveRolls } from './roll-step.js';

const MOST_AT_ONCE = 5;
/** This stays well within DescribeExecution's rate limit. The other hints wait for the next sweep. */
const MOST_LOOK_UPS = 100;
/** The rest of the sweep begins after this long, even if EC2 has not answered about the urgent nodes. */
const HEAD_START = 5 * SECOND;

function taskOf(hint: Hint): Task {
  return { version: 1, since: 0, ...hint };
}

/** Leaves out the hints that have been announced already. Report mode does no work, so every sweep finds them again. */
async function unannounced({ executions, announced, signal }: FunctionPorts, hints: readonly Hint[]): Promise<Hint[]> {
  const unknown = hints.filter((hint) => !announced.has(reportName(taskOf(hint))));
  // Start at a random hint, so that the limit does not leave out the same ones every time.
  const start = Math.floor(Math.random() * unknown.length);
  const some = [...unknown.slice(start), ...unknown.slice(0, start)].slice(0, MOST_LOOK_UPS);
  const found = await pLimit(MOST_AT_ONCE).map(some, async (hint) => {
    if (!(await executions.wasAnnounced(taskOf(hint), signal).catch(() => false))) return [hint];
    announced.add(reportName(taskOf(hint)));
    return [];
  });
  return found.flat();
}

/** Puts a hint on the bus for each piece of work that it finds, and maintains the guards until `until`. */
export function sweep(ports: FunctionPorts, until: number): Promise<Report> {
  return observing(ports, async (observer) => {
    // The whole scan meets any failure again, and reports it.
    const early = scanUrgent(ports)
      .then(async (hints) => tell(ports, await notRunning(ports, hints)))
      .catch(() => []);
    await within(HEAD_START, early);
    await observer.load({ withMachines: true });
    const problems: string[] = [];
    const [scanned, guards, revived = []] = await Promise.all([
      scanAndTell(ports, observer, early),
      keepGuards(ports, observer, { until }),
      reviveRolls(ports, observer).catch((error: unknown) => void problems.push(messageOf(error))),
    ]);
    const moved = await reschedule(ports, observer, scanned.scheduled);
    problems.push(...scanned.problems, ...moved.problems, ...guards.problems);
    ports.measure(METRICS.sweeps, 1);
    ports.measure(METRICS.problems, problems.length);
    ports.measure(METRICS.oldest, Math.round(Math.max(0, ...scanned.ages) / 1000));
    const told = scanned.hints.map(
      ({ cause, node, machine, instanceId }) =>
        `told intake of ${cause} on ${node?.name ?? machine?.name ?? instanceId}`,
    );
    const notes = [...scanned.notes, ...guards.notes];
    const changes = [...told, ...revived, ...moved.changes, ...guards.changes];
    return reportOf({ changes, findings: [...scanned.findings, ...moved.findings], notes, problems });
  });
}

/** If the executions cannot be listed, every hint is kept. That is safe, because intake starts no second execution. */
async function notRunning({ executions, signal }: FunctionPorts, hints: readonly Hint[]): Promise<Hint[]> {
  const isRunning = hints.length > 0 ? await executions.running(signal).catch(() => undefined) : undefined;
  return hints.filter((hint) => !isRunning?.(seriesOf(taskOf(hint))));
}

async function tell({ bus, clusterName, signal }: FunctionPorts, hints: Hint[]): Promise<Hint[]> {
  const events = hints.map((hint) => hintEvent(hint, clusterName));
  await bus.put(events, signal);
  return hints;
}

async function scanAndTell(ports: FunctionPorts, observer: Observer, early: Promise<Hint[]>): Promise<Scan> {
  const scanned = await scan(ports, observer);
  const told = (await within(0, early)) ?? [];
  const stemOf = (hint: Hint): string => seriesOf(taskOf(hint)).stem;
  const untold = scanned.hints.filter((hint) => !told.map(stemOf).includes(stemOf(hint)));
  const hints = [...(await notRunning(ports, untold)), ...(await unannounced(ports, scanned.heldBack))];
  await tell(ports, hints).catch((error: unknown) => scanned.problems.push(messageOf(error)));
  return { ...scanned, hints: [...told, ...hints] };
}
