import { randomUUID } from 'node:crypto';
import * as z from 'zod';
import type { ExecutionFacts } from '../aws/executions.js';
import { TRIAL_TYPE } from '../events/types.js';
import { jsonOrNothing } from '../input/document.js';
import type { Check } from '../model/check.js';
import { type CheckResult, failed, ok, runCheck } from '../setup/checks/check.js';
import { SECOND } from '../time.js';
import { sleep, within } from '../wait.js';
import type { FunctionPorts } from './function-ports.js';
import { checkRole } from './role-check.js';

// A trial run takes the ways that real work takes. Intake starts an execution, which calls step and then sweep. Each
// checks its own role. Sweep's event then reaches intake by the rule for hints, and intake starts an execution for it.

/** Intake's timeout is a minute. */
const ENDS_WITHIN = 52 * SECOND;
const ARRIVES_WITHIN = 10 * SECOND;
const POLL = SECOND / 2;

const trialName = z.string().regex(/^doctor-[\da-f-]{36}$/);
const trialSchema = z.object({ trial: trialName, checks: z.custom<Check[]>(Array.isArray) });
const eventSchema = z.object({ 'detail-type': z.literal(TRIAL_TYPE), detail: z.object({ trial: trialName }) });

export type Trial = z.output<typeof trialSchema>;

/** Intake's part. It gives a check for each function, and one for the ways between them. */
export async function runTrial(ports: FunctionPorts): Promise<Check[]> {
  const { executions, signal } = ports;
  const trial = `doctor-${randomUUID()}`;
  const until = Date.now() + ENDS_WITHIN;
  let others: Check[] = [];
  const awaitExecution = async (name: string, latest: number): Promise<ExecutionFacts | undefined> => {
    for (; Date.now() < latest; await sleep(POLL, signal)) {
      const found = await executions.describe(name, signal);
      if (found && found.status !== 'RUNNING') return found;
    }
    return undefined;
  };
  const unfinished = (how = 'did not end in time'): CheckResult =>
    failed(`the execution ${trial} ${how}`, 'Read its history in Step Functions, and the logs of step and sweep.');
  const follow = async (): Promise<CheckResult> => {
    await executions.begin(trial, { trial, checks: [] }, signal);
    const ended = await awaitExecution(trial, until);
    others = trialSchema.safeParse(jsonOrNothing(ended?.output ?? '')).data?.checks ?? [];
    if (others.length === 0) return unfinished(ended && `ended as ${ended.status}`);
    if (others.some(({ status }) => status === 'failed'))
      return failed('a function could not do its part', "Follow the remedy of that function's check.");
    return (await awaitExecution(`${trial}-event`, Math.min(until, Date.now() + ARRIVES_WITHIN)))
      ? ok('an execution went through step and sweep, and an event came back to intake')
      : failed(
          "the sweep's event did not reach intake",
          "Check that the bus exists and that the stack's rules are enabled, or deploy it again.",
        );
  };
  const [own, ways] = await Promise.all([
    checkRole(ports, 'intake', trial),
    runCheck(
      'trial run',
      async () => (await within(ENDS_WITHIN, follow())) ?? unfinished(),
      'No drain can run. Give the functions that right, and a way to Step Functions.',
    ),
  ]);
  return [own, ...others, ways];
}

/** The part of step or sweep. Returns undefined if the payload is no trial's. */
export async function takePart(
  ports: FunctionPorts,
  role: 'step' | 'sweep',
  payload: unknown,
): Promise<Trial | undefined> {
  const given = trialSchema.safeParse(payload).data;
  return given && { ...given, checks: [...given.checks, await checkRole(ports, role, given.trial)] };
}

/** Lets the waiting intake know that the sweep's event has arrived. Says whether the payload was that event. */
export async function confirmArrival({ executions, signal }: FunctionPorts, payload: unknown): Promise<boolean> {
  const trial = eventSchema.safeParse(payload).data?.detail.trial;
  if (trial) await executions.echo(`${trial}-event`, signal);
  return trial !== undefined;
}
