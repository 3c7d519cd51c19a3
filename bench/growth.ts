import type { IncomingMessage } from 'node:http';
import { constants, createGunzip } from 'node:zlib';
import pLimit from 'p-limit';
import { spotWarningEvent } from '../sandbox/aws/events.js';
import type { SandboxNode } from '../sandbox/builders/nodes.js';
import { Handlers } from '../sandbox/deployment/handlers.js';
import type { Sandbox } from '../sandbox/index.js';
import { nodeEntry } from './generated/nodes.js';
import { type Host, hostOf } from './generated/shape.js';
import { deploymentWorkload, podEntry } from './generated/workloads.js';
import { DIST, quieten, type Row, ratioOf, repeated, type Spread, shown, spreadOf } from './measure.js';

/** How much the handlers read from the API server during `work`. It is counted unzipped, so that gzip hides no growth. */
async function kilobytesRead(sandbox: Sandbox, work: (handlers: Handlers) => Promise<unknown>): Promise<number> {
  const proxy = await sandbox.startProxy();
  let bytes = 0;
  proxy.onAnswer = (answer: IncomingMessage): void => {
    const isZipped = answer.headers['content-encoding'] === 'gzip';
    const body = isZipped ? answer.pipe(createGunzip({ finishFlush: constants.Z_SYNC_FLUSH })) : answer;
    body.on('data', (chunk: Buffer) => (bytes += chunk.length));
  };
  const handlers = new Handlers(sandbox, DIST, { server: proxy.url });
  try {
    await work(handlers);
    await quieten(sandbox, 200);
    return bytes / 1000;
  } finally {
    await Promise.all([handlers.stop(), proxy.stop()]);
  }
}

function growthRow(work: string, [small, large]: readonly Spread[], sizes: string): Row {
  if (!small || !large) throw new Error('A growth needs two sizes');
  const growth = ratioOf(large, small);
  return {
    work,
    target: 'under twice the bytes read',
    isMet: growth < 2,
    summary: `${shown(small, ' KB')} and ${shown(large, ' KB')} among ${sizes}: ${growth} times`,
    figures: { small, large, growth },
  };
}

/** A Node of a real one's size, named after its address. */
async function addNode({ nodes, api }: Sandbox, host: Host): Promise<SandboxNode> {
  const node = await nodes.add({ name: host.name, instance: { privateDnsName: host.name } });
  await api.patchStatus('nodes', host.name, { status: { images: nodeEntry(host).make().status?.images } });
  return node;
}

/** Each node around the drained one has a volume, and a budget in another namespace. */
async function addNeighbour(sandbox: Sandbox, host: Host): Promise<void> {
  const { api } = sandbox;
  await addNode(sandbox, host);
  const name = `neighbour-${host.index}`;
  await api.create('poddisruptionbudgets', {
    metadata: { name, namespace: 'others' },
    spec: { maxUnavailable: 1, selector: { matchLabels: { app: name } } },
  });
  await api.create('volumeattachments', {
    metadata: { name: `csi-${String(host.index).padStart(64, '0')}` },
    spec: { attacher: 'ebs.csi.aws.com', nodeName: host.name, source: { persistentVolumeName: `pvc-${name}` } },
  });
}

export async function drainGrowth(sandbox: Sandbox, runs: number): Promise<Row> {
  const { add, api, aws } = sandbox;
  await sandbox.reset();
  await add.namespace('others');
  const figures: Spread[] = [];
  let [neighbours, drained] = [0, 0];
  const drainOne = async (): Promise<number> => {
    const { name: on, instanceId } = await addNode(sandbox, hostOf(1000 + ++drained));
    const name = `web-${drained}`;
    await add.pod({
      name: `plugin-${drained}`,
      on,
      owner: { kind: 'DaemonSet' },
      annotations: { 'sandbox/csi-plugin': 'true' },
    });
    await add.pod({ name: `db-${drained}`, on, claims: [await add.claim()] });
    await add.deployment({ name, on, replicas: 20, stopMs: 1000 });
    await add.budget({ name, maxUnavailable: 10 });
    await quieten(sandbox);
    const kilobytes = await kilobytesRead(sandbox, async (handlers) => {
      await handlers.intake.invoke(spotWarningEvent(instanceId));
      await handlers.settle();
    });
    if (!aws.executions.at(-1)?.output?.includes('"outcome":"drained"')) throw new Error(`${on} was not drained`);
    await Promise.all([
      api.delete('deployments', name),
      api.delete('poddisruptionbudgets', name),
      api.delete('nodes', on),
    ]);
    return kilobytes;
  };
  for (const size of [50, 500]) {
    const hosts = Array.from({ length: size - 1 - neighbours }, () => hostOf(neighbours++));
    await pLimit(16).map(hosts, (host) => addNeighbour(sandbox, host));
    figures.push(spreadOf(await repeated(runs, drainOne)));
  }
  return growthRow("one node's Spot drain, with ten times the nodes around it", figures, '50 and 500 nodes');
}

export async function sweepGrowth(sandbox: Sandbox, runs: number): Promise<Row> {
  await sandbox.reset();
  const hosts = Array.from({ length: 10 }, (_, index) => hostOf(2000 + index));
  await Promise.all(hosts.map((host) => addNode(sandbox, host)));
  await sandbox.add.daemonSet({ name: 'logs' });
  const sweep = (): Promise<number> => kilobytesRead(sandbox, (handlers) => handlers.sweep.invoke({}));
  const figures: Spread[] = [];
  let count = 0;
  for (const size of [100, 1000]) {
    const indexes = Array.from({ length: size - count }, () => count++);
    await pLimit(16).map(indexes, (index) => {
      const pod = { index, name: `app-${index}`, host: hosts[index % hosts.length] as Host };
      const { metadata, spec } = podEntry(deploymentWorkload(0, 'default'), pod).make();
      // With an owner that does not exist, the garbage collector would remove the pod.
      return sandbox.api.create('pods', { metadata: { name: metadata.name, labels: metadata.labels }, spec });
    });
    await quieten(sandbox, 5000);
    await sweep();
    // The slices differ in size, so each run is the mean of a whole round of them.
    const round = size / 100 + 1;
    const meanOfRound = async (): Promise<number> => (await repeated(round, sweep)).reduce((a, b) => a + b) / round;
    figures.push(spreadOf(await repeated(runs, meanOfRound)));
  }
  return growthRow('a sweep with nothing to do, with ten times the application pods', figures, '100 and 1,000 pods');
}
