import * as z from 'zod';
import { SECOND } from '../../config/duration.js';
import { STEPS_PER_EXECUTION, STEPS_TO_GIVE_UP, waitSeconds } from '../../decide/pacing.js';
import { digest } from '../../deployed-names.js';
import { validate } from '../../input/validate.js';
import { needsAttention } from '../../model/blocker.js';
import { type Job, jobSchema, type StoredJob, storeJob } from '../../model/job.js';
import type { Outcome } from '../../model/result.js';
import { gather } from '../gather.js';
import { observing } from '../observer.js';
import { say } from '../ports.js';
import { failedVerdict, tidyAfter } from '../run-jobs.js';
import { Runner, type Verdict } from '../runner.js';
import { announce, announceEnd, type Deployment } from './deployment.js';

export interface StepOutput {
  readonly done: boolean;
  readonly waitSeconds: number;
  readonly outcome: Outcome;
  readonly job: StoredJob;
}

const IDLE_AFTER = 10 * SECOND;
const PATIENCE = 15 * SECOND;

/** Works until the job is done, nothing moves, or `until` has come. Then it says how long to wait. */
export async function step(deployment: Deployment, payload: unknown, until: number): Promise<StepOutput> {
  const { job } = validate(z.object({ job: jobSchema }), payload, "the step's input");
  const verdict = await attempt(deployment, job, until);
  const { result } = verdict;
  const hasFailed = result.outcome === 'failed';
  const idleSteps = verdict.hasMoved ? 0 : (job.idleSteps ?? 0) + 1;
  const next: Job = {
    ...verdict.job,
    isNew: hasFailed ? verdict.job.isNew : undefined,
    steps: (job.steps ?? 0) + 1,
    idleSteps,
  };

  const hasGivenUp = hasFailed && idleSteps > STEPS_TO_GIVE_UP && deployment.kube.now() > (job.hook?.deadline ?? 0);
  if (verdict.isDone || hasGivenUp) {
    await announceEnd(deployment, result);
    return { done: true, waitSeconds: 0, outcome: result.outcome, job: storeJob(next) };
  }
  const kinds = [...new Set(result.blockers.filter(needsAttention).map(({ kind }) => kind))].sort();
  const announced = hasFailed ? 'failed' : kinds.length > 0 ? digest(kinds.join()) : undefined;
  if (announced && announced !== job.announced) await announce(deployment, hasFailed ? 'failed' : 'blocked', result);

  const done = (next.steps ?? 0) >= STEPS_PER_EXECUTION;
  if (done) await deployment.executions.continueAsNew({ ...next, announced }, deployment.signal);
  return {
    done,
    waitSeconds: waitSeconds(next, verdict.wakeIn),
    outcome: result.outcome,
    job: storeJob({ ...next, announced }),
  };
}

/** A failure is an answer like any other, so that the execution outlives it. */
function attempt(deployment: Deployment, job: Job, until: number): Promise<Verdict> {
  return observing(deployment, async (observer) => {
    const runner = new Runner(deployment, observer, job);
    const idleAfter = job.idleSteps ? 0 : IDLE_AFTER;
    const first = job.steps ? undefined : (): Promise<void> => gather(deployment, observer, job, until);
    try {
      const verdict = await runner.run({ until, idleAfter, patience: PATIENCE }, first);
      if (verdict.isDone) await tidyAfter(deployment, observer, [verdict]);
      return verdict;
    } catch (error) {
      const failed = failedVerdict(runner.job, error);
      say(deployment, { kind: 'warning', subject: failed.result.target, text: failed.result.message ?? '' });
      const wakeIn = ((job.hook ?? job.incoming)?.deadline ?? 0) - deployment.kube.now();
      // Two minutes leave no room for a long wait.
      const isUrgent = job.cause === 'spot' && deployment.kube.now() < job.since + 150 * SECOND;
      return { ...failed, isDone: false, wakeIn: isUrgent ? 0 : wakeIn > 0 ? wakeIn : undefined };
    }
  });
}
