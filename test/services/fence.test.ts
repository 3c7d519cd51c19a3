import { describe, expect, it } from 'vitest';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ byHand: true });
const { sandbox, aws, add, nodes, cli, configure, calls, podsOn, writes } = world;

const stateOf = ({ instanceId }) => aws.instance(instanceId).state;

/** A node with a database whose kubelet has gone silent. Its instance is in no group, and is slow to stop. */
async function silent({ instance = {}, others = 2, hasDatabase = true, ...options } = {}) {
  const [node] = await Promise.all([
    nodes.add({ ...options, instance: { group: undefined, stopMs: 1500, ...instance } }),
    nodes.addMany(others),
  ]);
  await add.pod({ name: `on-${node.name}`, on: node.name, claims: hasDatabase ? [await add.claim()] : [] });
  await sandbox.kubelets.setHealth(node.name, 'silent');
  return node;
}

it('holds its StatefulSet pod and volume until it is fenced; they are freed only once EC2 says stopped', async () => {
  const [node, other] = await Promise.all([
    nodes.add({ instance: { group: undefined, stopMs: 2500 } }),
    nodes.add(),
    add.csiPlugin(),
  ]);
  await add.statefulSet({ name: 'db', on: node.name, claims: [await add.claim()] });
  await sandbox.kubelets.setHealth(node.name, 'silent');
  await cli(['sweep']);
  expect([await podsOn(node), await world.isCordoned(node)]).toEqual([expect.arrayContaining(['db-0']), false]);

  const run = await cli(['fence', node.name]);
  expect(run).toExitWith(0);
  expect(run.stdout).toMatch(
    /cordoned.*told EC2 to stop.*calls stopping.*EC2 says stopped.*deleted pod\/default\/db-0.*its pods and volumes are free/s,
  );
  await expect
    .poll(() => add.podsOf('db').map(({ spec, status }) => [spec.nodeName, status.phase]))
    .toEqual([[other.name, 'Running']]);
  expect(calls('StopInstances')).toHaveLength(1);

  // Started again, it gets its time to come back, and is put in service.
  await world.outwaitNodeController(node);
  configure({ fenceAfter: '1m' });
  aws.setState(node.instanceId, 'pending');
  aws.setState(node.instanceId, 'running');
  expect(await cli(['sweep'])).toExitWith(0);
  expect([await world.isCordoned(node), await world.record(node), stateOf(node)]).toEqual([false, null, 'running']);
});

it('a sweep fences after fenceAfter, and not before', async () => {
  const node = await silent();
  configure({ fenceAfter: '1h' });
  expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');
  configure({ fenceAfter: '1s' });
  await world.linger(1000);
  expect(await cli(['sweep'])).toExitWith(0);
  expect([stateOf(node), await podsOn(node), sandbox.view.attachments.all()]).toEqual(['stopped', [], []]);
  expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');
});

it('says beforehand that Auto Scaling will end the instance', async () => {
  const node = await silent({ instance: { group: 'workers' } });
  const run = await cli(['fence', node.name]);
  expect(run).toExitWith(0);
  expect(run.stdout).toMatch(/may terminate once it is stopped.*told EC2 to stop/s);
  await expect.poll(() => stateOf(node)).toBe('terminated');
  await cli(['sweep']);
  expect(await world.read(node)).toBeUndefined();
});

describe('is never done, by hand or by a sweep, and leaves no mark', () => {
  const UPDATING = { 'machineconfiguration.openshift.io/state': 'Working' };
  it.each([
    ['an instance store', () => silent({ instance: { type: 'm6id.large' } }), 'erase its instance store'],
    ['nothing that cannot move', () => silent({ hasDatabase: false }), "holds no controller's pod"],
    ['a control-plane node', () => silent({ controlPlane: true }), 'control plane'],
    ['an update', () => silent({ annotations: UPDATING }), 'is updating it'],
    ['many silent nodes', () => silent().then(() => silent({ others: 5 })), 'over a fifth'],
  ])('with %s', async (_, stage, reason) => {
    configure({ fenceAfter: '0s' });
    const node = await stage();
    const [byHand, swept] = await Promise.all([cli(['fence', node.name]), cli(['sweep'])]);
    expect(byHand).toExitWith(4);
    expect([byHand.stdout, swept.stdout]).toEqual([expect.stringContaining(reason), expect.stringContaining(reason)]);
    expect([await writes(), calls('StopInstances')]).toEqual([[], []]);
  });

  it('with a kubelet that is alive but not Ready, under the brake, or in report mode', async () => {
    const node = await silent();
    configure({ fenceAfter: '0s', mode: 'report' });
    world.expecting({ mode: undefined });
    const tryBoth = async () => (await Promise.all([cli(['fence', node.name]), cli(['sweep'])]))[0];
    expect(await tryBoth()).toExitWith(4);
    configure({ mode: 'enforce' });
    await cli(['pause', node.name]);
    expect(await tryBoth()).toExitWith(4);
    await sandbox.kubelets.setHealth(node.name, 'unready');
    await cli(['resume', node.name]);
    expect((await tryBoth()).stdout).toContain('still sends heartbeats');
    expect([await world.record(node), calls('StopInstances')]).toEqual([null, []]);
  });
});

it.each([
  [{ spot: 'one-time' }, 'one-time Spot Instance request'],
  [{ stopProtection: true }, 'disableApiStop'],
])('quotes EC2 when it refuses %j, restores the node, and does not ask again by itself', async (instance, words) => {
  configure({ fenceAfter: '0s' });
  const node = await silent({ instance });
  const run = await cli(['fence', node.name]);
  expect(run).toExitWith(4);
  expect([run.stdout, (await cli(['sweep'])).stdout]).toEqual([
    expect.stringContaining(words),
    expect.stringContaining(words),
  ]);
  expect([await world.isCordoned(node), (await podsOn(node)).length, calls('StopInstances').length]).toEqual([
    false,
    1,
    1,
  ]);
});

it('takes a place in the ration unless a person asks, and lets a node go whose kubelet comes back', async () => {
  configure({ fenceAfter: '0s', maxVoluntaryDrains: 1 });
  const all = [await silent({ others: 12 }), await silent({ others: 0 }), await silent({ others: 0 })];
  const run = world.start(['sweep']);
  await expect.poll(() => run.text).toMatch(/waits for its turn.*EC2 says stopped/s);
  const [returning, asked] = all.filter((node) => stateOf(node) === 'running');
  await sandbox.kubelets.setHealth(returning.name, 'healthy');
  expect(await cli(['fence', asked.name])).toExitWith(0);
  await run.done;
  expect([stateOf(returning), await world.record(returning), stateOf(asked)]).toEqual(['running', null, 'stopped']);
});
