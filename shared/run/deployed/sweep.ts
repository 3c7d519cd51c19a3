import pLimit from 'p-limit';
import { messageOf } from '../../errors.js';
import { type Hint, hintEvent } from '../../events/types.js';
import { METRICS } from '../../names.js';
import { keepGuards } from '../guards/index.js';
import { type Observer, observing } from '../observer.js';
import { type Report, reportOf } from '../report.js';
import { type Survey, survey } from '../survey.js';
import type { Deployment } from './deployment.js';

const MOST_AT_ONCE = 5;

/** Puts what it finds on the bus, and keeps the guards until `until`. The next sweep goes on from there. */
export function sweep(deployment: Deployment, until: number): Promise<Report> {
  return observing(deployment, async (observer) => {
    await observer.load({ withMachines: true });
    const [surveyed, guards] = await Promise.all([
      surveyAndTell(deployment, observer),
      keepGuards(deployment, observer, { until }),
    ]);
    const problems = [...surveyed.problems, ...guards.problems];
    deployment.measure(METRICS.sweeps, 1);
    deployment.measure(METRICS.problems, problems.length);
    deployment.measure(METRICS.oldest, Math.round(Math.max(0, ...surveyed.ages) / 1000));
    const told = surveyed.hints.map(
      ({ cause, node, machine, instanceId }) =>
        `told intake of ${cause} on ${node?.name ?? machine?.name ?? instanceId}`,
    );
    const notes = [...surveyed.notes, ...guards.notes];
    return reportOf({ changes: [...told, ...guards.changes], findings: surveyed.findings, notes, problems });
  });
}

async function surveyAndTell(deployment: Deployment, observer: Observer): Promise<Survey> {
  const { executions, bus, clusterName, signal } = deployment;
  const surveyed = await survey(deployment, observer);
  // When in doubt, tell: intake starts no second execution.
  const isRunning = (hint: Hint): Promise<boolean> =>
    executions.isRunning({ version: 1, since: 0, ...hint }, signal).catch(() => false);
  const running = await pLimit(MOST_AT_ONCE).map(surveyed.hints, isRunning);
  const hints = surveyed.hints.filter((_, index) => !running[index]);
  await bus
    .put(
      hints.map((hint) => hintEvent(hint, clusterName)),
      signal,
    )
    .catch((error: unknown) => surveyed.problems.push(messageOf(error)));
  return { ...surveyed, hints };
}
