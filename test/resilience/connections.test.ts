import { expect, it, vi } from 'vitest';
import { waitFor } from '../../sandbox/wait.js';
import { connectionFor } from '../../shared/aws/cluster-access.js';
import { lazyAws } from '../../shared/aws/index.js';
import { Transport } from '../../shared/kubernetes/transport.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ installed: false });
const { ca, tokens } = world.sandbox.plane;

/** A transport whose first requests get no answer until `held` of them have arrived. */
async function connect(held) {
  const arrivals = [];
  const { proxies } = await world.through(async () => {
    arrivals.push(performance.now());
    await waitFor(() => arrivals.length >= held);
  });
  const proxy = proxies.cluster;
  const transport = new Transport(async () =>
    connectionFor({ server: proxy.url, token: tokens.drainward, ca }, 3_600_000),
  );
  world.onCleanup(() => transport.close());
  const send = (request) => transport.send({ ...request, signal: new AbortController().signal });
  const eviction = {
    method: 'POST',
    path: '/api/v1/namespaces/default/pods/none/eviction?dryRun=All',
    body: { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: 'none' } },
  };
  return { proxy, arrivals, send, evict: (length) => Promise.all(Array.from({ length }, () => send(eviction))) };
}

/** To a frozen process, the clock jumps. No timer has fired, and it has not heard that its connections are gone. */
function afterFreeze(proxy, request) {
  proxy.forgetConnections();
  vi.setSystemTime(Date.now() + 600_000);
  return request().finally(() => vi.useRealTimers());
}

it('has 32 evictions in flight, adds 32 for each second without an answer, and uses their connections again', async () => {
  const { proxy, arrivals, evict } = await connect(70);
  const startedAt = performance.now();
  await evict(70);
  const sentWithin = (milliseconds) => arrivals.filter((at) => at - startedAt < milliseconds).length;
  expect(sentWithin(900)).toBeLessThanOrEqual(32);
  expect(sentWithin(1900)).toBeLessThanOrEqual(64);
  await evict(32);
  expect(proxy.connections).toBe(70);
});

it.each([
  ['a read', ({ send }) => send({ method: 'GET', path: '/api/v1/nodes' }), 200],
  ['a write', async ({ evict }) => (await evict(1))[0], 404],
])('gets an answer to %s after Lambda has frozen the function for ten minutes', async (_, request, status) => {
  const client = await connect(32);
  await client.evict(32);
  const answer = await afterFreeze(client.proxy, () => request(client));
  expect(answer.status).toBe(status);
});

it('gets a write through to AWS after such a freeze, although the SDK may not repeat it', async () => {
  Object.assign(process.env, world.aws.env);
  const { instanceId } = await world.nodes.add();
  world.aws.scaleIn(instanceId);
  const { proxies } = await world.through(() => undefined);
  const autoScaling = await lazyAws({ endpoint: proxies.aws.url }).autoScaling();
  const heartbeat = () => autoScaling.heartbeat({ group: 'workers', instanceId, hookName: 'drainward' });
  expect([await heartbeat(), await afterFreeze(proxies.aws, heartbeat)]).toEqual(['open', 'open']);
});
