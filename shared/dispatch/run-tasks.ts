import type { Result } from '../model/result.js';
import { subjectOf, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { failedVerdict, Runner, type Verdict } from '../reconcile/runner.js';
import { tidyAfter } from '../reconcile/tidy.js';
import type { Limits } from '../reconcile/waiter.js';
import { cordonSiblingsFirst } from './siblings.js';

/**
 * Runs tasks in parallel in this process. All nodes are cordoned before any is drained, and one failure stops no other
 * task.
 */
export async function runTasks(
  ports: Ports,
  observer: Observer,
  tasks: readonly Task[],
  limits: Limits,
): Promise<Result[]> {
  const nodes = tasks.flatMap(({ node }) => node?.name ?? []);
  observer.runners = tasks.length;
  observer.expect(nodes);
  // These lists can load while the nodes are being cordoned. A failure is ignored here, because the runner loads them
  // again.
  for (const node of nodes) observer.loadContents(node).catch(() => {});

  const runners = tasks.map((task) => new Runner(ports, observer, task));
  // Tasks for one node take turns to write their causes down, since all but one of those writes would conflict.
  const latest = new Map<string, Promise<unknown>>();
  const begin = (runner: Runner): Promise<Verdict | undefined> => {
    const subject = subjectOf(runner.task);
    const beginning = Promise.resolve(latest.get(subject)).then(() => runner.begin().catch(() => undefined));
    latest.set(subject, beginning);
    return beginning;
  };
  const beginnings = await Promise.all(runners.map(begin));
  const verdicts = await Promise.all(
    runners.map(async (runner, index) => {
      const beginning = beginnings[index];
      if (beginning?.isDone) return runner.settle().then(() => beginning);
      // Several tasks have just been cordoned together. A single task may be one of a wave whose other nodes are not
      // cordoned yet.
      if (tasks.length === 1) await cordonSiblingsFirst(ports, observer, runner, limits.until);
      return runner.run(limits).catch((error: unknown) => failedVerdict(runner.task, error));
    }),
  );
  await tidyAfter(ports, observer, verdicts);
  return verdicts.map(({ result }) => result);
}
