import { readFileSync } from 'node:fs';
import { cpuMillisecondsOf } from '../sandbox/deployment/cpu-time.js';
import type { Sandbox } from '../sandbox/index.js';
import { RACES, stageRace } from './drains.js';
import { type Row, repeated, requestsBy, runProcess, secondsOf, shown, spreadsOf, usageOf } from './measure.js';

/** The processor time so far of this process, which has the simulated kubelets, and of the control plane's programs. */
function sandboxCpuSeconds(): number {
  const children = readFileSync(`/proc/self/task/${process.pid}/children`, 'utf8').split(' ').filter(Boolean);
  return [process.pid, ...children.map(Number)].reduce((sum, pid) => sum + cpuMillisecondsOf(pid), 0) / 1000;
}

async function profileOnce(sandbox: Sandbox, race: keyof typeof RACES): Promise<Record<string, number>> {
  const name = await stageRace(sandbox, RACES[race]);
  const bare = await secondsOf(() => runProcess(process.execPath, ['-e', '0'], sandbox.env()));
  const [cpuBefore, start] = [sandboxCpuSeconds(), Date.now()];
  const { seconds, cpuSeconds } = await usageOf(sandbox.plane, ['drain', name], sandbox.env());
  const sandboxCpu = sandboxCpuSeconds() - cpuBefore;
  const evictions = (await requestsBy(sandbox, 'drainward')).filter(({ subresource }) => subresource === 'eviction');
  const stops = sandbox.kubelets.journal.filter(({ event }) => event === 'stopped');
  const firstEviction = (Math.min(...evictions.map(({ receivedAt }) => receivedAt)) - start) / 1000;
  return {
    seconds,
    cpuSeconds,
    sandboxCpu,
    firstEviction,
    beyondBare: firstEviction - bare,
    lastEviction: (Math.max(...evictions.map(({ completedAt }) => completedAt)) - start) / 1000,
    lastStop: (Math.max(...stops.map(({ at }) => at)) - start) / 1000,
  };
}

/** Shows where a drain's time goes. */
export async function profiles(sandbox: Sandbox, runs: number): Promise<Row[]> {
  const rows: Row[] = [];
  for (const race of ['full', 'budget'] as const) {
    const all = await repeated(5 * runs, () => profileOnce(sandbox, race));
    const figures = spreadsOf(
      all,
      'firstEviction',
      'beyondBare',
      'lastEviction',
      'lastStop',
      'seconds',
      'cpuSeconds',
      'sandboxCpu',
    );
    rows.push({
      work: `the profile of ${RACES[race].work}`,
      target: 'the first eviction at most 0.25 s after a bare Node would have ended',
      isMet: figures.beyondBare.median <= 0.25,
      summary: Object.entries(figures)
        .map(([name, spread]) => `${name} ${shown(spread)}`)
        .join('; '),
      figures,
    });
  }
  return rows;
}
