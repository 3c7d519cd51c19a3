import { expect, it } from 'vitest';
import { DRIVER } from '../../sandbox/simulators/volume-names.js';
import { blockersIn } from '../support/cli.js';
import { POOL, rollTools } from '../support/rolls.js';
import { useSandbox } from '../support/sandbox.js';
import { useKubeletTimes } from '../support/timings.js';

const world = await useSandbox({ byHand: true });
const { sandbox, add, nodes, cli, start, api, isCordoned } = world;
const { addPool, stored, cordonedAt, rebooted, mostCordonedAtOnce } = rollTools(world);

const REBOOT = ['roll', ...POOL, '--reboot'];
const ids = (pool) => pool.map(({ instanceId }) => instanceId);

it('reboots each node of replicas that must be apart, and awaits its replica once it is back', async () => {
  const pool = await addPool(3);
  const term = { topologyKey: 'kubernetes.io/hostname', labelSelector: { matchLabels: { app: 'etcd' } } };
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term] } };
  await add.deployment({ name: 'etcd', replicas: 3, startMs: 500, spec: { affinity } });
  await add.budget({ name: 'etcd', maxUnavailable: 1 });

  const run = await cli([...REBOOT, '--reason', 'kernel']);
  expect(run).toExitWith(0);
  expect([rebooted(), (await world.removals()).length, await stored()]).toEqual([ids(pool), 3, {}]);
  expect(add.podsOf('etcd').map(({ status }) => status.phase)).toEqual(['Running', 'Running', 'Running']);
  const { history } = (await cli(['history', '--json'])).json;
  expect(history.filter(({ target }) => target.startsWith('roll/'))).toMatchObject([
    { outcome: 'rolled', causes: ['roll-reboot'], message: '3 of 3 nodes done', askers: [{ reason: 'kernel' }] },
  ]);
  expect(history).toHaveLength(4);
});

it('waits for a daemon that is Ready long after the boot, and is not taken in by its old Ready', async () => {
  useKubeletTimes({ oldReadyLasts: 1000 });
  const pool = await addPool(2);
  await add.daemonSet({ name: 'ingress', startMs: 3000 });

  const run = await cli(REBOOT);
  expect(run).toExitWith(0);
  expect(blockersIn(run)).toContainEqual({
    kind: 'node-not-whole',
    object: `node/${pool[0].name}`,
    reason: 'is back, but still lacks a Ready pod of daemonset/default/ingress',
  });
  expect(cordonedAt(pool[1]) - world.journal('rebooted')[0].at).toBeGreaterThan(3000);
});

it('waits until the CSI drivers have registered again', async () => {
  const [first, second] = await addPool(2, { instance: { rebootMs: 2000 } });
  const path = '/apis/storage.k8s.io/v1/csinodes';
  const register = (drivers) =>
    api.request('PATCH', `${path}/${first.name}`, { spec: { drivers } }, 'application/merge-patch+json');
  const drivers = [{ name: DRIVER, nodeID: first.instanceId }];
  await api.request('POST', path, { metadata: { name: first.name }, spec: { drivers } });
  world.onCleanup(() => api.request('DELETE', `${path}/${first.name}`));

  const { proxies, options } = await world.through(() => undefined);
  proxies.aws.onAnswer = () => (rebooted().length === 1 && !world.journal('rebooted')[0] ? register([]) : undefined);
  const run = start(REBOOT, { env: options.env });
  await expect.poll(() => run.text).toContain(`still lacks the CSI driver ${DRIVER}`);
  expect([await isCordoned(first), await isCordoned(second)]).toEqual([false, false]);
  await register(drivers);
  expect(await run.done).toExitWith(0);
});

it('with waitForLoadBalancers waits until the node is healthy in its target groups', async () => {
  world.configure({ waitForLoadBalancers: true });
  const pool = await addPool(2);
  await sandbox.balancers.add({ name: 'front', kind: 'network', targets: ids(pool), drainMs: 100, checkMs: 2000 });
  const run = await cli(REBOOT, { as: 'drainward' });
  expect(run).toExitWith(0);
  expect(run.text).toMatch(/still lacks its health in .*front/);
});

it('moves each pod once when the nodes will not come back', async () => {
  await addPool(3);
  await add.deployment({ name: 'web', replicas: 6 });
  const spare = await nodes.add();
  expect(await cli(['roll', ...POOL])).toExitWith(0);
  expect([(await world.removals()).length, (await world.podsOn(spare)).length]).toEqual([6, 6]);
});

it('takes one zone at a time, whatever the order of the names', async () => {
  const pool = [];
  for (const zone of 'abcab') pool.push(...(await addPool(1, { instance: { zone: `us-east-1${zone}` } })));
  const zoneOf = (id) => sandbox.aws.instance(id).zone.at(-1);

  const dry = await cli([...REBOOT, '--max-unavailable', '3', '--dry-run', '--json']);
  expect(dry).toExitWith(0);
  expect([await world.writes(), rebooted()]).toEqual([[], []]);
  expect(await cli([...REBOOT, '--max-unavailable', '3'])).toExitWith(0);
  const order = dry.json.roll.left.map(({ zone }) => zone.at(-1));
  expect([rebooted().map(zoneOf), new Set(order).size, mostCordonedAtOnce()]).toEqual([order, 3, 2]);
  expect(order.join('')).toMatch(/^(aa|bb|c){3}$/);
});

it('says in a dry run what would block', async () => {
  const [node] = await addPool(2);
  await add.pod({ name: 'bare', on: node.name, bare: true });
  const run = await cli([...REBOOT, '--dry-run']);
  expect(run).toExitWith(3);
  expect(run.stdout).toMatch(/drains and reboots these nodes, in this order:.*pod\/default\/bare/s);
  expect(await world.writes()).toEqual([]);
});

it('waits for --delay between nodes, and not after the last', async () => {
  const [first, second] = await addPool(2);
  const run = await cli(['roll', ...POOL, '--exec', 'true', '--delay', '3s']);
  expect(run).toExitWith(0);
  expect(blockersIn(run).filter(({ kind }) => kind === 'roll-delay')).toMatchObject([
    { object: `node/${second.name}` },
  ]);
  expect(cordonedAt(second) - cordonedAt(first)).toBeGreaterThan(2000);
});

it('changes nothing if EC2 would not reboot, or if the selector matches nothing', async () => {
  await addPool(2);
  sandbox.aws.intercept(({ action }) => (action === 'RebootInstances' ? 'deny' : undefined));
  const run = await cli(REBOOT);
  expect(run).toExitWith(1);
  expect(run.stderr).toContain('RebootInstances');
  expect(await cli(['roll', '-l', 'pool=none', '--reboot'])).toExitWith(2);
  expect(await world.writes()).toEqual([]);
});
