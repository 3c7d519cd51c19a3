import { existsSync, writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { measureOutages } from '../../sandbox/incidents/lone-replicas.js';
import { isCordon, race, stageRace, together } from '../soak/racing.js';
import { useSandbox } from '../support/sandbox.js';

const KEYS = { surge: true, waitForLoadBalancers: true };
const world = await useSandbox({ installed: KEYS, byHand: true, targetGroupBindings: true });
const { sandbox, aws, api, add, nodes, cli, start, configure, podsOn, isCordoned } = world;

const outagesDuring = async (work) => Object.fromEntries(await measureOutages(sandbox, work));
const scale = (replicas) => api.patch('deployments', 'web', { spec: { replicas } });

/** Options that send a person's command through a proxy. */
async function through(decide) {
  const { proxies } = await world.through(decide);
  return { proxy: proxies.cluster, as: { ...world.person, server: proxies.cluster.url } };
}

describe('two drains that hold a replica each keep one Ready', () => {
  async function twoReplicas(options = {}) {
    await Promise.all([nodes.addMany(2, { labels: { spare: 'true' } }), add.service('web')]);
    return stageRace(sandbox, 'web', options);
  }
  async function expectNoOutage({ pair }, work) {
    expect([await outagesDuring(work), ...(await Promise.all(pair.map(podsOn)))]).toEqual([{ web: 0 }, [], []]);
  }

  it('in one roll', async () => {
    const scene = await twoReplicas();
    const { as } = await through(together(isCordon));
    await expectNoOutage(scene, async () =>
      expect(await cli(['roll', '-l', 'race=web', '--surge', '--max-unavailable', '2'], { as })).toExitWith(0),
    );
  });

  it('under two Spot warnings, each with a runner of its own', async () => {
    configure({ surge: true });
    const scene = await twoReplicas();
    await expectNoOutage(scene, async () => expect(await race(sandbox, scene, world.identity)).toEqual([]));
  });

  it('when one has ended between the reads of the other and its cordon', async () => {
    const scene = await twoReplicas({ startMs: 5000 });
    const [first, second] = scene.pair;
    let other = null;
    const { as } = await through(async (request) => {
      if (!isCordon(request)) return;
      other ??= cli(['drain', first.name, '--surge']);
      await other;
    });
    await expectNoOutage(scene, async () => {
      expect(await cli(['drain', second.name, '--surge'], { as })).toExitWith(0);
      expect(await other).toExitWith(0);
    });
  });

  it('when both detach at once, past maxSurge: the later pod is put back, and waits its turn', async () => {
    const scene = await twoReplicas({ startMs: 2000, annotations: { 'drainward/surge': 'true' } });
    const { as } = await through(together(({ body }) => body.includes('drainward/hash')));
    await expectNoOutage(scene, async () => {
      const runs = await Promise.all(scene.pair.map(({ name }) => cli(['drain', name, '--surge'], { as })));
      for (const run of runs) expect(run).toExitWith(0);
      expect(runs.filter(({ text }) => /back to its ReplicaSet.*surging.*evicted/s.test(text))).toHaveLength(1);
    });
  });
});

describe('a surge ends', () => {
  /** The first replacement has no room, until `makeRoom` adds a node that takes one pod. */
  async function midSurge(replicas) {
    const [node] = await Promise.all([nodes.add(), nodes.add({ allocatable: { cpu: '1' } })]);
    await Promise.all([
      add.deployment({ name: 'web', on: node.name, replicas, requests: { cpu: '2' } }),
      add.service('web'),
    ]);
    // Creation times are in whole seconds, and a replacement is told from its pod by being younger.
    await world.linger(1000);
    const run = start(['drain', node.name, '--surge']);
    await expect.poll(() => run.text).toContain('cannot start');
    return { node, run, makeRoom: () => nodes.add({ allocatable: { cpu: '2' } }) };
  }

  it.each([
    [2, 1],
    [1, 3],
  ])('when %i replicas become %i, with room for one', async (before, after) => {
    const { node, run, makeRoom } = await midSurge(before);
    const outages = await outagesDuring(async () => {
      await scale(after);
      await expect.poll(() => sandbox.view.deployments.all()[0].status.updatedReplicas).toBe(after);
      await makeRoom();
      await expect.poll(() => run.status).toBe(0);
    });
    expect([outages, await podsOn(node)]).toEqual([{ web: 0 }, []]);
  });
});

it('surges under a budget that still counts an Evicted pod, as check foretells', async () => {
  await nodes.addMany(2, { labels: { spare: 'true' } });
  const { pair } = await stageRace(sandbox, 'web', { startMs: 0 });
  const [{ name }] = pair;
  await add.pod({ name: 'leftover', on: name, labels: { app: 'web' } });
  await api.patchStatus('pods', 'leftover', { status: { phase: 'Failed', reason: 'Evicted', conditions: [] } });
  await add.budget({ name: 'web', minAvailable: 2 });
  await expect.poll(() => sandbox.view.budgets.all()[0].status).toMatchObject({ expectedPods: 3, currentHealthy: 2 });

  expect((await cli(['check', name])).stdout).toContain('can never allow an eviction');
  expect(await cli(['check', name, '--surge'])).toExitWith(0);
  const run = await cli(['drain', name, '--surge']);
  expect(run).toExitWith(0);
  expect(run.stdout).toMatch(/surging pod.*evicted pod/s);
});

describe('TargetGroupBindings', () => {
  async function hookWith(kind) {
    configure({ waitForLoadBalancers: true });
    const [node] = await nodes.addMany(2);
    await sandbox.balancers.add({ name: 'shop', kind, targets: [node.instanceId], drainMs: 3000 });
    return { node, fire: () => world.startHandling(aws.scaleIn(node.instanceId)[0]) };
  }
  async function expectReleasedInTime(run) {
    await expect.poll(() => run.status).toBe(0);
    const { targets, drainMs } = aws.balancers.get('shop');
    expect(world.calls('CompleteLifecycleAction')[0].time).toBeGreaterThan(targets[0].leftAt + drainMs);
  }

  it('one whose ARN AWS rejects is named, and the others decide', async () => {
    const { fire } = await hookWith('binding');
    await api.create('targetgroupbindings', { metadata: { name: 'bad' }, spec: { targetGroupARN: 'my-group' } });
    const run = fire();
    await expectReleasedInTime(run);
    expect(run.stdout).toMatch(/targetgroupbinding\/default\/bad.*'my-group' is not a valid target group ARN/);
  });

  it("those of EKS Auto Mode count, even if the other controller's kind is missing and so was never granted", async () => {
    const { node } = await hookWith('auto-mode');
    const { options } = await world.through(({ path }) =>
      path.startsWith('/apis/elbv2.k8s.aws/v1beta1/') ? '403' : undefined,
    );
    await api.delete('customresourcedefinitions', 'targetgroupbindings.elbv2.k8s.aws');
    await expectReleasedInTime(start(['handle', world.file(aws.scaleIn(node.instanceId)[0])], options));
  });
});

describe('a roll whose command ends the instance', () => {
  /** Does `act` to the first of two nodes while the roll's command runs for it. */
  async function rolling(act, { env = {}, instance = {} } = {}) {
    const [node, next] = await nodes.addMany(3, { instance });
    const gate = world.file('');
    const exec = `: > ${gate}.began; until [ -e ${gate}.open ]; do sleep 0.1; done`;
    const { as, proxy } = await through(() => undefined);
    const run = start(['roll', node.name, next.name, '--exec', exec], { as, env: { PATH: process.env.PATH, ...env } });
    await expect.poll(() => existsSync(`${gate}.began`)).toBe(true);
    await act(node);
    writeFileSync(`${gate}.open`, '');
    const says = (text) => expect.poll(() => run.text).toContain(text);
    return { node, next, run, proxy, says };
  }

  it.each([
    ['EC2 shuts it down', ({ instanceId }) => aws.terminate(instanceId), 'EC2 says that it is shutting-down'],
    [
      'Auto Scaling holds it',
      ({ instanceId }) => aws.scaleIn(instanceId),
      'Auto Scaling says that it is Terminating:Wait',
    ],
  ])('leaves the Ready node cordoned while %s, and goes on when it has gone', async (_, end, reason) => {
    const { node, next, run, proxy, says } = await rolling(end, { instance: { terminateMs: 600_000 } });
    await says(reason);
    expect([await isCordoned(node), await isCordoned(next)]).toEqual([true, false]);
    await api.delete('nodes', node.name);
    await says('has no Node');
    proxy.clockOffsetMs = 61_000;
    expect(await run.done).toExitWith(0);
    expect(run.stdout).toContain(`${node.name} is gone`);
  });

  it('needs a heartbeat from a minute later, or a new boot id, if AWS cannot be asked', async () => {
    const env = { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' };
    const { node, next, run, proxy, says } = await rolling(({ name }) => sandbox.kubelets.heartbeat(name), { env });
    await says('AWS is not set up');
    proxy.clockOffsetMs = 61_000;
    const leaseReads = () => proxy.requests.filter(({ path }) => path.includes('/leases/')).length;
    await expect.poll(leaseReads).toBeGreaterThan(leaseReads() + 1);
    expect(await isCordoned(node)).toBe(true);

    await sandbox.kubelets.heartbeat(node.name, Date.now() + 61_000);
    await says(`node/${next.name} may be ending`);
    expect([await isCordoned(node), await isCordoned(next)]).toEqual([false, true]);
    await sandbox.kubelets.setHealth(next.name, 'healthy', { hasRebooted: true });
    expect(await run.done).toExitWith(0);
    expect(await isCordoned(next)).toBe(false);
  });
});
