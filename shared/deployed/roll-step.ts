import * as z from 'zod';
import { type Series, seriesOf } from '../aws/executions.js';
import { type Config, carriesRolls } from '../config/schema.js';
import { digest } from '../deployed-names.js';
import { messageOf } from '../errors.js';
import { readRolls } from '../kubernetes/rolls.js';
import { type Explained, needsAttention } from '../model/blocker.js';
import type { RollRequestAction } from '../model/decision.js';
import { plainResult } from '../model/result.js';
import type { Roll } from '../model/roll.js';
import { subjectOf } from '../model/task.js';
import { type Observer, observing } from '../observe/observer.js';
import { say } from '../observe/ports.js';
import { openForCause } from '../roll/for-cause.js';
import { targetOfRoll } from '../roll/history.js';
import type { RollHost } from '../roll/host.js';
import { hasWorkNow, isForFunctions } from '../roll/pure/opening.js';
import { idOfRoll, tally } from '../roll/pure/progress.js';
import { RollRunner, type RollVerdict } from '../roll/runner.js';
import { announce, announceEnd, type FunctionPorts } from './function-ports.js';
import { STEPS_PER_EXECUTION, STEPS_TO_GIVE_UP, waitSeconds } from './pure/pacing.js';

/** The input of an execution that carries a roll on. All the roll's state is in the cluster. */
export const rollingSchema = z.object({
  roll: z.object({ key: z.string().max(64), id: z.string().max(64) }),
  attempt: z.number().int().min(1),
  steps: z.number().int().min(0).default(0),
  idleSteps: z.number().int().min(0).default(0),
  /** When the roll last moved, and a digest of the trouble that was last announced. */
  movedAt: z.number().optional(),
  announced: z.string().max(64).optional(),
  hasAlerted: z.boolean().optional(),
});
type Rolling = z.output<typeof rollingSchema>;

export interface RollingOutput extends Rolling {
  readonly done: boolean;
  readonly waitSeconds: number;
}

function rollSeries(roll: Rolling['roll'], carried: Partial<Rolling> = {}): Series {
  // A stem must not end in what could be taken for an attempt's number.
  return { stem: `${roll.id}-steps`, input: (attempt) => ({ ...carried, roll, attempt }) };
}

/** Each node's drain gets an execution of its own, which announces its own blockers and its end. */
export function hostFor(ports: FunctionPorts, limits: RollHost['limits']): RollHost {
  return {
    limits,
    isRemote: true,
    handOver: (key, roll) => handOverRoll(ports, key, roll),
    async drain(task) {
      await ports.executions.ensure(seriesOf(task), ports.signal);
      return plainResult(subjectOf(task), 'started');
    },
  };
}

/** What `askForRoll` does in a function. If the roll was stored already and has no execution, the sweep gives it one. */
export async function handOverForCause(ports: FunctionPorts, request: RollRequestAction): Promise<void> {
  const opened = await openForCause(ports, request);
  if (opened) await handOverRoll(ports, ...opened);
}

/** A person's roll needs `remoteRolls`, even if `replaceOn` or `repair` has given the functions the same rights. */
function isAllowed({ terms, isCancelled }: Roll, config: Config): boolean {
  return terms?.cause || isCancelled ? carriesRolls(config) : config.remoteRolls;
}

async function handOverRoll(ports: FunctionPorts, key: string, roll: Roll): Promise<void> {
  const id = idOfRoll(key, roll);
  const { isNew } = await ports.executions.ensure(rollSeries({ key, id }), ports.signal);
  if (isNew) await announce(ports, 'started', plainResult(targetOfRoll(id), 'started', tally(roll)));
}

/** For the sweep: gives an execution to each roll that has lost its own, and names those. */
export async function reviveRolls(
  { kube, config, executions, signal }: FunctionPorts,
  observer: Observer,
): Promise<string[]> {
  if (!carriesRolls(config)) return [];
  const rolls = [...(await readRolls(kube)).byKey].filter(
    ([, roll]) => isForFunctions(roll) && isAllowed(roll, config) && hasWorkNow(roll, observer.snapshot()),
  );
  const isRunning = rolls.length > 0 ? await executions.running(signal) : undefined;
  const lost = rolls
    .map(([key, roll]) => ({ key, id: idOfRoll(key, roll) }))
    .filter((roll) => !isRunning?.(rollSeries(roll)));
  for (const roll of lost) await executions.ensure(rollSeries(roll), signal);
  return lost.map(({ id }) => `took up ${targetOfRoll(id)} again`);
}

export async function rollStep(
  ports: FunctionPorts,
  rolling: Rolling,
  until: number,
  isCrowded: (observer: Observer) => Promise<boolean>,
): Promise<RollingOutput> {
  const { config, kube } = ports;
  const { key, id } = rolling.roll;
  const target = targetOfRoll(id);
  const stored = config.remoteRolls ? undefined : (await readRolls(kube).catch(() => undefined))?.byKey.get(key);
  if (stored ? !isAllowed(stored, config) : !carriesRolls(config)) {
    await announceEnd(
      ports,
      plainResult(
        target,
        'failed',
        'the key that allowed it has been turned off, so it must be run or cancelled by hand',
      ),
    );
    return { ...rolling, done: true, waitSeconds: 0 };
  }
  const verdict = await observing(ports, async (observer) => {
    const idleAfter = rolling.idleSteps > 0 ? 0 : config.timings.stepIdleAfter;
    const limits = { until: (await isCrowded(observer)) ? Date.now() : until, idleAfter, patience: 0 };
    return new RollRunner(ports, observer, key, hostFor(ports, limits), id).run();
  }).catch(messageOf);
  const isError = typeof verdict === 'string';
  if (isError) say(ports, { kind: 'warning', subject: target, text: verdict });
  const { result, hasMoved, wakeIn }: Omit<RollVerdict, 'nodes'> = isError
    ? { result: plainResult(target, 'failed', verdict), hasMoved: false }
    : verdict;

  // The first sweep after the calendar has opened starts another execution.
  if (!isError && verdict.isResting) {
    // Otherwise an alert for earlier trouble would fire for as long as the roll rests.
    if (rolling.hasAlerted) await announceEnd(ports, { ...result, outcome: 'scheduled' });
    return { ...rolling, done: true, waitSeconds: 0 };
  }

  const idleSteps = hasMoved ? 0 : rolling.idleSteps + 1;
  const movedAt = hasMoved ? kube.now() : (rolling.movedAt ?? kube.now());
  if (isError ? idleSteps > STEPS_TO_GIVE_UP : result.outcome !== 'blocked') {
    await announceEnd(ports, result);
    return { ...rolling, done: true, waitSeconds: 0 };
  }
  // Every reboot and every pod's start is a wait, so only one that lasts is worth a message.
  const lasting =
    kube.now() - movedAt >= config.timings.rollAnnouncesAfter ? result.blockers.filter(needsAttention) : [];
  const announced = isError ? 'failed' : (troubleIn(lasting) ?? (hasMoved ? undefined : rolling.announced));
  if (announced && announced !== rolling.announced) await announce(ports, isError ? 'failed' : 'blocked', result);

  const next = {
    ...rolling,
    steps: rolling.steps + 1,
    idleSteps,
    movedAt,
    announced,
    hasAlerted: rolling.hasAlerted || (announced ? true : undefined),
  };
  const done = next.steps >= STEPS_PER_EXECUTION;
  if (done)
    await ports.executions.start(rollSeries(rolling.roll, { ...next, steps: 0 }), rolling.attempt + 1, ports.signal);
  return { ...next, done, waitSeconds: waitSeconds(next, wakeIn) };
}

function troubleIn(blockers: readonly Explained[]): string | undefined {
  return blockers.length > 0 ? digest(blockers.map(({ kind, object }) => kind + object).join()) : undefined;
}
