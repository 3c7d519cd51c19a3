import { spotWarningEvent } from '../sandbox/aws/events.js';
import { rateLimits } from '../sandbox/aws/rate-limits.js';
import { FunctionHost, MEGABYTES_A_CORE } from '../sandbox/deployment/function-host.js';
import { Handlers } from '../sandbox/deployment/handlers.js';
import { findNode24 } from '../sandbox/programs/index.js';
import { GeneratedCluster } from './generated/index.js';
import { DAEMONS_PER_NODE } from './generated/shape.js';
import { DIST, type Row, repeated, secondsOf, shown, spreadsOf, usageOf } from './measure.js';

const NODES = 5000;
const SIZE = '5,000 nodes and 150,000 pods';
const MEMORY_MB = 512;
const SWEEP_TIMEOUT = 55;
const URGENT_WITHIN = 10;
const CHECK_SECONDS = 54;
const CHECK_MB = 400;
const WARNINGS = 500;
/** Lambda would give each warning a process of its own, which two cores cannot. */
const PROCESSES = 2;
const CANDIDATES = 10;

/** Each run has a cluster of its own, under AWS's rate limits. */
async function inLargeCluster<T>(isGuarded: boolean, work: (cluster: GeneratedCluster) => Promise<T>): Promise<T> {
  const cluster = await GeneratedCluster.start({ nodes: NODES, isGuarded, hasMachines: true });
  try {
    cluster.aws.intercept(rateLimits());
    const result = await work(cluster);
    if (cluster.server.faults.length > 0) throw cluster.server.faults[0];
    return result;
  } finally {
    await cluster.stop();
  }
}

/** One instance has died, and the autoscaler has its eye on the nodes whose pods are listed last. */
async function sweepOnce(cluster: GeneratedCluster, memoryMb: number): Promise<Record<string, number>> {
  const { aws, api, server, population } = cluster;
  const [dead, candidates] = [population.hosts[1234], population.hosts.slice(-CANDIDATES).map(({ name }) => name)];
  if (!dead) throw new Error('The cluster is too small');
  aws.setState(dead.instanceId, 'terminated');
  const conditions = [{ type: 'Ready', status: 'Unknown', lastTransitionTime: new Date().toISOString() }];
  await api.patch('nodes', dead.name, { status: { conditions } });
  const taints = [{ key: 'DeletionCandidateOfClusterAutoscaler', value: '1', effect: 'PreferNoSchedule' }];
  for (const name of candidates) await api.patch('nodes', name, { spec: { taints } });

  const handlers = new Handlers(cluster, DIST, { server: server.url, node: await findNode24(), memoryMb });
  try {
    await handlers.sweep.start();
    const start = Date.now();
    let toldAt = Number.POSITIVE_INFINITY;
    aws.onPutEvent((event) => {
      if (JSON.stringify(event).includes(dead.instanceId)) toldAt = Math.min(toldAt, Date.now());
    });
    let problems = 0;
    const seconds = await secondsOf(async () => {
      const report = await handlers.sweep.invoke<{ problems?: string[] }>({});
      problems = report.problems?.length ?? 0;
    });
    const guarded = server.writes.filter(({ resource }) => resource === 'pods');
    const first = guarded
      .slice(0, CANDIDATES * DAEMONS_PER_NODE)
      .filter(({ object }) => candidates.includes(String(object.spec.nodeName)));
    return {
      seconds,
      problems,
      cpuSeconds: handlers.sweep.cpuSeconds,
      megabytes: handlers.sweep.peakMegabytes,
      told: (toldAt - start) / 1000,
      guarded: guarded.length,
      first: first.length,
      firstSeconds: ((first.at(-1)?.at ?? start) - start) / 1000,
    };
  } finally {
    await handlers.stop();
  }
}

export async function largeSweeps(runs: number): Promise<Row[]> {
  const rowFor = async (isGuarded: boolean, memoryMb = MEMORY_MB): Promise<Row> => {
    const all = await repeated(runs, () => inLargeCluster(isGuarded, (cluster) => sweepOnce(cluster, memoryMb)));
    const figures = spreadsOf(
      all,
      'seconds',
      'cpuSeconds',
      'megabytes',
      'told',
      'guarded',
      'first',
      'firstSeconds',
      'problems',
    );
    const { seconds, cpuSeconds, megabytes, told, guarded, first, firstSeconds, problems } = figures;
    const wanted = isGuarded ? 0 : CANDIDATES * DAEMONS_PER_NODE;
    return {
      work: `${isGuarded ? 'a sweep' : 'the first sweep'} of ${SIZE}, with the processor time of a ${memoryMb} MB function`,
      target: `within ${SWEEP_TIMEOUT} s and ${MEMORY_MB} MB, with its finding on the bus within ${URGENT_WITHIN} s; the candidates' pods guarded first`,
      isMet:
        seconds.max < SWEEP_TIMEOUT &&
        told.max <= URGENT_WITHIN &&
        megabytes.max < MEMORY_MB &&
        problems.max === 0 &&
        first.min === wanted,
      summary:
        `${shown(seconds)}, ${shown(cpuSeconds)} of CPU, ${shown(megabytes, ' MB')}; on the bus after ${shown(told)}; ` +
        `${first.min} of ${wanted} candidates' pods first, after ${shown(firstSeconds)}; ${shown(guarded, ' pods')} guarded; ${problems.max} problems`,
      figures,
    };
  };
  return [await rowFor(true), await rowFor(false), await rowFor(false, MEGABYTES_A_CORE)];
}

async function warnOnce(cluster: GeneratedCluster): Promise<Record<string, number>> {
  const { aws, server, population } = cluster;
  const warned = population.hosts.filter(({ index }) => index % (NODES / WARNINGS) === 3);
  const { intake } = new Handlers(cluster, DIST, { server: server.url, node: await findNode24(), runsSteps: false });
  const hosts = Array.from({ length: PROCESSES }, () => new FunctionHost(intake.spec));
  const start = Date.now();
  try {
    await Promise.all(warned.map(({ instanceId }, at) => hosts[at % PROCESSES]?.invoke(spotWarningEvent(instanceId))));
  } finally {
    await Promise.all(hosts.map((host) => host.stop()));
  }
  const cordons = server.writes.filter(({ object }) => object.spec.unschedulable);
  const times = warned.map(({ name }) => cordons.find(({ object }) => object.metadata.name === name)?.at);
  return {
    seconds: (Math.max(...times.map((at) => at ?? Number.POSITIVE_INFINITY)) - start) / 1000,
    executions: aws.executions.length,
    lookUps: aws.calls.filter(({ action }) => action === 'DescribeInstances').length,
  };
}

export async function manySpotWarnings(runs: number): Promise<Row> {
  const figures = spreadsOf(
    await repeated(runs, () => inLargeCluster(true, warnOnce)),
    'seconds',
    'executions',
    'lookUps',
  );
  const { seconds, executions, lookUps } = figures;
  return {
    work: `${WARNINGS} Spot warnings among ${SIZE}`,
    target: "all cordoned within 30 s, under AWS's rate limits",
    isMet: seconds.max < 30 && executions.min === WARNINGS,
    summary: `all cordoned after ${shown(seconds)}; ${executions.min} executions; ${shown(lookUps, ' calls')} of DescribeInstances`,
    figures,
  };
}

export async function largeCheck(runs: number): Promise<Row> {
  // It exits with 3 because of the budgets that allow nothing.
  const all = await inLargeCluster(true, (cluster) =>
    repeated(runs, () => usageOf(cluster.plane, ['check', '--json'], cluster.env(), 3)),
  );
  const figures = spreadsOf(all, 'seconds', 'cpuSeconds', 'megabytes');
  const { notes }: { notes: string[] } = JSON.parse(all[0]?.output ?? '');
  return {
    work: `check of ${SIZE}`,
    target: `under ${CHECK_SECONDS} s and ${CHECK_MB} MB`,
    isMet: figures.seconds.max < CHECK_SECONDS && figures.megabytes.max < CHECK_MB,
    summary: `${shown(figures.seconds)}, ${shown(figures.cpuSeconds)} of CPU, ${shown(figures.megabytes, ' MB')}; ${notes[0]}`,
    figures,
  };
}
