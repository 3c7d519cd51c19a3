import pLimit from 'p-limit';
import { spotWarningEvent } from '../sandbox/aws/events.js';
import type { SandboxNode } from '../sandbox/builders/nodes.js';
import { Handlers } from '../sandbox/deployment/handlers.js';
import type { Sandbox } from '../sandbox/index.js';
import { secondsOfProbe } from './limit.js';
import { DIST, kubectlDrain, quieten, type Row, ratioOf, requestsBy, secondsOf, shown, spreadOf } from './measure.js';

const NODES = 50;
const PODS = 30;
const KUBECTLS = 10;
const MOST = 1.25;

/** One pod of each node has a real controller, whose replacement shows whether any pod would be moved twice. */
async function stage(sandbox: Sandbox): Promise<SandboxNode[]> {
  await sandbox.reset();
  const [warned] = await Promise.all([sandbox.nodes.addMany(NODES), sandbox.nodes.addMany(2)]);
  await pLimit(2).map(warned, ({ name: on }) =>
    Promise.all([
      sandbox.add.deployment({ name: `web-${on}`, on, stopMs: 1000 }),
      ...Array.from({ length: PODS - 1 }, (_, index) => sandbox.add.pod({ name: `${on}-${index}`, on, stopMs: 1000 })),
    ]),
  );
  await quieten(sandbox, 3000);
  return warned;
}

async function movedTwice(sandbox: Sandbox, user: string, warned: readonly SandboxNode[]): Promise<number> {
  const left = warned
    .flatMap(({ name }) => sandbox.view.podsOn(name))
    .filter(({ metadata }) => !metadata.deletionTimestamp);
  const evictions = (await requestsBy(sandbox, user)).filter(
    ({ subresource, code }) => subresource === 'eviction' && code < 300,
  );
  return new Set(evictions.map(({ name }) => name)).size - NODES * PODS + left.length;
}

export async function fiftySpotWarnings(sandbox: Sandbox, runs: number): Promise<Row> {
  const series = {
    drainward: [],
    limit: [],
    kubectl: [],
    cordoned: [],
    twice: [],
    kubectlTwice: [],
    requests: [],
    kubectlRequests: [],
  } as Record<string, number[]>;
  const note = (name: string, value: number): unknown => series[name]?.push(value);
  for (let run = 0; run < runs; run++) {
    let warned = await stage(sandbox);
    const handlers = new Handlers(sandbox, DIST);
    const start = Date.now();
    const handle = async (): Promise<void> => {
      await Promise.all(warned.map(({ instanceId }) => handlers.intake.invoke(spotWarningEvent(instanceId))));
      await handlers.settle();
    };
    note('drainward', await secondsOf(handle).finally(() => handlers.stop()));
    if (sandbox.aws.executions.filter(({ output }) => output?.includes('"outcome":"drained"')).length !== NODES)
      throw new Error('Not every node was drained');
    const requests = await requestsBy(sandbox, 'drainward');
    const firstPatches = warned.map((node) =>
      requests.find(({ verb, name, code }) => verb === 'patch' && name === node.name && code === 200),
    );
    note(
      'cordoned',
      (Math.max(...firstPatches.map((patch) => patch?.completedAt ?? Number.POSITIVE_INFINITY)) - start) / 1000,
    );
    note('requests', requests.length);
    note('twice', await movedTwice(sandbox, 'drainward', warned));

    const names = (await stage(sandbox)).map(({ name }) => name);
    note('limit', await secondsOfProbe(sandbox, names));

    warned = await stage(sandbox);
    note('kubectl', await secondsOf(() => pLimit(KUBECTLS).map(warned, ({ name }) => kubectlDrain(sandbox, name))));
    note('kubectlRequests', (await requestsBy(sandbox, 'kubectl')).length);
    note('kubectlTwice', await movedTwice(sandbox, 'kubectl', warned));
  }
  const of = (name: string): ReturnType<typeof spreadOf> => spreadOf(series[name] ?? []);
  const [drainward, kubectl, cordoned, twice] = [of('drainward'), of('kubectl'), of('cordoned'), of('twice')];
  const ofLimit = ratioOf(drainward, of('limit'));
  return {
    work: `${NODES} nodes of ${PODS} pods, warned at once`,
    target: `at most ${MOST} times the limit; cordoned in a tenth of the time; no pod moved twice`,
    isMet: ofLimit <= MOST && cordoned.median <= drainward.median / 10 && twice.max === 0,
    summary:
      `${shown(drainward)}, which is ${ofLimit} times the limit of ${shown(of('limit'))}; ${KUBECTLS} kubectls ${shown(kubectl)}; all cordoned after ${shown(cordoned)}; ` +
      `moved twice: ${twice.max} against ${of('kubectlTwice').median}; ${of('requests').median} requests against ${of('kubectlRequests').median}`,
    figures: { ...Object.fromEntries(Object.keys(series).map((name) => [name, of(name)])), ofLimit },
  };
}
