import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { hasCondition } from '../sandbox/api/objects.js';
import { type FullPool, stageFullPool } from '../sandbox/incidents/full-pool.js';
import { measureOutages } from '../sandbox/incidents/lone-replicas.js';
import type { Sandbox } from '../sandbox/index.js';
import type { GroupPool } from '../sandbox/pools/group-pool.js';
import { waitFor } from '../sandbox/wait.js';
import { BIN, quieten, type Row, repeated, runProcess, secondsOf, shown, spreadsOf } from './measure.js';

const POOL: FullPool = { size: 12, bootMs: 15_000, stopMs: 2000, startMs: 5000 };
const PODS = 2 * POOL.size;
/** For each node, a new one boots and starts its daemons, and then the old one's pods stop and start again. */
const UNAVOIDABLE = (POOL.size * (POOL.bootMs + POOL.startMs + POOL.stopMs + POOL.startMs)) / 1000;
const LIMIT = 1.15;
const ROLL = [BIN, 'roll', '-l', 'pool=web', '--replace', '--surge'];

/** It stops at a drain that has not ended in two minutes, as its owner would stop it. */
async function usualScript(sandbox: Sandbox, pool: GroupPool): Promise<void> {
  const groups = new AutoScaling(sandbox.aws.clientConfig);
  const isReady = (id: string): boolean => hasCondition(pool.nodeOf(id) ?? {}, 'Ready');
  for (const { name, instanceId } of pool.nodes.filter((node) => pool.nodeOf(node.instanceId))) {
    await groups.setDesiredCapacity({ AutoScalingGroupName: 'web', DesiredCapacity: pool.size + 1 });
    await waitFor(() => pool.instances.filter(({ id }) => isReady(id)).length >= pool.size, { timeoutMs: 120_000 });
    const drain = ['drain', name, '--ignore-daemonsets', '--timeout=2m'];
    if (
      !(await runProcess(sandbox.programs.kubectl, drain, sandbox.env('kubectl')).then(
        () => true,
        () => false,
      ))
    )
      return;
    await groups.terminateInstanceInAutoScalingGroup({ InstanceId: instanceId, ShouldDecrementDesiredCapacity: true });
  }
}

async function evictionsIn({ audit }: Sandbox): Promise<number> {
  return (await audit.read()).filter((it) => it.subresource === 'eviction' && it.code < 300 && !it.isDryRun).length;
}

const FIGURES = ['time', 'evictions', 'outage', 'replaced', 'launched', 'starting', 'moving'] as const;

/** Over all nodes, the seconds from a launch until the old node's first pod is told to stop, and from then until it is retired. */
function profileOf({ kubelets }: Sandbox, pool: GroupPool): { starting: number; moving: number } {
  let [starting, moving] = [0, 0];
  for (const [index, { instanceId, at }] of pool.retired.entries()) {
    const { name } = pool.nodes.find((node) => node.instanceId === instanceId) ?? {};
    const toldAt = kubelets.journal.find(({ node, event }) => node === name && event === 'sigterm')?.at ?? at;
    starting += (toldAt - (pool.launched[index]?.at ?? toldAt)) / 1000;
    moving += (at - toldAt) / 1000;
  }
  return { starting, moving };
}

async function measure(
  sandbox: Sandbox,
  who: 'drainward' | 'script',
): Promise<Record<(typeof FIGURES)[number], number>> {
  await sandbox.reset();
  const pool = await stageFullPool(sandbox, POOL);
  await quieten(sandbox);
  let time = 0;
  const outages = await measureOutages(sandbox, async () => {
    time = await secondsOf(() =>
      who === 'script' ? usualScript(sandbox, pool) : runProcess(process.execPath, ROLL, sandbox.env()),
    );
  });
  return {
    ...profileOf(sandbox, pool),
    time,
    evictions: await evictionsIn(sandbox),
    outage: [...outages.values()].reduce((sum, each) => sum + each),
    replaced: pool.nodes.filter(({ instanceId }) => sandbox.aws.instance(instanceId).endingAt).length,
    launched: pool.launched.length,
  };
}

async function badImage(sandbox: Sandbox): Promise<Row> {
  await sandbox.reset();
  const pool = await stageFullPool(sandbox, POOL);
  pool.image = 'never-joins';
  const config = sandbox.plane.workspace.write('replace.json', { replaceTimeout: '30s' });
  const args = [...ROLL, '--max-unavailable', '4', '--config', config];
  const hasStopped = await runProcess(process.execPath, args, sandbox.env()).then(
    () => false,
    () => true,
  );
  const counts = {
    launched: pool.launched.length,
    evictions: await evictionsIn(sandbox),
    instances: pool.instances.length,
  };
  return {
    work: 'The same pool, with an image that never joins',
    target: 'one instance launched, and no pod evicted',
    isMet: hasStopped && counts.launched === 1 && counts.evictions === 0 && counts.instances === POOL.size,
    summary: `${counts.launched} launched, ${counts.evictions} evictions, and ${counts.instances} instances at the end`,
    figures: spreadsOf([counts], 'launched', 'evictions', 'instances'),
  };
}

/** Replaces a full pool with `roll --replace`, and with the script that people write for that. */
export async function replacedPool(sandbox: Sandbox, runs: number): Promise<Row[]> {
  const ours = spreadsOf(await repeated(runs, () => measure(sandbox, 'drainward')), ...FIGURES);
  const script = spreadsOf(await repeated(runs, () => measure(sandbox, 'script')), ...FIGURES);
  const told = ({ time, evictions, outage, replaced, launched }: typeof ours): string =>
    `${shown(time)}, ${shown(replaced, ' nodes replaced')}, ${shown(launched, ' launched')}, ${shown(evictions, ' evictions')}, and Services out for ${shown(outage)}`;
  const row = {
    work: `${POOL.size} full nodes in three zones, replaced in turn`,
    target: `no outage and ${PODS} evictions, in at most ${LIMIT} times ${UNAVOIDABLE} s`,
    isMet: ours.outage.max === 0 && ours.evictions.max === PODS && ours.time.median <= LIMIT * UNAVOIDABLE,
    summary: `${told(ours)}; the script took ${told(script)}`,
    figures: { ...ours, scriptTime: script.time, scriptEvictions: script.evictions, scriptOutage: script.outage },
  };
  return [row, await badImage(sandbox)];
}
