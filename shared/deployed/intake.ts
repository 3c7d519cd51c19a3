import { seriesOf } from '../aws/executions.js';
import { respond } from '../commands/respond.js';
import { policyOf } from '../decide/index.js';
import { digest } from '../deployed-names.js';
import { Failure } from '../errors.js';
import { outcomeEvent } from '../events/outcome.js';
import { parseEvents } from '../events/parse.js';
import { isRequest, parseRequest } from '../events/request.js';
import { Intake } from '../intake/intake.js';
import type { BlockerKind } from '../model/blocker.js';
import { errorReport, type Report, reportOf } from '../model/report.js';
import type { Result } from '../model/result.js';
import type { Task } from '../model/task.js';
import { type Observer, observing } from '../observe/observer.js';
import { failedVerdict, Runner } from '../reconcile/runner.js';
import { tidyAfter } from '../reconcile/tidy.js';
import { configDigest } from '../setup/config-digest.js';
import { SECOND } from '../time.js';
import { backoff, sleep } from '../wait.js';
import { announce, announceEnd, type FunctionPorts, occasionOf } from './function-ports.js';
import { hostFor } from './roll-step.js';
import { checkStack } from './stack-checks.js';
import { confirmArrival } from './trial.js';

/**
 * Intake retries by itself for this long, because Lambda's own retry comes after a minute, which is half of a Spot
 * warning.
 */
const RETRY_FOR = 20 * SECOND;
const UNEVENTFUL: readonly Result['outcome'][] = ['nothing', 'gone', 'scheduled', 'ignored'];

/**
 * Handles a person's request or an event. An error in a request is returned as the answer. An error in an event is
 * thrown, so that Lambda retries the event and then sends it to the dead-letter queue.
 */
export async function intake(ports: FunctionPorts, payload: unknown): Promise<Report> {
  if (isRequest(payload)) {
    const answer = async (observer: Observer): Promise<Report> => {
      const request = parseRequest(payload);
      const host = hostFor(ports, { until: Date.now() + RETRY_FOR, patience: RETRY_FOR });
      const [report, checks] = await Promise.all([
        respond(ports, observer, request, (tasks) => launchAll(ports, observer, tasks), host),
        request.action === 'doctor' && checkStack(ports),
      ]);
      if (!checks) return report;
      return reportOf({ checks: [...(report.checks ?? []), ...checks], configDigest: configDigest(ports.config) });
    };
    return observing(ports, answer).catch(errorReport);
  }
  if (await confirmArrival(ports, payload)) return reportOf({});
  const triggers = parseEvents(payload);
  const until = Date.now() + RETRY_FOR;
  for (let attempt = 0; ; attempt++) {
    const results = await observing(ports, (observer) =>
      new Intake(ports, observer, true).handle(triggers, (tasks) => launchAll(ports, observer, tasks)),
    );
    const failure = results.find(({ outcome }) => outcome === 'failed');
    if (!failure) return reportOf({ results });
    const pause = backoff(attempt, 250, 4 * SECOND);
    if (Date.now() + pause > until) throw new Failure(`${failure.target}: ${failure.message}`);
    await sleep(pause, ports.signal);
  }
}

function launchAll(ports: FunctionPorts, observer: Observer, tasks: readonly Task[]): Promise<Result[]> {
  return Promise.all(
    tasks.map((task) => launch(ports, observer, task).catch((error: unknown) => failedVerdict(task, error).result)),
  );
}

/**
 * An update to a cause that could not be written on the Node exists only in its task. This gives that task an execution
 * name of its own, so that it is not dropped as a duplicate of the first notice.
 */
function withUniqueNameForUpdate(task: Task): Task {
  const { incoming } = task;
  if (!incoming || !policyOf(incoming).isRevised) return task;
  const { since, state, deadline, until } = incoming;
  return { ...task, occurrence: `${incoming.occurrence}-${digest([since, state, deadline, until].join())}` };
}

/**
 * Records the cause and cordons the node, and starts an execution if work is left. If the Node cannot be written now,
 * the execution carries the cause and keeps trying.
 */
async function launch(ports: FunctionPorts, observer: Observer, task: Task): Promise<Result> {
  const runner = new Runner(ports, observer, task);
  const verdict = await runner
    .begin()
    .catch((error: unknown) => ({ ...failedVerdict(runner.task, error), isDone: false }));
  try {
    if (verdict.isDone) {
      await tidyAfter(ports, observer, [verdict]);
      const isNews = verdict.hasMoved || verdict.result.outcome === 'refused' || verdict.result.outcome === 'reported';
      const noted = (kind: BlockerKind): boolean => verdict.result.notes.some((note) => note.kind === kind);
      const isEventful = !UNEVENTFUL.includes(verdict.result.outcome) || noted('not-rescheduled');
      // Every sweep finds these again, because nothing is written for them.
      if (verdict.result.wouldHave || noted('storm')) {
        await ports.executions.announceOnce(
          task,
          outcomeEvent('completed', verdict.result, {
            ...occasionOf(ports),
            isOver: true,
          }),
          ports.signal,
        );
      } else if (isNews && isEventful) await announceEnd(ports, verdict.result);
      return verdict.result;
    }
    const { name, isNew } = await ports.executions.ensure(
      seriesOf(withUniqueNameForUpdate(verdict.task)),
      ports.signal,
    );
    const result: Result = { ...verdict.result, outcome: 'started', message: `execution ${name}` };
    if (isNew) await announce(ports, 'started', result);
    return result;
  } finally {
    await runner.settle();
  }
}
