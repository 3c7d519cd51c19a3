import { describe, expect, it } from 'vitest';
import { spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, aws, api, add, nodes, cli, start, handle, startHandling, configure } = world;
const { removals, writes, calls, podsOn, isCordoned, timeOf, through } = world;

describe('an instance that is missing from an answer', () => {
  /** Every write but the note of which instances EC2 hides. */
  const changes = async () =>
    (await writes()).filter(({ body }) => !body?.metadata?.annotations?.['drainward/hidden-instances']);

  async function sweepWith(health, options) {
    const [node] = await Promise.all([nodes.add(options), nodes.add()]);
    await add.pod({ name: 'db', on: node.name });
    await sandbox.kubelets.setHealth(node.name, health);
    // The API server dates a Node itself, so it is the command's clock that is a day ahead.
    const { options: proxied, proxies } = await through(() => undefined);
    proxies.cluster.clockOffsetMs = 86_400_000;
    expect(await cli(['sweep'], proxied)).toExitWith(0);
    return node;
  }

  it.each([
    ['unseen-instance-not-forced: is not dead while its kubelet sends heartbeats', 'unready', { isOmitted: true }],
    ['is not dead when a filter hides it', 'silent', { isManaged: true }],
  ])('%s', async (_, health, instance) => {
    await sweepWith(health, { instance });
    expect(await changes()).toEqual([]);
  });

  it('is not dead when EC2 omits a live neighbour too', async () => {
    await nodes.add({ instance: { isOmitted: true } });
    await sweepWith('silent', { instance: { isOmitted: true } });
    expect(await changes()).toEqual([]);
  });

  it('is dead when its kubelet is silent and nothing could hide it', async () => {
    const instance = aws.addInstance({ state: 'terminated', isOmitted: true }).id;
    expect(await world.read(await sweepWith('silent', { instance }))).toBeUndefined();
  });
});

describe('one attempt for each decision', () => {
  const outwaitRetryAfter = () => world.linger(1500).then(() => true);

  it.each(['undo', 'pause'])(
    'undo-stops-retried-eviction: a throttled eviction is not sent again after %s',
    async (command) => {
      const [node] = await nodes.addMany(2);
      await add.pod({ name: 'app', on: node.name });
      const stopped = [];
      const { options } = await through(async ({ summary }) => {
        if (!summary.endsWith('/eviction') || stopped.length > 0) return undefined;
        stopped.push(await cli([command, node.name]));
        return '429';
      });
      const run = start(['drain', node.name], options);
      await expect.poll(() => stopped).toHaveLength(1);
      await (command === 'undo' ? run.done : stopAt(run, blockedBy('paused'), outwaitRetryAfter));
      expect([stopped[0].status, await removals()]).toEqual([0, []]);
    },
  );

  it('does not repeat a throttled cordon once the cluster is paused', async () => {
    const [node] = await nodes.addMany(2);
    let paused: Promise<unknown> | undefined;
    const { options } = await through(({ method }) => {
      if (method !== 'PATCH' || paused !== undefined) return undefined;
      paused = cli(['pause']);
      return paused.then(() => '429');
    });
    await stopAt(start(['drain', node.name], options), blockedBy('paused'), outwaitRetryAfter);
    expect(await isCordoned(node)).toBe(false);
  });

  it('leaves the repeat of an AWS call that changes something to the next decision, not to the SDK', async () => {
    const [node] = await nodes.addMany(2);
    aws.failNext('CompleteLifecycleAction', 'error', 2);
    expect(await handle(aws.scaleIn(node.instanceId)[0])).toExitWith(0);
    expect(calls('CompleteLifecycleAction').map(({ attempt }) => attempt)).toEqual([1, 1, 1]);
  });

  it('gets a pause and an undo through a server that throttles each first write', async () => {
    const [node] = await nodes.addMany(2);
    expect(await cli(['drain', node.name])).toExitWith(0);
    await add.daemonSet({ name: 'agent' });
    for (const args of [['sweep'], ['pause'], ['pause', node.name], ['undo', node.name]]) {
      const seen = new Set();
      const { options } = await through(({ kind, summary }) =>
        kind === 'write' && seen.size < seen.add(summary).size ? '429' : undefined,
      );
      expect(await cli(args, options)).toExitWith(0);
    }
    expect(await isCordoned(node)).toBe(false);
  });
});

it('bare-pod-on-stopped-instance: the drain is not called done, and the record settles', async () => {
  const [node] = await nodes.addMany(3);
  await add.pod({ name: 'bare', on: node.name, bare: true });
  const run = start(['drain', node.name]);
  await expect.poll(() => run.text).toContain('has no controller');
  aws.setState(node.instanceId, 'stopped');
  expect(await handle(stateChangeEvent(node.instanceId, 'stopped'))).toExitWith(0);

  // Two runners that disagreed would write the record back and forth meanwhile.
  await world.linger(1500);
  await stopAt(run);
  expect((await world.record(node)).causes).toMatchObject([
    { kind: 'manual', state: 'open' },
    { kind: 'dead-instance', state: 'drained' },
  ]);
  const toNodes = (await writes()).filter(({ resource, body }) => resource === 'nodes' && !body?.status?.conditions);
  expect(toNodes.length).toBeLessThanOrEqual(4);
});

it('dead-node-loop: a pod that keeps returning to a stopped node is named, not chased', async () => {
  const [node] = await nodes.addMany(3);
  const [claim] = await Promise.all([add.claim(), add.csiPlugin()]);
  await add.statefulSet({ name: 'db', on: node.name, claims: [claim], toleratesAll: true });
  aws.setState(node.instanceId, 'stopped');
  const run = await handle(stateChangeEvent(node.instanceId, 'stopped'));
  expect(run.stdout).toContain('pod/default/db-0 landed on the cordoned node');
  expect((await world.requests()).length).toBeLessThan(60);
});

it('renamed-and-back: of two Nodes with one providerID, the one whose kubelet is alive is drained', async () => {
  const [live] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: live.name });
  await world.linger(1100);
  const stale = await nodes.add({ instance: live.instanceId });
  await sandbox.kubelets.setHealth(stale.name, 'silent');
  expect((await cli(['plan', live.instanceId, '--json'])).json.plans).toMatchObject([{ target: live.name }]);
  expect(await handle(aws.scaleIn(live.instanceId)[0])).toExitWith(0);
  expect(await podsOn(live)).toEqual([]);
});

it.each([
  ['hook', ({ instanceId }) => aws.scaleIn(instanceId)[0]],
  ['Spot warning', ({ instanceId }) => spotWarningEvent(instanceId)],
])('reregistered-node: a %s follows its instance to the new Node', async (_, eventFor) => {
  configure({ clusterName: 'sandbox' });
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'db', on: node.name });
  await add.budget({ name: 'db', minAvailable: 1 });
  const run = startHandling(eventFor(node));
  await expect.poll(() => run.text).toContain('held by PodDisruptionBudget');
  await nodes.registerAgain(node, 1000);
  await expect.poll(() => isCordoned(node)).toBe(true);
  expect([run.status, calls('CompleteLifecycleAction')]).toEqual([undefined, []]);

  await api.delete('poddisruptionbudgets', 'db');
  expect(await run.done).toExitWith(0);
  expect(timeOf('db', 'stopped')).toBeDefined();
});
