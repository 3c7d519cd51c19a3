import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import type { Sandbox } from '../sandbox/index.js';
import { DIST, quieten, type Row, ratioOf, runProcess, secondsOf, shown, spreadOf } from './measure.js';

const CLUSTERS = 30;
const NODES = 20;

/** Every entry has a context of its own in one kubeconfig, and all of those lead to the same API server. */
export async function manyClusters(sandbox: Sandbox, runs: number): Promise<Row> {
  await sandbox.nodes.addMany(NODES);
  await quieten(sandbox, 2000);
  const { workspace } = sandbox.plane;
  const own = parse(readFileSync(sandbox.plane.kubeconfig('drainward'), 'utf8')) as Record<
    'clusters' | 'users',
    object[]
  >;
  const names = Array.from({ length: CLUSTERS }, (_, index) => `cluster-${index}`);
  const kubeconfig = {
    clusters: names.map((name) => ({ ...own.clusters[0], name })),
    users: names.map((name) => ({ ...own.users[0], name })),
    contexts: names.map((name) => ({ name, context: { cluster: name, user: name } })),
  };
  const env = {
    ...sandbox.env(),
    KUBECONFIG: workspace.write('all.yaml', stringify(kubeconfig, { aliasDuplicateObjects: false })),
  };
  const ask = (count: number): Promise<number> => {
    const clusters = names.slice(0, count).map((name) => ({ clusterName: name, context: name }));
    const args = [
      join(DIST, 'cli/drainward.js'),
      'status',
      '--all-clusters',
      '--config',
      workspace.write('all.json', { clusters }),
    ];
    return secondsOf(() => runProcess(process.execPath, args, env));
  };
  const [single, several]: [number[], number[]] = [[], []];
  for (let run = 0; run < 3 * runs; run++) {
    single.push(await ask(1));
    several.push(await ask(CLUSTERS));
  }
  const [one, all] = [spreadOf(single), spreadOf(several)];
  const ratio = ratioOf(all, one);
  return {
    work: `status of ${CLUSTERS} clusters`,
    target: 'at most 5 times as long as of one',
    isMet: ratio <= 5,
    summary: `${shown(all)} against ${shown(one)}: ${ratio} times`,
    figures: { one, all, ratio },
  };
}
