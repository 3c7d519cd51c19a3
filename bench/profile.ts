import { readFileSync } from 'node:fs';
import type { Sandbox } from '../sandbox/index.js';
import { RACES } from './drains.js';
import { quieten, type Row, repeated, requestsBy, shown, spreadsOf, usageOf } from './measure.js';

const TICKS_A_SECOND = 100;

/** The processor time so far of this process, which has the simulated kubelets, and of the control plane's programs. */
function sandboxCpuSeconds(): number {
  const children = readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').split(' ').filter(Boolean);
  const ticks = ['self', ...children].map((pid) => {
    const [, user, system] = /\) (?:\S+ ){11}(\d+) (\d+)/.exec(readFileSync(`/proc/${pid}/stat`, 'utf8')) ?? [];
    return Number(user) + Number(system);
  });
  return ticks.reduce((sum, each) => sum + each) / TICKS_A_SECOND;
}

async function profileOnce(sandbox: Sandbox, race: keyof typeof RACES): Promise<Record<string, number>> {
  await sandbox.reset();
  const [{ name }] = await Promise.all([sandbox.nodes.add(), sandbox.nodes.add()]);
  await RACES[race].stage(sandbox, name);
  await quieten(sandbox);
  const [cpuBefore, start] = [sandboxCpuSeconds(), Date.now()];
  const { seconds, cpuSeconds } = await usageOf(sandbox.plane, ['drain', name], sandbox.env());
  const sandboxCpu = sandboxCpuSeconds() - cpuBefore;
  const evictions = (await requestsBy(sandbox, 'drainward')).filter(({ subresource }) => subresource === 'eviction');
  const stops = sandbox.kubelets.journal.filter(({ event }) => event === 'stopped');
  return {
    seconds,
    cpuSeconds,
    sandboxCpu,
    firstEviction: (Math.min(...evictions.map(({ receivedAt }) => receivedAt)) - start) / 1000,
    lastEviction: (Math.max(...evictions.map(({ completedAt }) => completedAt)) - start) / 1000,
    lastStop: (Math.max(...stops.map(({ at }) => at)) - start) / 1000,
  };
}

/** Shows where a drain's time goes. */
export async function profiles(sandbox: Sandbox, runs: number): Promise<Row[]> {
  const rows: Row[] = [];
  for (const race of ['full', 'budget'] as const) {
    const all = await repeated(runs, () => profileOnce(sandbox, race));
    const figures = spreadsOf(all, 'firstEviction', 'lastEviction', 'lastStop', 'seconds', 'cpuSeconds', 'sandboxCpu');
    rows.push({
      work: `the profile of ${RACES[race].work}`,
      target: 'the command ends within half a second of the last pod',
      isMet: figures.seconds.median - figures.lastStop.median < 0.5,
      summary: Object.entries(figures)
        .map(([name, spread]) => `${name} ${shown(spread)}`)
        .join('; '),
      figures,
    });
  }
  return rows;
}
