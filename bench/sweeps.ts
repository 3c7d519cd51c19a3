import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { podTemplate } from '../sandbox/builders/pod-template.js';
import { Handlers } from '../sandbox/deployment/handlers.js';
import type { Sandbox } from '../sandbox/index.js';
import { findNode24 } from '../sandbox/programs/index.js';
import type { AuditEntry } from '../sandbox/records/audit.js';
import {
  DIST,
  quieten,
  type Row,
  ratioOf,
  repeated,
  requestsBy,
  type Spread,
  secondsOf,
  shown,
  spreadOf,
  spreadsOf,
  usageOf,
} from './measure.js';

const PODS_PER_NODE = 30;
const DAEMONS_PER_NODE = 8;
const SWEEP_TIMEOUT = 55;
const MOST_MEGABYTES = 256;

/** Half of a pod's bulk is in its metadata, which is the part that a sweep cannot leave out. */
const BULK = {
  annotations: { 'example.com/last-applied': 'x'.repeat(4096) },
  env: Array.from({ length: 32 }, (_, index) => ({ name: `SETTING_${index}`, value: 'y'.repeat(100) })),
};

/** What each controller puts on its pods. */
const LABELS = {
  DaemonSet: { 'controller-revision-hash': '5d8f7c', 'pod-template-generation': '1' },
  ReplicaSet: { 'pod-template-hash': '7cb68dd4fd' },
};

/** A sweep also stores how far its scan of the pods has come, which is not counted. */
const podWrites = (requests: readonly AuditEntry[]): number =>
  requests.filter(({ isWrite, resource }) => isWrite && resource === 'pods').length;

/** No kubelet runs these pods: a sweep does not care, and their updates would only slow the set-up. */
async function grow(sandbox: Sandbox, count: number): Promise<void> {
  const nodes = await pLimit(16).map(Array.from({ length: count }), () => sandbox.nodes.add());
  sandbox.view.pods.stop();
  const pods = nodes.flatMap(({ name }) =>
    Array.from({ length: PODS_PER_NODE }, (_, index) => ({ nodeName: name, index })),
  );
  await pLimit(16).map(pods, async ({ nodeName, index }) => {
    const kind = index < DAEMONS_PER_NODE ? 'DaemonSet' : 'ReplicaSet';
    const { metadata, spec } = podTemplate({ name: 'app', labels: LABELS[kind], annotations: BULK.annotations });
    const ownerReferences = [
      { apiVersion: 'example.com/v1', kind, name: 'owner', uid: randomUUID(), controller: true },
    ];
    const containers = [{ name: 'main', image: 'none', env: BULK.env }];
    await sandbox.api.create('pods', {
      metadata: { ...metadata, name: `${nodeName}-${index}`, ownerReferences },
      spec: { ...spec, nodeName, containers },
    });
  });
  await quieten(sandbox, 5000);
}

interface FirstSweeps {
  readonly seconds: number[];
  readonly guarded: number[];
  readonly megabytes: number;
}

async function guardAll(sandbox: Sandbox): Promise<FirstSweeps> {
  const handlers = new Handlers(sandbox, DIST);
  const [seconds, guarded] = [[] as number[], [] as number[]];
  try {
    for (;;) {
      await quieten(sandbox, 0);
      const time = await secondsOf(() => handlers.sweep.invoke({}));
      const writes = podWrites(await requestsBy(sandbox, 'drainward'));
      if (writes === 0) return { seconds, guarded, megabytes: handlers.sweep.peakMegabytes };
      seconds.push(time);
      guarded.push(writes);
    }
  } finally {
    await handlers.stop();
  }
}

async function steady(
  sandbox: Sandbox,
  runs: number,
): Promise<{ seconds: Spread; megabytes: Spread; requests: number; writes: number }> {
  await quieten(sandbox, 5000);
  const all = await repeated(runs, () => usageOf(sandbox.plane, ['sweep'], sandbox.env()));
  const requests = await requestsBy(sandbox, 'drainward');
  return { ...spreadsOf(all, 'seconds', 'megabytes'), requests: requests.length / runs, writes: podWrites(requests) };
}

/** One warm process serves all the sweeps, as in Lambda. */
async function functionPeak(sandbox: Sandbox, runs: number): Promise<number> {
  const handlers = new Handlers(sandbox, DIST, { node: await findNode24() });
  try {
    for (let run = 0; run < runs; run++) await handlers.sweep.invoke({});
    return Math.round(handlers.sweep.peakMegabytes);
  } finally {
    await handlers.stop();
  }
}

/** Leaves the sandbox unfit for other work. */
export async function sweeps(sandbox: Sandbox, runs: number): Promise<Row[]> {
  await sandbox.reset();
  await grow(sandbox, 50);
  await guardAll(sandbox);
  const small = await steady(sandbox, runs);
  await grow(sandbox, 450);
  const first = await guardAll(sandbox);
  const large = await steady(sandbox, runs);
  const inFunction = await functionPeak(sandbox, runs);
  const podBytes = JSON.stringify(
    (await sandbox.api.request<{ items: unknown[] }>('GET', '/api/v1/pods?limit=1')).items[0],
  ).length;
  const growth = ratioOf(large.seconds, small.seconds);
  const total = first.guarded.reduce((sum, count) => sum + count, 0);
  return [
    {
      work: 'sweep on 500 nodes and 15,000 pods',
      target: `under ${MOST_MEGABYTES} MB; at most 12 times the time of 50 nodes; no write to a pod`,
      isMet:
        Math.max(large.megabytes.max, inFunction) < MOST_MEGABYTES &&
        growth <= 12 &&
        large.writes + small.writes === 0 &&
        podBytes >= 8192,
      summary:
        `${shown(large.seconds)}, ${growth} times the ${shown(small.seconds)} of 50 nodes; peak ${shown(large.megabytes, ' MB')}, and ${inFunction} MB in the function; ` +
        `${large.requests} requests against ${small.requests}; ${large.writes} writes; ${podBytes} bytes a pod`,
      figures: {
        seconds: large.seconds,
        smallSeconds: small.seconds,
        growth,
        megabytes: large.megabytes,
        inFunction,
        requests: large.requests,
        smallRequests: small.requests,
        podBytes,
      },
    },
    {
      work: `first sweeps, with ${450 * DAEMONS_PER_NODE} DaemonSet pods to guard`,
      target: `each within the function's ${SWEEP_TIMEOUT} s; the next goes on`,
      isMet: Math.max(...first.seconds) < SWEEP_TIMEOUT && total === 450 * DAEMONS_PER_NODE,
      summary: `${first.guarded.map((count, index) => `${count} pods in ${first.seconds[index]?.toFixed(1)} s`).join(', then ')}; peak ${first.megabytes.toFixed(0)} MB`,
      figures: {
        seconds: spreadOf(first.seconds),
        sweeps: first.seconds.length,
        guarded: total,
        megabytes: Math.round(first.megabytes),
      },
    },
  ];
}
