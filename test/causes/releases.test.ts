import { expect, it } from 'vitest';
import { stateChangeEvent } from '../../sandbox/aws/events.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, aws, api, add, nodes } = world;
const IS_OLD = !isAtLeast(26);

/** A database that may move, and a bare pod that a stopped instance keeps, each with a volume. */
async function stopNodeWithVolumes() {
  const [node, other] = await nodes.addMany(2);
  const [moving, kept] = await Promise.all([add.claim('moving'), add.claim('kept'), add.csiPlugin()]);
  await add.statefulSet({ name: 'db', on: node.name, claims: [moving] });
  await add.pod({ name: 'bare', on: node.name, bare: true, claims: [kept] });
  await expect.poll(async () => (await world.read(node)).status.volumesInUse).toHaveLength(2);
  aws.setState(node.instanceId, 'stopped');
  return { node, other };
}
const volumesOn = ({ name }) =>
  sandbox.view.attachments
    .all()
    .filter(({ spec }) => spec.nodeName === name)
    .map(({ spec }) => /moving|kept/.exec(spec.source.persistentVolumeName)[0]);
const statusWrites = async () =>
  (await world.requests()).filter(({ subresource, body }) => subresource === 'status' && !body?.status?.conditions);

it("frees a stopped instance's volume, keeps that of the pod that stays, and writes the Node's mounts only on an old release", async () => {
  const { node, other } = await stopNodeWithVolumes();
  expect(await world.handle(stateChangeEvent(node.instanceId, 'stopped'))).toExitWith(0);
  await expect.poll(() => [volumesOn(node), volumesOn(other)]).toEqual([['kept'], ['moving']]);
  expect((await statusWrites()).filter(({ code }) => code === 200)).toHaveLength(IS_OLD ? 1 : 0);
});

it.runIf(IS_OLD)(
  'says what is missing if the account was installed without that right, and asks only once',
  async () => {
    world.configure({ volumeDetachTimeout: '8s' });
    await api.update('clusterroles', 'drainward', (role) => {
      role.rules = role.rules.filter(({ resources }) => resources[0] !== 'nodes/status');
    });
    const { node } = await stopNodeWithVolumes();
    const run = await world.handle(stateChangeEvent(node.instanceId, 'stopped'), '--json');
    expect(run.text).toContain('needs the right to patch nodes/status');
    expect(run.json.results).toMatchObject([{ notes: [{ kind: 'volume-left' }] }]);
    expect(await statusWrites()).toMatchObject([{ code: 403 }]);
  },
);

it.runIf(IS_OLD)('quotes a webhook that refuses the write, and does not fail', async () => {
  world.configure({ volumeDetachTimeout: '8s' });
  const { node } = await stopNodeWithVolumes();
  await sandbox.webhooks.add({
    name: 'status.example.com',
    on: 'node statuses',
    judge: ({ object }) => (object.status.volumesInUse ? 'allow' : { code: 400, message: 'only kubelets may unmount' }),
  });
  const run = await world.handle(stateChangeEvent(node.instanceId, 'stopped'), '--json');
  expect(run.text).toContain('only kubelets may unmount');
  expect(run.json.results).toMatchObject([{ notes: [{ kind: 'volume-left' }] }]);
});

it("takes our taint off again if an old release's node controller writes it back from what it read earlier", async () => {
  const [node] = await nodes.addMany(2);
  const keysOf = ({ spec }) => (spec.taints ?? []).map(({ key }) => key.replace('node.kubernetes.io/', ''));
  const taints = async () => keysOf(await world.read(node));
  aws.setState(node.instanceId, 'stopped');
  expect(await world.handle(stateChangeEvent(node.instanceId, 'stopped'))).toExitWith(0);
  await world.outwaitNodeController(node);

  // The controller answers a new condition with a whole list of taints. The webhook holds that write in flight.
  let release = null;
  await sandbox.webhooks.add({
    name: 'slow.example.com',
    on: 'node updates',
    timeoutSeconds: 30,
    async judge({ object }) {
      if (!release && keysOf(object).includes('memory-pressure')) await new Promise((resolve) => (release = resolve));
      return 'allow';
    },
  });
  const conditions = [{ type: 'MemoryPressure', status: 'True' }];
  await api.patchStatus('nodes', node.name, { status: { conditions } }, 'strategic');
  await expect.poll(() => release).not.toBeNull();

  aws.setState(node.instanceId, 'pending');
  expect(await world.cli(['sweep'])).toExitWith(0);
  expect(await taints()).not.toContain('out-of-service');
  release();
  await expect.poll(taints).toContain('memory-pressure');
  expect([(await taints()).includes('out-of-service'), await world.record(node)]).toEqual([IS_OLD, null]);

  expect(await world.cli(['sweep'])).toExitWith(0);
  expect(await taints()).not.toContain('out-of-service');
});
