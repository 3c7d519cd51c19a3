import { copyFile } from 'node:fs/promises';
import { expect, it } from 'vitest';
import { stateChangeEvent, terminateSuccessfulEvent } from '../../sandbox/aws/events.js';
import { names, useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, aws, api, add, nodes, cli, handle, removals, writes, podsOn } = world;

const taintsOf = async (node) =>
  ((await world.read(node)).spec.taints ?? []).filter(({ key }) => key.includes('out-of-service'));

async function database() {
  const [node, other] = await nodes.addMany(2);
  const [claim] = await Promise.all([
    add.claim(),
    add.csiPlugin(),
    add.pod({ name: 'bare', on: node.name, bare: true }),
  ]);
  await add.statefulSet({ name: 'db', on: node.name, claims: [claim] });
  await add.budget({ name: 'db', minAvailable: 1 });
  return { node, other };
}

it('moves a database off a stopped instance with its volume, and puts the node back when it starts', async () => {
  const { node, other } = await database();
  aws.setState(node.instanceId, 'stopped');
  expect(await handle(stateChangeEvent(node.instanceId, 'stopped'))).toExitWith(0);

  await expect
    .poll(() =>
      world
        .journal('started')
        .filter(({ pod }) => pod === 'default/db-0')
        .map((entry) => entry.node),
    )
    .toEqual([node.name, other.name]);
  expect(sandbox.view.attachments.all().map(({ spec }) => spec.nodeName)).toEqual([other.name]);
  expect(await podsOn(node)).toEqual(['bare', expect.stringContaining('ebs-csi-node')]);
  expect(await taintsOf(node)).toMatchObject([{ effect: 'NoSchedule' }]);

  await world.outwaitNodeController(node);
  aws.setState(node.instanceId, 'pending');
  expect(await cli(['sweep'])).toExitWith(0);
  expect([await taintsOf(node), await world.isCordoned(node), await world.record(node)]).toEqual([[], false, null]);
});

it('leaves the same database alone when only its kubelet is silent, whatever an event says', async () => {
  const { node } = await database();
  await sandbox.kubelets.setHealth(node.name, 'silent');
  expect(await handle(stateChangeEvent(node.instanceId, 'terminated'))).toExitWith(0);
  expect(await cli(['sweep'])).toExitWith(0);
  expect((await writes()).filter(({ name }) => !name.startsWith('ebs-csi-node'))).toEqual([]);
});

it("frees a terminated instance's volume before it deletes the Node, with no event at all", async () => {
  const { node, other } = await database();
  aws.setState(node.instanceId, 'terminated');
  const run = await cli(['sweep']);
  expect(run.stdout).toMatch(/tainted.*deleted pod.*detached volume.*deleted node/s);
  expect(names(await removals()).sort()).toEqual(['bare', 'db-0']);
  await expect.poll(() => podsOn(other)).toContain('db-0');
  expect(await handle(terminateSuccessfulEvent(node.instanceId))).toExitWith(0);
});

it('deletes no pod and leaves no taint when every worker stops, and then starts one by one', async () => {
  const workers = await nodes.addMany(4);
  await Promise.all(workers.map(({ name }) => add.pod({ name: `on-${name}`, on: name })));
  for (const { instanceId } of workers) aws.setState(instanceId, 'stopping');
  aws.setState(workers[0].instanceId, 'stopped');
  expect((await handle(stateChangeEvent(workers[0].instanceId, 'stopped'), '--json')).json.results).toMatchObject([
    { outcome: 'reported' },
  ]);
  for (const { instanceId } of workers) aws.setState(instanceId, 'stopped');
  expect((await cli(['sweep', '--json'])).json.findings).toMatchObject(Array(4).fill({ kind: 'hibernating' }));

  for (const { instanceId } of workers) {
    for (const state of ['pending', 'running']) aws.setState(instanceId, state);
    expect(await cli(['sweep'])).toExitWith(0);
  }
  expect(await writes()).toEqual([]);
});

it('only reports a stopped control-plane node', async () => {
  const [master] = await Promise.all([nodes.add({ controlPlane: true }), nodes.addMany(2)]);
  aws.setState(master.instanceId, 'stopped');
  expect((await cli(['sweep', '--json'])).json.findings).toMatchObject([{ kind: 'control-plane' }]);
  expect(await writes()).toEqual([]);
});

it('takes neither an empty answer nor a failed read for proof', async () => {
  const [node, other] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  await sandbox.kubelets.setHealth(node.name, 'silent');
  const event = stateChangeEvent(node.instanceId, 'terminated');
  aws.forget(node.instanceId);
  expect(await handle(event)).toExitWith(0);
  aws.forget(other.instanceId);
  expect(await cli(['sweep'])).toExitWith(0);

  aws.failNext('DescribeInstances', 'deny', 100);
  const denied = await handle(event);
  expect(denied).toExitWith(1);
  expect(denied.stdout).toContain('Missing AWS permission ec2:DescribeInstances');
  expect(await writes()).toEqual([]);
});

it("takes our taint off a running instance even without a record, and leaves somebody else's", async () => {
  const taint = (value) => ({ taints: [{ key: 'node.kubernetes.io/out-of-service', value, effect: 'NoSchedule' }] });
  const [ours, theirs] = await Promise.all([nodes.add(taint('drainward')), nodes.add(taint('nodeshutdown'))]);
  expect(await cli(['sweep'])).toExitWith(0);
  expect([await taintsOf(ours), await taintsOf(theirs)]).toMatchObject([[], [{ value: 'nodeshutdown' }]]);
});

it('unauthorized-is-not-gone: a token that expires mid-run is renewed, or the run fails and takes nothing for gone', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name, finalizers: ['example.com/hold'] });
  const proxy = await sandbox.startProxy();
  world.onCleanup(() => proxy.stop());
  const { token } = world.identity;
  const KUBECONFIG = sandbox.plane.kubeconfig({ token, server: proxy.url });
  const expire = () => {
    proxy.decide = ({ headers }) => (headers.authorization.endsWith(token) ? '401' : undefined);
    proxy.dropConnections();
  };

  const failing = world.start(['drain', node.name], { env: { KUBECONFIG } });
  await expect.poll(() => failing.text).toContain('evicted');
  expire();
  expect(await failing.done).toExitWith(1);
  expect(failing.text).toContain('401 Unauthorized');
  expect(failing.text).not.toMatch(/gone|drained/);

  proxy.decide = () => undefined;
  const renewing = world.start(['drain', node.name], { env: { KUBECONFIG } });
  const seen = proxy.requests.length;
  await expect.poll(() => proxy.requests.slice(seen).some(({ kind }) => kind === 'watch')).toBe(true);
  await copyFile(sandbox.plane.kubeconfig({ token: sandbox.plane.tokens.drainward, server: proxy.url }), KUBECONFIG);
  expire();
  await api.patch('pods', 'app', { metadata: { finalizers: null } });
  expect(await renewing.done).toExitWith(0);
  expect((await writes()).filter(({ verb }) => verb === 'delete')).toEqual([]);
});
