import { messageOf } from '../errors.js';
import { type Job, subjectOf } from '../model/job.js';
import { plainResult, type Result } from '../model/result.js';
import { gather } from './gather.js';
import { keepMcoGuard } from './guards/mco.js';
import type { Observer } from './observer.js';
import type { Ports } from './ports.js';
import { Runner, type Verdict } from './runner.js';
import type { Limits } from './waiter.js';

export function failedVerdict(job: Job, error: unknown): Verdict {
  const result = {
    ...plainResult(subjectOf(job), 'failed', messageOf(error)),
    instanceId: job.instanceId,
    cause: job.cause,
  };
  return { job, isDone: true, hasMoved: false, result };
}

/** Runs jobs side by side in this process. All nodes are cordoned before any is drained, and one failure stops no other. */
export async function runJobs(
  ports: Ports,
  observer: Observer,
  jobs: readonly Job[],
  limits: Limits,
): Promise<Result[]> {
  const nodes = jobs.flatMap(({ node }) => node?.name ?? []);
  observer.runners = jobs.length;
  observer.expect(nodes);
  // These lists can load while the cordons go out. The runner that needs one meets its failure again.
  for (const node of nodes) observer.loadWorkload(node).catch(() => {});

  const runners = jobs.map((job) => new Runner(ports, observer, job));
  const beginnings = await Promise.all(runners.map((runner) => runner.begin().catch(() => undefined)));
  const verdicts = await Promise.all(
    runners.map(async (runner, index) => {
      const beginning = beginnings[index];
      // Jobs that come together have been cordoned together. A lone one may be part of something larger.
      const first =
        jobs.length === 1 ? (): Promise<void> => gather(ports, observer, runner.job, limits.until) : undefined;
      if (!beginning?.isDone)
        return runner.run(limits, first).catch((error: unknown) => failedVerdict(runner.job, error));
      await runner.settle();
      return beginning;
    }),
  );
  await tidyAfter(ports, observer, verdicts);
  return verdicts.map(({ result }) => result);
}

/** What the MCO was told about a Machine goes when the Machine does. The next sweep makes up for a failure here. */
export async function tidyAfter(ports: Ports, observer: Observer, verdicts: readonly Verdict[]): Promise<void> {
  if (!verdicts.some(({ job }) => job.cause === 'stuck-machine' || job.machine)) return;
  await observer.nodes
    .refresh()
    .then(() => observer.machines.refresh())
    .then(() => keepMcoGuard(ports, observer))
    .catch(() => {});
}
