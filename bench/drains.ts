import { join } from 'node:path';
import type { Sandbox } from '../sandbox/index.js';
import { secondsOfProbe } from './limit.js';
import {
  DIST,
  KUBECTL_FLAGS,
  kubectlDrain,
  quieten,
  type Row,
  ratioOf,
  requestsBy,
  runProcess,
  type Spread,
  secondsOf,
  shown,
  spreadOf,
} from './measure.js';

interface Race {
  readonly work: string;
  /** How many times as long as the probe the command may take. */
  readonly most: number;
  /** How many turns the commands take for each run that is asked for. A race whose times vary more has more. */
  readonly turns: number;
  stage(sandbox: Sandbox, on: string): Promise<unknown>;
}

const replicas =
  (count: number): Race['stage'] =>
  ({ add }, on) =>
    add.deployment({ name: 'web', on, replicas: count, stopMs: 1000 });

export const RACES = {
  full: { work: '110 pods of a ReplicaSet that stop in 1 s', most: 1.25, turns: 3, stage: replicas(110) },
  budget: {
    work: '6 pods behind maxUnavailable: 1',
    most: 1.1,
    // kubectl's time goes in steps of 5 s, and chance decides how many it needs.
    turns: 5,
    async stage({ add }, on) {
      await add.deployment({ name: 'web', on, replicas: 6, stopMs: 200, startMs: 500 });
      await add.budget({ name: 'web', maxUnavailable: 1 });
    },
  },
  small: { work: '10 pods of a ReplicaSet that stop in 1 s', most: 1.6, turns: 3, stage: replicas(10) },
} satisfies Record<string, Race>;

/** Sets the race up in an empty cluster, and returns the name of the node to drain. */
export async function stageRace(sandbox: Sandbox, { stage }: Race): Promise<string> {
  await sandbox.reset();
  const [{ name }] = await Promise.all([sandbox.nodes.add(), sandbox.nodes.add()]);
  await stage(sandbox, name);
  await quieten(sandbox);
  return name;
}

const timed = (program: string, args: string[], sandbox: Sandbox): Promise<number> =>
  secondsOf(() => runProcess(process.execPath, [join(DIST, 'cli', program), ...args], sandbox.env()));

/** Each gives the seconds that it took. */
const DRAINERS = {
  drainward: (sandbox, node) => timed('drainward.js', ['drain', node], sandbox),
  probe: (sandbox, node) => secondsOfProbe(sandbox, [node]),
  safeDrain: (sandbox, node) => timed('kubectl-safe_drain.js', [node, ...KUBECTL_FLAGS], sandbox),
  kubectl: (sandbox, node) => secondsOf(() => kubectlDrain(sandbox, node)),
} satisfies Record<string, (sandbox: Sandbox, node: string) => Promise<number>>;

type Drainer = keyof typeof DRAINERS;

async function drainOnce(sandbox: Sandbox, rules: Race, who: Drainer): Promise<{ seconds: number; requests: number }> {
  const name = await stageRace(sandbox, rules);
  const seconds = await DRAINERS[who](sandbox, name);
  if ((await sandbox.api.list('pods', { fieldSelector: `spec.nodeName=${name}` })).length > 0)
    throw new Error(`${who} left pods behind`);
  return { seconds, requests: (await requestsBy(sandbox, who === 'kubectl' ? who : 'drainward')).length };
}

/** The commands take turns, each on a freshly staged node. */
export async function race(sandbox: Sandbox, rules: Race, runs: number): Promise<Row> {
  const results: { who: Drainer; seconds: number; requests: number }[] = [];
  for (let run = 0; run < runs * rules.turns; run++)
    for (const who of Object.keys(DRAINERS) as Drainer[])
      results.push({ who, ...(await drainOnce(sandbox, rules, who)) });

  const of = (drainer: Drainer, figure: 'seconds' | 'requests' = 'seconds'): Spread =>
    spreadOf(results.filter(({ who }) => who === drainer).map((result) => result[figure]));
  const [drainward, limit, safeDrain, kubectl] = [of('drainward'), of('probe'), of('safeDrain'), of('kubectl')];
  const [requests, kubectlRequests] = [of('drainward', 'requests'), of('kubectl', 'requests')];
  const ofLimit = ratioOf(drainward, limit);
  return {
    work: rules.work,
    target: `at most ${rules.most} times the limit`,
    isMet: ofLimit <= rules.most,
    summary:
      `${shown(drainward)}, which is ${ofLimit} times the limit of ${shown(limit)}; safe-drain ${shown(safeDrain)}; ` +
      `kubectl ${shown(kubectl)}; ${requests.median} requests against kubectl's ${kubectlRequests.median}`,
    figures: { drainward, limit, safeDrain, kubectl, ofLimit, requests, kubectlRequests },
  };
}
