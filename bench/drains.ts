import type { Sandbox } from '../sandbox/index.js';
import { BIN, kubectlDrain, quieten, type Row, requestsBy, runProcess, secondsOf, shown, spreadOf } from './measure.js';

interface Race {
  readonly work: string;
  readonly times: number;
  /** The least that any drain could take: the pods' own time, or the 2 s in which a cordon settles. */
  readonly limit: number;
  stage(sandbox: Sandbox, on: string): Promise<unknown>;
}

const plain =
  (count: number): Race['stage'] =>
  (sandbox, on) =>
    Promise.all(
      Array.from({ length: count }, (_, index) => sandbox.add.pod({ name: `app-${index}`, on, stopMs: 1000 })),
    );

export const RACES = {
  full: { work: '110 pods that stop in 1 s', times: 5, limit: 2, stage: plain(110) },
  budget: {
    work: '6 pods behind maxUnavailable: 1',
    times: 5,
    limit: 5 * 0.5 + 0.2,
    async stage({ add }, on) {
      await add.deployment({ name: 'web', on, replicas: 6, stopMs: 200, startMs: 500 });
      await add.budget({ name: 'web', maxUnavailable: 1 });
    },
  },
  small: { work: '10 pods that stop in 1 s', times: 1, limit: 2, stage: plain(10) },
} satisfies Record<string, Race>;

/** The two commands take turns, each on a freshly staged node. */
export async function race(sandbox: Sandbox, { work, times, limit, stage }: Race, runs: number): Promise<Row> {
  const seconds = { drainward: [] as number[], kubectl: [] as number[] };
  const requests = { drainward: [] as number[], kubectl: [] as number[] };
  for (let run = 0; run < runs; run++) {
    for (const who of ['drainward', 'kubectl'] as const) {
      await sandbox.reset();
      const [{ name }] = await Promise.all([sandbox.nodes.add(), sandbox.nodes.add()]);
      await stage(sandbox, name);
      await quieten(sandbox);
      const drain = (): Promise<void> =>
        who === 'kubectl'
          ? kubectlDrain(sandbox, name)
          : runProcess(process.execPath, [BIN, 'drain', name], sandbox.env());
      seconds[who].push(await secondsOf(drain));
      if ((await sandbox.api.list('pods', { fieldSelector: `spec.nodeName=${name}` })).length > 0)
        throw new Error(`${who} left pods behind`);
      requests[who].push((await requestsBy(sandbox, who)).length);
    }
  }
  const [drainward, kubectl] = [spreadOf(seconds.drainward), spreadOf(seconds.kubectl)];
  const [ownRequests, kubectlRequests] = [spreadOf(requests.drainward), spreadOf(requests.kubectl)];
  const ratio = Math.round((kubectl.median / drainward.median) * 10) / 10;
  return {
    work,
    target: `${times} times kubectl's speed`,
    isMet: kubectl.median / drainward.median >= times,
    summary: `${shown(drainward)} against kubectl's ${shown(kubectl)}: ${ratio} times; limit ${limit} s; ${ownRequests.median} requests against ${kubectlRequests.median}`,
    figures: { drainward, kubectl, ratio, limit, requests: ownRequests, kubectlRequests },
  };
}
