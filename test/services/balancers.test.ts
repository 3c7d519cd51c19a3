import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { crashAt } from '../../sandbox/faults/index.js';
import { waitFor } from '../../sandbox/wait.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { inProcess, startProxies } from '../support/runner.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';
import { useRealTimings } from '../support/timings.js';

const KEY = { waitForLoadBalancers: true };
const world = await useSandbox({ targetGroupBindings: true, installed: KEY });
const { sandbox, aws, api, add, nodes, cli, configure, calls } = world;
const { balancers } = sandbox;

const balancerCalls = () => aws.calls.filter(({ service }) => service === 'elasticloadbalancing');
/** How long after the balancer had let its last target go the first hook was completed. */
function releasedAfter(name) {
  const { targets, drainMs } = aws.balancers.get(name);
  return calls('CompleteLifecycleAction')[0].time - Math.max(...targets.map(({ leftAt = 0 }) => leftAt)) - drainMs;
}
/** Ends a drain that would otherwise go on, once the runner has been told of it more than once. */
async function finishDraining(name) {
  const balancer = aws.balancers.get(name);
  const leftAt = await waitFor(() => Math.max(...balancer.targets.map(({ leftAt = 0 }) => leftAt)));
  const isAbout = ({ input }) => JSON.stringify(input).includes(name);
  await waitFor(
    () =>
      balancerCalls().filter((call) => call.time > leftAt && /Health/.test(call.action) && isAbout(call)).length > 1,
  );
  balancer.drainMs = Date.now() - leftAt;
}
async function targetOf(kind, drainMs) {
  const [node, other] = await nodes.addMany(2);
  await balancers.add({ name: 'shop', kind, targets: [node.instanceId, other.instanceId], drainMs });
  return node;
}

it('without the key, the hook is completed while the instance still drains', async () => {
  const node = await targetOf('network', 60_000);
  expect(await world.handle(aws.scaleIn(node.instanceId)[0])).toExitWith(0);
  expect([releasedAfter('shop') < 0, balancerCalls()]).toEqual([true, []]);
});

it.each([
  ['binding', 'target group shop'],
  ['network', 'target group shop'],
  ['classic', 'classic load balancer shop'],
])('holds the hook until a %s balancer has drained the instance', async (kind, named) => {
  configure(KEY);
  const node = await targetOf(kind, 300_000);
  aws.limits.pageSize = 15;
  // Another cluster's balancers never let go, and a binding may outlive its group.
  const theirs = {
    kind: kind === 'classic' ? kind : 'network',
    targets: [node.instanceId],
    drainMs: 9e6,
    tags: { 'kubernetes.io/cluster/other': 'owned' },
  };
  await Promise.all(Array.from({ length: 21 }, (_, index) => balancers.add({ name: `other-${index}`, ...theirs })));
  await balancers.add({ name: 'deleted', kind: 'binding', targets: [], drainMs: 0 });
  aws.balancers.delete('deleted');
  const run = world.startHandling(aws.scaleIn(node.instanceId)[0]);
  await finishDraining('shop');
  expect(await run.done).toExitWith(0);
  expect(releasedAfter('shop')).toBeGreaterThan(0);
  expect(run.stdout).toContain(`is still a target of ${named}`);
});

it("waits for a pod's address, which no label deregisters, after a change of runner; status names the group", async () => {
  configure(KEY);
  const [node, other] = await nodes.addMany(2);
  const pods = await Promise.all([node, other].map(({ name }) => add.pod({ name: `on-${name}`, on: name })));
  await balancers.add({
    name: 'by-address',
    kind: 'binding',
    targets: pods.map(({ status }) => status.podIP),
    drainMs: 300_000,
  });
  const run = world.startHandling(aws.scaleIn(node.instanceId)[0]);
  await expect.poll(() => run.text).toMatch(/is still a target of target group by-address/);
  run.child.kill('SIGKILL');
  expect((await cli(['status'])).stdout).toContain('target group by-address');
  const sweep = world.start(['sweep']);
  await expect.poll(() => sweep.text).toContain('target group by-address');
  await finishDraining('by-address');
  expect(await sweep.done).toExitWith(0);
  expect(releasedAfter('by-address')).toBeGreaterThan(0);
});

it('lets go at the deadline, and says what was left', async () => {
  configure(KEY);
  const node = await targetOf('network', 300_000);
  const [event] = aws.scaleIn(node.instanceId);
  const waiting = world.startHandling(event);
  const isStored = async () =>
    JSON.stringify(await api.find('configmaps', 'kube-system/drainward-state'))?.includes('draining');
  await stopAt(waiting, blockedBy('balancer-target'), isStored);
  const run = await world.handle({ ...event, time: secondsAgo(3600).toISOString() });
  expect(run).toExitWith(0);
  expect(calls('CompleteLifecycleAction')).toMatchObject([{ outcome: 'ok' }]);
  expect(run.stdout).toContain('was still a target of target group shop (draining) when the wait ended');
});

it('takes a failed read for no answer; with no AWS at all, a drain by hand goes on and says so', async () => {
  configure({ ...KEY, clusterName: 'sandbox' });
  const node = await targetOf('network', 0);
  const denied = aws.intercept(({ service }) => (service === 'elasticloadbalancing' ? 'deny' : undefined));
  const run = world.start(['drain', node.name]);
  await expect.poll(() => run.text).toContain('Missing AWS permission elasticloadbalancing:DescribeTargetGroups');
  run.child.kill('SIGKILL');
  denied();
  const bare = await cli(['drain', node.name], { env: { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' } });
  expect(bare).toExitWith(0);
  expect(bare.stdout).toContain('may still be a load balancer target: AWS is not set up');
});

it('a runner that is killed around either of its writes to the shared reading holds nobody up for good', async () => {
  configure(KEY);
  const all = await nodes.addMany(5);
  await balancers.add({
    name: 'shop',
    kind: 'network',
    targets: all.map(({ instanceId }) => instanceId),
    drainMs: 1000,
  });
  for (const [index, [nth, when]] of [
    [1, 'before'],
    [2, 'after'],
    [2, 'before'],
    [1, 'after'],
  ].entries()) {
    await api.patch('configmaps', 'kube-system/drainward-state', {
      metadata: { annotations: { 'drainward/balancers': null } },
    });
    const crash = crashAt(nth, when);
    const proxies = await startProxies(sandbox, (request) =>
      request.summary.includes('drainward-state') ? crash.decide(request) : undefined,
    );
    const runner = inProcess(sandbox, { token: world.identity.token, config: KEY, proxies });
    const done = runner.handle(aws.scaleIn(all[index].instanceId)[0]);
    await crash.happened;
    await Promise.all([runner.kill(), proxies.stop(), done]);
  }
  expect(await cli(['sweep'])).toExitWith(0);
  expect(calls('CompleteLifecycleAction')).toHaveLength(4);
});

it('fifty nodes, each with a runner of its own, stay within the rate limit', async () => {
  useRealTimings();
  configure({ ...KEY, clusterName: 'sandbox' });
  const [, ...leaving] = await nodes.addMany(51);
  const targets = leaving.map(({ instanceId }) => instanceId);
  await Promise.all(
    ['binding', 'network', 'classic'].flatMap((kind) =>
      [1, 2].map((count) => balancers.add({ name: `${kind}-${count}`, kind, targets, drainMs: 8000 })),
    ),
  );
  const proxies = { cluster: { url: sandbox.plane.server }, aws: { url: aws.endpoint } };
  const runners = leaving.map(() =>
    inProcess(sandbox, { token: world.identity.token, config: { ...KEY, clusterName: 'sandbox' }, proxies }),
  );
  world.onCleanup(() => Promise.all(runners.map((runner) => runner.kill())));
  const reports = await Promise.all(runners.map((runner, index) => runner.handle(spotWarningEvent(targets[index]))));

  expect(reports.flatMap(({ results }) => results.map(({ outcome, notes }) => [outcome, notes]))).toEqual(
    targets.map(() => ['drained', []]),
  );
  const times = balancerCalls().map(({ time }) => time);
  expect(
    Math.max(...times.map((from) => times.filter((time) => time >= from && time < from + 1000).length)),
  ).toBeLessThanOrEqual(8);
  expect(balancerCalls().filter(({ outcome }) => outcome === 'Throttling')).toEqual([]);
});
