import { messageOf } from '../errors.js';
import type { Observer } from '../observe/observer.js';
import { decidingAfresh } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { keepDrainConditions } from './drain-conditions.js';
import { keepMachineHooks } from './machine-hooks.js';
import { keepMcoGuard } from './mco.js';
import { keepPodGuards } from './pods.js';
import { emptyReport, type GuardOptions, type GuardReport, joinReports } from './report.js';
import { removeStrayRollMarks } from './roll-marks.js';
import { removeStraySeals } from './seals.js';
import { keepSriovGuard } from './sriov.js';
import { noteStorm } from './storms.js';

/** After a transient failure, runs the guard again on a fresh read of the cluster, so that it sees a new pause. */
async function keepTrying(
  ports: Ports,
  observer: Observer,
  { until = Number.POSITIVE_INFINITY }: GuardOptions,
  keep: () => Promise<GuardReport>,
): Promise<GuardReport> {
  const changes: string[] = [];
  let last = emptyReport();
  await decidingAfresh(ports, observer, async () => {
    last = emptyReport();
    last = await keep();
    changes.push(...last.changes);
    if (last.passingFailure && Date.now() < until) throw last.passingFailure;
  }).catch((error: unknown) => {
    if (error !== last.passingFailure) last.problems.push(messageOf(error));
  });
  return { ...last, changes };
}

/**
 * Brings every guard up to date. A guard is a protection that is kept in place all the time. One that fails stops no
 * other.
 */
export async function keepGuards(ports: Ports, observer: Observer, options: GuardOptions = {}): Promise<GuardReport> {
  const run = (keep: typeof noteStorm): Promise<GuardReport> =>
    keepTrying(ports, observer, options, () => keep(ports, observer, options));
  const guards = [
    keepPodGuards,
    keepMachineHooks,
    keepMcoGuard,
    keepSriovGuard,
    removeStraySeals,
    removeStrayRollMarks,
    noteStorm,
  ];
  const reports = await Promise.all(guards.map(run));
  // The conditions matter least, and writing one would fail the precondition of another guard's write to that Node.
  return joinReports([...reports, await run(keepDrainConditions)]);
}
