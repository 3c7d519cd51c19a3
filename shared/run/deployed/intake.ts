import { SECOND } from '../../config/duration.js';
import { Failure } from '../../errors.js';
import { parseEvents } from '../../events/parse.js';
import { isRequest, parseRequest } from '../../events/request.js';
import type { Job } from '../../model/job.js';
import type { Result } from '../../model/result.js';
import { backoff, sleep } from '../../wait.js';
import { Intake } from '../intake.js';
import { type Observer, observing } from '../observer.js';
import { errorReport, type Report, reportOf } from '../report.js';
import { handleSignals, respond } from '../respond.js';
import { failedVerdict, tidyAfter } from '../run-jobs.js';
import { Runner } from '../runner.js';
import { announce, announceEnd, type Deployment } from './deployment.js';

/** Lambda's own retry comes after a minute, which is half of a Spot warning. */
const RETRY_FOR = 20 * SECOND;
const UNEVENTFUL: readonly Result['outcome'][] = ['nothing', 'gone', 'scheduled'];

/** A request gets its error as an answer. An event's error is thrown, so that it is retried and then dead-lettered. */
export async function intake(deployment: Deployment, payload: unknown): Promise<Report> {
  if (isRequest(payload)) {
    const answer = async (observer: Observer): Promise<Report> =>
      respond(deployment, observer, parseRequest(payload), (jobs) => launchAll(deployment, observer, jobs));
    return observing(deployment, answer).catch(errorReport);
  }
  const signals = parseEvents(payload);
  const until = Date.now() + RETRY_FOR;
  for (let attempt = 0; ; attempt++) {
    const results = await observing(deployment, (observer) =>
      handleSignals(new Intake(deployment, observer, true), signals, (jobs) => launchAll(deployment, observer, jobs)),
    );
    const failure = results.find(({ outcome }) => outcome === 'failed');
    if (!failure) return reportOf({ results });
    const pause = backoff(attempt, 250, 4 * SECOND);
    if (Date.now() + pause > until) throw new Failure(`${failure.target}: ${failure.message}`);
    await sleep(pause, deployment.signal);
  }
}

function launchAll(deployment: Deployment, observer: Observer, jobs: readonly Job[]): Promise<Result[]> {
  return Promise.all(
    jobs.map((job) => launch(deployment, observer, job).catch((error: unknown) => failedVerdict(job, error).result)),
  );
}

/** Cordons now if it can. If it cannot, the execution carries the cause and goes on trying. */
async function launch(deployment: Deployment, observer: Observer, job: Job): Promise<Result> {
  const runner = new Runner(deployment, observer, job);
  const verdict = await runner
    .begin()
    .catch((error: unknown) => ({ ...failedVerdict(runner.job, error), isDone: false }));
  try {
    if (verdict.isDone) {
      await tidyAfter(deployment, observer, [verdict]);
      const isNews = verdict.hasMoved || verdict.result.outcome === 'refused' || verdict.result.outcome === 'reported';
      if (isNews && !UNEVENTFUL.includes(verdict.result.outcome)) await announceEnd(deployment, verdict.result);
      return verdict.result;
    }
    const { name, isNew } = await deployment.executions.ensure(verdict.job, deployment.signal);
    const result: Result = { ...verdict.result, outcome: 'started', message: `execution ${name}` };
    if (isNew) await announce(deployment, 'started', result);
    return result;
  } finally {
    await runner.settle();
  }
}
