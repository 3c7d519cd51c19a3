import { join } from 'node:path';
import type { Sandbox } from '../sandbox/index.js';
import {
  BIN,
  DIST,
  KUBECTL_FLAGS,
  kubectlDrain,
  quieten,
  type Row,
  requestsBy,
  runProcess,
  type Spread,
  secondsOf,
  shown,
  spreadOf,
} from './measure.js';

interface Race {
  readonly work: string;
  readonly times: number;
  /** The least that any drain could take, which is the pods' own time. */
  readonly limit: number;
  /** How many turns the commands take for each run that is asked for. A race whose times vary more has more. */
  readonly turns: number;
  stage(sandbox: Sandbox, on: string): Promise<unknown>;
}

const replicas =
  (count: number): Race['stage'] =>
  ({ add }, on) =>
    add.deployment({ name: 'web', on, replicas: count, stopMs: 1000 });

export const RACES = {
  full: { work: '110 pods of a ReplicaSet that stop in 1 s', times: 9, limit: 1, turns: 3, stage: replicas(110) },
  budget: {
    work: '6 pods behind maxUnavailable: 1',
    times: 6,
    limit: 5 * 0.5 + 0.2,
    // kubectl's time goes in steps of 5 s, and chance decides how many it needs.
    turns: 5,
    async stage({ add }, on) {
      await add.deployment({ name: 'web', on, replicas: 6, stopMs: 200, startMs: 500 });
      await add.budget({ name: 'web', maxUnavailable: 1 });
    },
  },
  small: { work: '10 pods of a ReplicaSet that stop in 1 s', times: 1.5, limit: 1, turns: 3, stage: replicas(10) },
} satisfies Record<string, Race>;

/** Sets the race up in an empty cluster, and returns the name of the node to drain. */
export async function stageRace(sandbox: Sandbox, { stage }: Race): Promise<string> {
  await sandbox.reset();
  const [{ name }] = await Promise.all([sandbox.nodes.add(), sandbox.nodes.add()]);
  await stage(sandbox, name);
  await quieten(sandbox);
  return name;
}

const DRAINERS = {
  drainward: (sandbox, node) => runProcess(process.execPath, [BIN, 'drain', node], sandbox.env()),
  safeDrain: (sandbox, node) =>
    runProcess(process.execPath, [join(DIST, 'cli/kubectl-safe_drain.js'), node, ...KUBECTL_FLAGS], sandbox.env()),
  kubectl: kubectlDrain,
} satisfies Record<string, (sandbox: Sandbox, node: string) => Promise<unknown>>;

type Drainer = keyof typeof DRAINERS;

async function drainOnce(sandbox: Sandbox, rules: Race, who: Drainer): Promise<{ seconds: number; requests: number }> {
  const name = await stageRace(sandbox, rules);
  const seconds = await secondsOf(() => DRAINERS[who](sandbox, name));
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

  const each = (drainer: Drainer, figure: 'seconds' | 'requests'): number[] =>
    results.filter(({ who }) => who === drainer).map((result) => result[figure]);
  const of = (drainer: Drainer, figure: 'seconds' | 'requests'): Spread => spreadOf(each(drainer, figure));
  const listed = (drainer: Drainer): string =>
    each(drainer, 'seconds')
      .sort((a, b) => a - b)
      .map((seconds) => seconds.toFixed(2))
      .join(' ');
  const [drainward, safeDrain, kubectl] = [
    of('drainward', 'seconds'),
    of('safeDrain', 'seconds'),
    of('kubectl', 'seconds'),
  ];
  const [requests, kubectlRequests] = [of('drainward', 'requests'), of('kubectl', 'requests')];
  const times = (ours: number, theirs: number): number => Math.round((theirs / ours) * 10) / 10;
  const [ratio, safeDrainRatio] = [times(drainward.median, kubectl.median), times(safeDrain.median, kubectl.median)];
  return {
    work: rules.work,
    target: `${rules.times} times kubectl's speed`,
    isMet: kubectl.median / drainward.median >= rules.times,
    summary:
      `${shown(drainward)} against kubectl's ${shown(kubectl)}: ${ratio} times ` +
      `(${times(drainward.max, kubectl.min)} to ${times(drainward.min, kubectl.max)}); ` +
      `safe-drain ${shown(safeDrain)}: ${safeDrainRatio} times; limit ${rules.limit} s; ` +
      `${requests.median} requests against ${kubectlRequests.median}; ` +
      `drainward took ${listed('drainward')}, and kubectl ${listed('kubectl')}`,
    figures: { drainward, safeDrain, kubectl, ratio, safeDrainRatio, limit: rules.limit, requests, kubectlRequests },
  };
}
