import { afterEach, expect, it } from 'vitest';
import { blockedBy, stopAt } from '../support/cli.js';
import { names, useSandbox } from '../support/sandbox.js';
import { ASKING_ONCE, useTimings } from '../support/timings.js';

const world = await useSandbox();
const { sandbox, api, add, nodes, cli, removals, podsOn, timeOf } = world;
const { operators } = sandbox;

const drain = ({ name }) => cli(['drain', name]);

// A deletion would pass by the operator's webhook and its budget.
afterEach(async () => expect((await removals()).filter(({ verb }) => verb === 'delete')).toEqual([]));

it('KubeVirt migrates a VM when it is asked, and one that cannot move is named', async () => {
  const [node, pinned] = await nodes.addMany(3);
  await add.pod({ name: 'vm', on: node.name, grace: 3600, labels: { app: 'virt-launcher' } });
  await add.pod({ name: 'pinned', on: pinned.name, labels: { app: 'virt-launcher', migratable: 'false' } });
  await operators.kubevirt();
  const [moved, held] = await Promise.all([
    drain(node),
    stopAt(world.start(['drain', pinned.name]), blockedBy('eviction-refused')),
  ]);

  expect(moved).toExitWith(0);
  expect([timeOf('vm', 'sigterm'), (await api.get('pods', 'vm')).status.phase]).toEqual([undefined, 'Succeeded']);
  expect(held.stdout).toContain('not live-migratable');
});

it("Strimzi rolls a broker that its Drain Cleaner has refused with 500, and the broker's namesake is not asked", async () => {
  const [node, other] = await nodes.addMany(2);
  const [broker] = await add.statefulSet({ name: 'kafka', on: node.name });
  useTimings(ASKING_ONCE);
  await operators.strimzi({ reconcileMs: 1500 });
  expect(await drain(node)).toExitWith(0);
  await expect.poll(() => podsOn(other)).toEqual(['kafka-0']);
  expect(await removals()).toMatchObject([
    { code: 500, body: { deleteOptions: { preconditions: { uid: broker.metadata.uid } } } },
  ]);
});

it('cleaner-asked-again: every pod of a spent budget is asked, and asked again when its operator was down', async () => {
  const [node] = await nodes.addMany(2);
  await add.statefulSet({ name: 'kafka', on: node.name, replicas: 2 });
  await add.budget({ name: 'kafka', maxUnavailable: 0 });
  await operators.strimzi({ denies: false, downForMs: 7000 });
  expect(await drain(node)).toExitWith(0);
  expect(names(await removals()).sort()).toEqual(['kafka-0', 'kafka-0', 'kafka-1', 'kafka-1']);
});

it('CloudNativePG switches over once the replica beside its primary has moved', async () => {
  const [node] = await nodes.addMany(2);
  await add.statefulSet({ name: 'postgres', on: node.name, replicas: 2, grace: 1800, labels: { role: 'replica' } });
  await api.patch('pods', 'postgres-0', { metadata: { labels: { role: 'primary' } } });
  const spec = { minAvailable: 1, selector: { matchLabels: { role: 'primary' } } };
  await api.create('poddisruptionbudgets', { metadata: { name: 'postgres-primary' }, spec });
  operators.cloudNativePg();
  expect(await drain(node)).toExitWith(0);
  expect(timeOf('postgres-0', 'sigterm')).toBeGreaterThan(timeOf('postgres-1', 'stopped'));
  expect((await api.get('pods', 'postgres-1')).metadata.labels.role).toBe('primary');
});

it('Longhorn lets its instance manager go once the volumes have detached', async () => {
  const [node] = await nodes.addMany(2);
  const [claim] = await Promise.all([add.claim(), add.csiPlugin()]);
  await add.pod({ name: 'db', on: node.name, claims: [claim] });
  await add.pod({ name: 'instance-manager', on: node.name, labels: { 'longhorn.io/component': 'instance-manager' } });
  await add.budget({ name: 'instance-manager', minAvailable: 1 });
  sandbox.attacher.detachMs = 1500;
  operators.longhorn();
  expect(await drain(node)).toExitWith(0);
  expect(timeOf('instance-manager', 'sigterm')).toBeGreaterThan(timeOf('db', 'stopped') + 1500);
});

it("Rook frees a node's other OSDs once the first has gone", async () => {
  const [node] = await nodes.addMany(2);
  const nodeSelector = { 'kubernetes.io/hostname': node.name };
  await add.deployment({ name: 'rook-ceph-osd', replicas: 3, grace: 3600, stopMs: 500, spec: { nodeSelector } });
  await add.budget({ name: 'rook-ceph-osd', maxUnavailable: 1 });
  operators.rook();
  expect(await drain(node)).toExitWith(0);
  expect(await podsOn(node)).toEqual([]);
});
