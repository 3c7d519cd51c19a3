import { measureOutages, stageLoneReplicas } from '../sandbox/incidents/lone-replicas.js';
import type { Sandbox } from '../sandbox/index.js';
import type { Row } from './measure.js';
import { BIN, kubectlDrain, quieten, runProcess, secondsOf, shown, spreadOf } from './measure.js';

const WORK = { count: 20, startMs: 5000, stopMs: 1000 };
const LIMIT = (2 * (WORK.startMs + WORK.stopMs)) / 1000;

/** How long each Service has no ready endpoint, with `kubectl drain` and with `drain --surge`. */
export async function loneReplicas(sandbox: Sandbox, runs: number): Promise<Row> {
  const seconds = { drainward: [] as number[], kubectl: [] as number[] };
  const outages = { drainward: [] as number[], kubectl: [] as number[] };
  for (let run = 0; run < runs; run++) {
    for (const who of ['drainward', 'kubectl'] as const) {
      await sandbox.reset();
      const { name } = await stageLoneReplicas(sandbox, WORK);
      await quieten(sandbox);
      const drain = (): Promise<unknown> =>
        who === 'kubectl'
          ? kubectlDrain(sandbox, name)
          : runProcess(process.execPath, [BIN, 'drain', name, '--surge'], sandbox.env());
      const byService = await measureOutages(sandbox, async () => seconds[who].push(await secondsOf(drain)));
      if (sandbox.view.podsOn(name).length > 0) throw new Error(`${who} left pods behind`);
      outages[who].push(...byService.values());
    }
  }
  const [time, kubectlTime] = [spreadOf(seconds.drainward), spreadOf(seconds.kubectl)];
  const [outage, kubectlOutage] = [spreadOf(outages.drainward), spreadOf(outages.kubectl)];
  return {
    work: `${WORK.count} lone replicas that start in 5 s and stop in 1 s`,
    target: `no outage, in under ${LIMIT} s`,
    isMet: outages.drainward.every((each) => each === 0) && time.max < LIMIT,
    summary: `each Service was out for ${shown(outage)} against kubectl's ${shown(kubectlOutage)}; the drain took ${shown(time)} against ${shown(kubectlTime)}`,
    figures: { time, kubectlTime, outage, kubectlOutage },
  };
}
