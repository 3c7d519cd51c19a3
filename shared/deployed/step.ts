import * as z from 'zod';
import { seriesOf } from '../aws/executions.js';
import { isBeingDrained } from '../decide/facts/causes.js';
import { taskPolicyOf } from '../decide/index.js';
import { digest } from '../deployed-names.js';
import { cordonSiblingsFirst } from '../dispatch/siblings.js';
import { validate } from '../input/validate.js';
import { needsAttention } from '../model/blocker.js';
import type { Outcome } from '../model/result.js';
import { type StoredTask, storeTask, subjectOf, type Task, taskSchema } from '../model/task.js';
import { METRICS } from '../names.js';
import { type Observer, observing } from '../observe/observer.js';
import { say } from '../observe/ports.js';
import { failedVerdict, Runner, type Verdict } from '../reconcile/runner.js';
import { tidyAfter } from '../reconcile/tidy.js';
import { SECOND } from '../time.js';
import { within } from '../wait.js';
import { announce, announceEnd, type FunctionPorts } from './function-ports.js';
import { STEPS_PER_EXECUTION, STEPS_TO_GIVE_UP, waitSeconds } from './pure/pacing.js';
import { type RollingOutput, rollingSchema, rollStep } from './roll-step.js';
import { type StoringOutput, storingSchema, storingStep } from './storing-step.js';

export interface StepOutput {
  readonly done: boolean;
  readonly waitSeconds: number;
  readonly outcome: Outcome;
  /** Do not rename this field: executions that are already running pass it from step to step. */
  readonly job: StoredTask;
}

const PATIENCE = 15 * SECOND;
const SMALLEST_QUOTA = 10;
const CROWD_KNOWN_WITHIN = SECOND;
const TURN_WITHIN = 10 * SECOND;

const announcementSchema = z.object({
  announce: z.object({
    source: z.string(),
    type: z.string(),
    detail: z.looseObject({ target: z.string(), wouldHave: z.array(z.string()).optional() }),
  }),
});

/** An execution works on a task or a roll, stores an account, announces what report mode would have done, or echoes a trial run. */
export async function step(
  ports: FunctionPorts,
  payload: unknown,
  until: number,
): Promise<StepOutput | StoringOutput | RollingOutput | { done: true }> {
  if (z.object({ echo: z.literal(true) }).safeParse(payload).success) return { done: true };
  const storing = storingSchema.safeParse(payload).data;
  if (storing) return storingStep(ports, storing, (observer) => isCrowded(ports, observer));
  const rolling = rollingSchema.safeParse(payload).data;
  if (rolling) return rollStep(ports, rolling, until, (observer) => isCrowded(ports, observer));
  const event = announcementSchema.safeParse(payload).data?.announce;
  if (!event) return work(ports, payload, until);
  await ports.bus.put([event], ports.signal);
  for (const text of event.detail.wouldHave ?? []) say(ports, { kind: 'note', subject: event.detail.target, text });
  ports.measure(METRICS.completed, 1);
  return { done: true };
}

/**
 * Works until the task is done, the drain stops making progress, or `until` has come. Then it says how long to wait.
 */
async function work(ports: FunctionPorts, payload: unknown, until: number): Promise<StepOutput> {
  const { job: task } = validate(z.object({ job: taskSchema }), payload, "the step's input");
  const verdict = await attempt(ports, task, until);
  const { result } = verdict;
  const hasFailed = result.outcome === 'failed';
  const idleSteps = verdict.hasMoved ? 0 : (task.idleSteps ?? 0) + 1;
  const next: Task = {
    ...verdict.task,
    isNew: hasFailed ? verdict.task.isNew : undefined,
    steps: (task.steps ?? 0) + 1,
    idleSteps,
  };

  const hasGivenUp = hasFailed && idleSteps > STEPS_TO_GIVE_UP && ports.kube.now() > (task.hook?.deadline ?? 0);
  const subject = task.instanceId ?? subjectOf(task);
  if (verdict.isDone || hasGivenUp) {
    await announceEnd(ports, result, subject);
    return { done: true, waitSeconds: 0, outcome: result.outcome, job: storeTask(next) };
  }
  const kinds = [...new Set(result.blockers.filter(needsAttention).map(({ kind }) => kind))].sort();
  const announced = hasFailed ? 'failed' : kinds.length > 0 ? digest(kinds.join()) : undefined;
  if (announced && announced !== task.announced)
    await announce(ports, hasFailed ? 'failed' : 'blocked', result, { subject });

  const done = (next.steps ?? 0) >= STEPS_PER_EXECUTION;
  if (done)
    await ports.executions.start(seriesOf({ ...next, announced, steps: 0 }), (next.attempt ?? 1) + 1, ports.signal);
  return {
    done,
    waitSeconds: waitSeconds(next, verdict.wakeIn),
    outcome: result.outcome,
    job: storeTask({ ...next, announced }),
  };
}

/**
 * A step that waits uses up one of the account's concurrent executions, and a new account has only ten. So when drains
 * could fill half of the quota, each step does what it can at once and leaves the waiting to the state machine.
 */
async function isCrowded(ports: FunctionPorts, observer: Observer): Promise<boolean> {
  // A failure can be ignored here, because the runner reads the Nodes too and handles it.
  await within(CROWD_KNOWN_WITHIN, observer.nodes.load()).catch(() => {});
  const busy = observer.nodes.items.filter(isBeingDrained).length;
  return busy >= SMALLEST_QUOTA / 2 && busy >= ((await ports.concurrency()) ?? Number.POSITIVE_INFINITY) / 2;
}

/**
 * Runs the task for one step. An error becomes a verdict that is not done, so that the execution goes on and tries
 * again.
 */
function attempt(ports: FunctionPorts, task: Task, latest: number): Promise<Verdict> {
  return observing(ports, async (observer) => {
    observer.focusOn(task.node ? [task.node.name] : [], { includesCordoned: true });
    const runner = new Runner(ports, observer, task);
    const takesTurns = await isCrowded(ports, observer);
    const until = takesTurns ? Date.now() : latest;
    const idleAfter = task.idleSteps ? 0 : ports.config.timings.stepIdleAfter;
    try {
      if (!task.steps) await cordonSiblingsFirst(ports, observer, runner, until);
      const verdict = await runner.run({ until, idleAfter, patience: PATIENCE, hasNewsToTell: !task.announced });
      if (verdict.isDone) await tidyAfter(ports, observer, [verdict]);
      return takesTurns ? { ...verdict, wakeIn: Math.min(verdict.wakeIn ?? TURN_WITHIN, TURN_WITHIN) } : verdict;
    } catch (error) {
      const failed = failedVerdict(runner.task, error);
      say(ports, { kind: 'warning', subject: failed.result.target, text: failed.result.message ?? '' });
      const wakeIn = ((task.hook ?? task.incoming)?.deadline ?? 0) - ports.kube.now();
      const { hurriesFor } = taskPolicyOf(task);
      const isUrgent = hurriesFor > 0 && ports.kube.now() < task.since + hurriesFor;
      return { ...failed, isDone: false, wakeIn: isUrgent ? 0 : wakeIn > 0 ? wakeIn : undefined };
    }
  });
}
