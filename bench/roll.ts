import { setTimeout as sleep } from 'node:timers/promises';
import { hasCondition } from '../sandbox/api/objects.js';
import type { SandboxNode } from '../sandbox/builders/nodes.js';
import { addZonedDatabase } from '../sandbox/incidents/full-pool.js';
import { measureOutages } from '../sandbox/incidents/lone-replicas.js';
import type { Sandbox } from '../sandbox/index.js';
import { waitFor } from '../sandbox/wait.js';
import { BIN, kubectlDrain, quieten, type Row, repeated, runProcess, secondsOf, shown, spreadsOf } from './measure.js';

const ZONES = ['us-east-1a', 'us-east-1b', 'us-east-1c'];
const NODES = 12;
const TIMES = { stopMs: 2000, startMs: 5000 };
const BOOT_MS = 15_000;
/** Each node's pods stop, it boots, and its daemons and its own replica start. The other pods start meanwhile. */
const UNAVOIDABLE = (NODES * (TIMES.stopMs + BOOT_MS + TIMES.startMs)) / 1000;
const LIMIT = 1.15;

async function stage(sandbox: Sandbox): Promise<SandboxNode[]> {
  const { nodes, add } = sandbox;
  const pool: SandboxNode[] = [];
  for (const zone of ZONES) {
    pool.push(...(await nodes.addMany(NODES / 3, { labels: { pool: 'a' }, instance: { zone, rebootMs: BOOT_MS } })));
  }
  await Promise.all([add.csiPlugin(), add.daemonSet({ name: 'ingress', ...TIMES })]);
  const of = (app: string): object => ({ labelSelector: { matchLabels: { app } } });
  const spread = {
    ...of('web'),
    maxSkew: 1,
    topologyKey: 'topology.kubernetes.io/zone',
    whenUnsatisfiable: 'DoNotSchedule',
  };
  const apart = {
    requiredDuringSchedulingIgnoredDuringExecution: [{ ...of('cache'), topologyKey: 'kubernetes.io/hostname' }],
  };
  await Promise.all([
    add.deployment({ name: 'web', replicas: 6, ...TIMES, spec: { topologySpreadConstraints: [spread] } }),
    add.deployment({ name: 'cache', replicas: NODES, ...TIMES, spec: { affinity: { podAntiAffinity: apart } } }),
    addZonedDatabase(sandbox, TIMES),
  ]);
  for (const name of ['web', 'cache', 'db']) await add.budget({ name, maxUnavailable: 1 });
  for (const name of ['web', 'cache', 'db', 'ingress']) await add.service(name);
  return pool;
}

/** A Node stays Ready through a short reboot, so the loop is given the benefit of waiting for the new boot id too. */
async function kubectlLoop(sandbox: Sandbox, pool: readonly SandboxNode[]): Promise<void> {
  for (const { name, instanceId } of pool) {
    await kubectlDrain(sandbox, name);
    const bootOf = (): string | undefined => sandbox.view.nodes.get(name)?.status?.nodeInfo?.bootID;
    const before = bootOf();
    sandbox.aws.reboot(instanceId);
    await sleep(BOOT_MS);
    await waitFor(() => bootOf() !== before && sandbox.view.nodes.all().every((node) => hasCondition(node, 'Ready')));
    await runProcess(sandbox.programs.kubectl, ['uncordon', name], sandbox.env('kubectl'));
  }
}

const FIGURES = ['time', 'evictions', 'outage', 'stopping', 'detaching', 'booting', 'recovering'] as const;
type Figure = (typeof FIGURES)[number];

/** Where the time went, in seconds over all nodes. */
function profileOf(
  { kubelets }: Sandbox,
  pool: readonly SandboxNode[],
  time: number,
): Record<Exclude<Figure, 'time' | 'evictions' | 'outage'>, number> {
  let [stopping, detaching] = [0, 0];
  for (const { name } of pool) {
    const own = kubelets.journal.filter(({ node }) => node === name);
    const sentAt = (own.find(({ event }) => event === 'rebooted')?.at ?? Number.NaN) - BOOT_MS;
    const toldAt = own.find(({ event }) => event === 'sigterm')?.at ?? sentAt;
    const emptyAt = own.findLast(({ event, at }) => event === 'stopped' && at <= sentAt)?.at ?? toldAt;
    stopping += (emptyAt - toldAt) / 1000;
    detaching += (sentAt - emptyAt) / 1000;
  }
  const booting = (NODES * BOOT_MS) / 1000;
  return { stopping, detaching, booting, recovering: time - stopping - detaching - booting };
}

async function measure(sandbox: Sandbox, who: 'drainward' | 'kubectl'): Promise<Record<Figure, number>> {
  await sandbox.reset();
  const pool = await stage(sandbox);
  await quieten(sandbox);
  let time = 0;
  const outages = await measureOutages(sandbox, async () => {
    time = await secondsOf(() =>
      who === 'kubectl'
        ? kubectlLoop(sandbox, pool)
        : runProcess(process.execPath, [BIN, 'roll', '-l', 'pool=a', '--reboot'], sandbox.env()),
    );
  });
  if (sandbox.kubelets.journal.filter(({ event }) => event === 'rebooted').length !== NODES)
    throw new Error(`${who} did not reboot each node once`);
  const evictions = (await sandbox.audit.read()).filter(
    (it) => it.subresource === 'eviction' && it.code < 300 && !it.isDryRun,
  );
  return {
    ...profileOf(sandbox, pool, time),
    time,
    evictions: evictions.length,
    outage: [...outages.values()].reduce((sum, each) => sum + each),
  };
}

/** Reboots a pool with `roll --reboot`, and with a loop around kubectl. */
export async function rebootedPool(sandbox: Sandbox, runs: number): Promise<Row> {
  const ours = spreadsOf(await repeated(runs, () => measure(sandbox, 'drainward')), ...FIGURES);
  const loop = spreadsOf(await repeated(runs, () => measure(sandbox, 'kubectl')), ...FIGURES);
  const told = ({ time, evictions, outage }: typeof ours): string =>
    `${shown(time)}, ${shown(evictions, ' evictions')}, and Services out for ${shown(outage)}`;
  return {
    work: `${NODES} nodes in three zones, rebooted in turn`,
    target: `no outage, in at most ${LIMIT} times ${UNAVOIDABLE} s`,
    isMet: ours.outage.max === 0 && ours.time.median <= LIMIT * UNAVOIDABLE,
    summary: `${told(ours)}; the kubectl loop took ${told(loop)}`,
    figures: { ...ours, loopTime: loop.time, loopEvictions: loop.evictions, loopOutage: loop.outage },
  };
}
