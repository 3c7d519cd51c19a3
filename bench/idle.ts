import { setTimeout as sleep } from 'node:timers/promises';
import { Handlers } from '../sandbox/deployment/handlers.js';
import type { Sandbox } from '../sandbox/index.js';
import { findNode24 } from '../sandbox/programs/index.js';
import type { AuditEntry } from '../sandbox/records/audit.js';
import { BIN, DIST, quieten, type Row, requestsBy, runProcess, secondsOf, shown, spreadOf } from './measure.js';

const BLOCKED_MINUTES = 10;
const BLOCKED_PODS = 20;
/** Every refused pod is asked again at least once a minute, and several times in the first minutes. */
const MOST_A_MINUTE = 30 + 3 * BLOCKED_PODS;
const STARTS = 15;

/** One node is drained by the command and another by the handlers, each held by a budget for the whole time. */
export async function blockedDrain(sandbox: Sandbox): Promise<Row> {
  await sandbox.reset();
  const [byHand, byEvent] = await Promise.all([sandbox.nodes.add(), sandbox.nodes.add(), sandbox.nodes.add()]);
  for (const { name } of [byHand, byEvent]) {
    await sandbox.add.deployment({ name, on: name, replicas: BLOCKED_PODS });
    await sandbox.add.budget({ name, maxUnavailable: 0 });
  }
  await quieten(sandbox);
  const handlers = new Handlers(sandbox, DIST);
  await Promise.all([
    runProcess(
      process.execPath,
      [BIN, 'drain', byHand.name, '--timeout', `${BLOCKED_MINUTES}m`],
      sandbox.env('kubectl'),
      3,
    ),
    handlers.intake.invoke(sandbox.aws.scaleIn(byEvent.instanceId)[0]),
    sleep(BLOCKED_MINUTES * 60_000),
  ]).finally(() => handlers.stop());

  const rates = (requests: readonly AuditEntry[]): { mean: number; afterFirst: number } => {
    const start = requests[0]?.receivedAt ?? 0;
    const inMinute = (minute: number): number =>
      requests.filter(({ receivedAt }) => Math.floor((receivedAt - start) / 60_000) === minute).length;
    return {
      mean: requests.length / BLOCKED_MINUTES,
      afterFirst: Math.max(...Array.from({ length: BLOCKED_MINUTES - 1 }, (_, at) => inMinute(at + 1))),
    };
  };
  const [command, functions] = [
    rates(await requestsBy(sandbox, 'kubectl')),
    rates(await requestsBy(sandbox, 'drainward')),
  ];
  return {
    work: `a drain blocked for ${BLOCKED_MINUTES} minutes`,
    target: `at most ${MOST_A_MINUTE} requests a minute`,
    isMet: Math.max(command.mean, functions.mean, command.afterFirst, functions.afterFirst) <= MOST_A_MINUTE,
    summary:
      `${command.mean} a minute by the command and ${functions.mean} by the handlers; ` +
      `at most ${command.afterFirst} and ${functions.afterFirst} in any minute after the first`,
    figures: {
      command: command.mean,
      handlers: functions.mean,
      commandPeak: command.afterFirst,
      handlersPeak: functions.afterFirst,
    },
  };
}

/** A function's cold start is a process that loads its bundle and reads its settings, on the Node that Lambda runs. */
export async function startUp(sandbox: Sandbox): Promise<Row[]> {
  const node24 = await findNode24();
  const { intake, step, sweep } = new Handlers(sandbox, DIST);
  const extra = async (
    node: string,
    args: string[],
    env: Record<string, string>,
  ): Promise<ReturnType<typeof spreadOf>> => {
    const gaps: number[] = [];
    for (let run = 0; run < STARTS; run++) {
      const bare = await secondsOf(() => runProcess(node, ['-e', '0'], env));
      gaps.push(((await secondsOf(() => runProcess(node, args, env))) - bare) * 1000);
    }
    return spreadOf(gaps);
  };
  const help = await extra(process.execPath, [BIN, '--help'], {});
  const starts: Record<string, ReturnType<typeof spreadOf>> = {};
  for (const { spec } of [intake, step, sweep]) starts[spec.name] = await extra(node24, [spec.bundle], spec.env);
  return [
    {
      work: 'drainward --help',
      target: 'at most 150 ms more than a bare Node',
      isMet: help.median <= 150,
      summary: `${shown(help, ' ms')} more`,
      figures: { help },
    },
    {
      work: "a function's cold start",
      target: 'at most 600 ms more than a bare Node',
      isMet: Object.values(starts).every(({ median }) => median <= 600),
      summary: `${Object.entries(starts)
        .map(([name, spread]) => `${name} ${shown(spread, ' ms')}`)
        .join(', ')} more`,
      figures: starts,
    },
  ];
}
