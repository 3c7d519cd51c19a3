import { describe, expect, it } from 'vitest';
import { healthEvent, rebalanceEvent } from '../../sandbox/aws/events.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { asBefore, KINDS, OWNERS_CONFIG, OWNERS_SANDBOX, replaced, stagePool } from '../support/pools.js';
import { rollTools } from '../support/rolls.js';
import { useSandbox } from '../support/sandbox.js';
import { useStacks } from '../support/stack.js';

const REPLACE_ON = { replaceOn: ['maintenance', 'rebalance', 'machine-deletion'], rebalance: 'drain' };
const world = await useSandbox({ ...OWNERS_SANDBOX, installed: { ...OWNERS_CONFIG, machineHook: true } });
const { sandbox, aws, api, nodes, openshift, cli, isCordoned } = world;
const { stored } = rollTools(world);
const deploy = await useStacks(world);

const remote = (...args) => cli([...args, '--remote', '--cluster', 'sandbox'], { env: { KUBECONFIG: '/nonexistent' } });
const oneReplaced = { size: 2, old: 1, fresh: 1, ready: 2 };
const inMinutes = (minutes) => new Date(Date.now() + minutes * 60_000);
const maintenance = ({ instanceId }, minutes, more = {}) =>
  healthEvent([instanceId], { startTime: inMinutes(minutes), ...more });

describe('the functions', () => {
  it("replace each kind of owner's nodes, with only their own rights", async () => {
    const stack = deploy(OWNERS_CONFIG);
    const [pools] = await Promise.all([
      Promise.all(KINDS.map((kind) => stagePool(sandbox, kind, { size: 1 }))),
      nodes.add(),
    ]);
    await Promise.all(pools.map((pool) => pool.changeTemplate()));
    const selector = `pool in (${pools.map(({ name }) => name)})`;
    expect(await remote('roll', '-l', selector, '--replace', '--outdated', '--dry-run')).toExitWith(0);
    const run = await remote('roll', '-l', selector, '--replace', '--outdated');
    expect(run).toExitWith(0);
    expect(run.stdout).toContain('3 of 3 nodes done');
    await stack.settle();
    await expect.poll(() => pools.map((pool) => pool.state())).toEqual(KINDS.map(() => replaced(1)));
  }, 240_000);

  it('get a node its replacement before a rebalance recommendation drains it, without remoteRolls', async () => {
    const stack = deploy(REPLACE_ON);
    const pool = await stagePool(sandbox, 'group');
    stack.send(rebalanceEvent(pool.nodes[0].instanceId));
    await expect.poll(pool.state, { timeout: 90_000 }).toEqual(oneReplaced);
    await stack.settle();
    expect([
      await stored(),
      stack
        .outcomes()
        .filter(({ target }) => target.startsWith('roll/'))
        .map(({ outcome }) => outcome),
    ]).toEqual([{}, ['started', 'rolled']]);
    expect((await remote(...pool.roll('--replace'))).stderr).toContain('Set remoteRolls: true');
  });

  it("may not resize another cluster's group", async () => {
    const stack = deploy(OWNERS_CONFIG);
    const pool = await stagePool(sandbox, 'group');
    aws.groups.get(pool.name).tags = { 'kubernetes.io/cluster/other': 'owned' };
    expect(await remote(...pool.roll('--replace'))).toExitWith(1);
    expect([stack.denied.splice(0).map(({ action }) => action), pool.resizes]).toEqual([
      ['LaunchInstances', 'SetDesiredCapacity'],
      [],
    ]);
  });
});

describe('replaceOn', () => {
  const stage = (kind, config = {}, options = {}) => {
    world.configure({ ...REPLACE_ON, ...config });
    return stagePool(sandbox, kind, options);
  };

  it('replaces a node for its maintenance, one place of the ration at a time', async () => {
    const pool = await stage('machineSet', { maxVoluntaryDrains: 1 });
    const events = pool.nodes.map((node) => maintenance(node, 90));
    const run = await world.handle(events);
    expect(run).toExitWith(0);
    await expect.poll(pool.state).toEqual(replaced(2));
    expect([pool.resizes.map(({ change }) => change), await stored()]).toEqual([[1, -1, 1, -1], {}]);
  });

  it('reports that it cannot get one and does not drain, until the deadline is near', async () => {
    const pool = await stage('group', { replaceTimeout: '2s' });
    const [node] = pool.nodes;
    pool.image = 'never-ready';
    const run = world.startHandling(maintenance(node, 90));
    await stopAt(
      run,
      'giving up on a replacement',
      blockedBy('awaiting-replacement'),
      async () =>
        JSON.stringify(await stored()).includes('\\"stop\\":{') && !JSON.stringify(await stored()).includes('backOut'),
    );
    expect([pool.state(), await isCordoned(node), pool.launched.length]).toEqual([asBefore(2), false, 1]);
    expect((await cli(['status'])).stdout).toContain('still lacks a Ready Node');

    await world.handle(maintenance(node, 1.9, { time: inMinutes(0.1) }));
    expect([await isCordoned(node), pool.launched.length]).toEqual([true, 1]);
  });

  it('takes the extra instance back when the maintenance is called off', async () => {
    const pool = await stage('group');
    const [node] = pool.nodes;
    pool.image = 'never-ready';
    const run = world.startHandling(maintenance(node, 90));
    await expect.poll(() => pool.launched.length).toBe(1);
    expect(await world.handle(maintenance(node, 90, { statusCode: 'closed' }))).toExitWith(0);
    await run.done;
    expect([pool.state(), await stored()]).toEqual([asBefore(2), {}]);
  });

  it('launches nothing for a recommendation that only the Node vouches for', async () => {
    const pool = await stage('group');
    const [node] = pool.nodes;
    const since = new Date().toISOString();
    const causes = [{ kind: 'rebalance', occurrence: since, state: 'open', since, mayReplace: true }];
    await api.patch('nodes', node.name, {
      metadata: { annotations: { 'drainward/record': JSON.stringify({ version: 1, uid: node.uid, causes }) } },
    });
    await cli(['sweep']);
    expect([await isCordoned(node), pool.resizes, await stored()]).toEqual([true, [], {}]);
  });

  it.each([
    ['good', '15m', 1],
    ['never-joins', '4s', 0],
  ])(
    "holds a hooked Machine's deletion for its successor, whose image is %s",
    async (image, replaceTimeout, wholeNodes) => {
      const pool = await stage('machineSet', { machineHook: true, replaceTimeout }, { bootMs: 2400, startMs: 500 });
      const [node] = pool.nodes;
      pool.image = image;
      expect(await cli(['sweep'])).toExitWith(0);
      await openshift.deleteMachine(pool.machineOf(node.instanceId).metadata.name);
      const deletedAt = Date.now();
      expect(await cli(['sweep'])).toExitWith(0);

      const [{ receivedAt }] = await world.removals();
      const daemons = sandbox.history
        .at('pods', receivedAt + 1500)
        .filter(({ metadata, status }) => metadata.name.includes('daemon') && status.phase === 'Running');
      expect(
        daemons.filter(({ spec }) => spec.nodeName === pool.nodeOf(pool.launched[0].instanceId)?.metadata.name),
      ).toHaveLength(wholeNodes);
      expect([receivedAt - deletedAt > 2000, pool.resizes]).toEqual([true, []]);
    },
  );
});
