import { expect, it } from 'vitest';
import { crashAt } from '../../sandbox/faults/index.js';
import { AWAITS_TURN, SHIELDS } from '../../sandbox/safety/roll-rules.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { shellOf } from '../support/paste.js';
import { POOL, rollTools } from '../support/rolls.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ byHand: true, otherMachines: 'v1beta2' });
const { sandbox, add, nodes, cli, start, api, isCordoned } = world;
const { addPool, stored, rebooted, marksOn } = rollTools(world);
const paste = shellOf({ sandbox, identity: world.person });

/** A pool of three, and a roll of it that was killed while a bare pod held its second node. */
async function interrupted(flags, nodeOptions = {}) {
  const [pool] = await Promise.all([addPool(3, nodeOptions), nodes.add()]);
  const before = await Promise.all(pool.map(marksOn));
  await add.pod({ name: 'bare', on: pool[1].name, bare: true });
  await stopAt(start(['roll', ...POOL, ...flags]), blockedBy('bare-pod'));
  return { pool, before };
}

it('shows an interrupted roll in status, with a command that goes on with it', async () => {
  const { pool } = await interrupted(['--reboot', '--reason', 'kernel']);
  const { stdout } = await cli(['status']);
  expect(stdout).toMatch(/roll\/\S+: 1 of 3 nodes done, about \S+ left\n {2}began .*"kernel"/);
  expect(stdout).toMatch(new RegExp(`${pool[1].name} .* draining.*pod/default/bare has no controller`, 's'));

  await api.delete('pods', 'default/bare');
  await paste(stdout.match(/go on: (.*)/)[1]);
  expect(rebooted()).toEqual(pool.map(({ instanceId }) => instanceId));
  expect((await cli(['status'])).stdout).toContain('no work under way');
});

it('drains a node again that was undone while its roll was stopped', async () => {
  const { pool } = await interrupted([]);
  expect(await cli(['undo', pool[0].name, pool[1].name])).toExitWith(0);
  await api.delete('pods', 'default/bare');
  await Promise.all(pool.map(({ name }) => add.pod({ name: `on-${name}`, on: name })));
  for (const { name } of pool) await api.patch('pods', `on-${name}`, { metadata: { ownerReferences: null } });

  const run = await cli(['roll', ...POOL, '--force']);
  expect(run).toExitWith(0);
  expect(run.stdout).toContain('3 of 3 nodes done.');
  expect(await Promise.all(pool.map(world.podsOn))).toEqual([[], [], []]);
});

it('stops with status 1 when a node that it has drained is uncordoned', async () => {
  const [[first]] = await Promise.all([addPool(2), nodes.add()]);
  const run = start(['roll', ...POOL, '--delay', '1h']);
  await expect.poll(() => run.text).toContain('roll-delay');
  await sandbox.kubectl(['uncordon', first.name]);
  expect(await run.done).toExitWith(1);
  expect(run.stdout).toContain('0 of 2 nodes done');
});

it('reboots the nodes that were drained by hand, and leaves them cordoned', async () => {
  const pool = await addPool(4);
  expect(await cli(['drain', pool[0].name, pool[2].name])).toExitWith(0);
  const run = await cli(['roll', ...POOL, '--reboot', '--json']);
  expect(run).toExitWith(0);
  expect(run.json.results.map(({ outcome }) => outcome)).toEqual(['drained', 'restored', 'drained', 'restored']);
  expect([rebooted().length, ...(await Promise.all(pool.map(isCordoned)))]).toEqual([4, true, false, true, false]);
});

it('keeps others off the node that has its turn, and --cancel takes back every mark but theirs', async () => {
  const { pool, before } = await interrupted([], { annotations: { [SHIELDS[1]]: 'theirs' } });
  const [, turn, waiting] = await Promise.all(pool.map(marksOn));
  expect(Object.keys({ ...turn.labels, ...turn.annotations })).toEqual(expect.arrayContaining(SHIELDS));
  expect(waiting.taints).toMatchObject([{ key: AWAITS_TURN, effect: 'PreferNoSchedule' }]);
  expect(await cli(['roll', pool[2].name, '--reboot'])).toExitWith(4);

  const run = await cli(['roll', ...POOL, '--cancel', '--json']);
  expect(run).toExitWith(0);
  expect(run.json.results).toMatchObject([{ outcome: 'cancelled' }]);
  await expect.poll(() => Promise.all(pool.slice(1).map(marksOn))).toEqual(before.slice(1));
  expect([await stored(), await isCordoned(pool[0])]).toEqual([{}, true]);
  expect((await cli(['roll', ...POOL, '--cancel'])).stdout).toContain('No unfinished roll');
});

it('ends a running roll that is cancelled elsewhere, and leaves a node drained whose reboot has begun', async () => {
  const [first, second] = await addPool(2, { instance: { rebootMs: 600_000 } });
  const run = start(['roll', ...POOL, '--reboot']);
  await expect.poll(rebooted).toHaveLength(1);
  const cancel = await cli(['roll', second.name, '--cancel']);
  expect(cancel.stdout).toContain(`node/${first.name} stays cordoned`);
  expect(await run.done).toExitWith(1);
  expect([await isCordoned(first), await isCordoned(second), await stored()]).toEqual([true, false, {}]);
});

it("keeps Cluster API's health checks off the Machine during its turn", async () => {
  const [node] = await addPool(1);
  await Promise.all([nodes.add(), sandbox.machines.addClusterApiMachine(node, { name: 'one' })]);
  expect(await cli(['roll', ...POOL, '--reboot'], { as: 'drainward' })).toExitWith(0);
  const isShielded = ({ object }) => 'cluster.x-k8s.io/skip-remediation' in (object.metadata.annotations ?? {});
  const { time } = world.calls('RebootInstances').at(-1);
  const versions = sandbox.history.changes('machines');
  expect([isShielded(versions.findLast(({ at }) => at <= time)), isShielded(versions.at(-1))]).toEqual([true, false]);
});

it.each([
  [1, 'after'],
  [2, 'before'],
])('leaves no mark on a Machine when it is killed at write %i to it, %s that', async (nth, when) => {
  const [node] = await addPool(1);
  await Promise.all([nodes.add(), sandbox.machines.addClusterApiMachine(node, { name: 'one' })]);
  const crash = crashAt(nth, when);
  const { proxies, options } = await world.through((it) =>
    it.path.includes('/machines/one') ? crash.decide(it) : undefined,
  );
  const run = start(['roll', ...POOL, '--reboot'], { as: { ...options.as, token: sandbox.plane.tokens.drainward } });
  await crash.happened;
  run.child.kill('SIGKILL');
  await proxies.stop();
  const shield = () => sandbox.machines.find('one').metadata.annotations?.['cluster.x-k8s.io/skip-remediation'];
  await expect.poll(shield).toBeDefined();

  expect(await cli(['roll', ...POOL, '--reboot'], { as: 'drainward' })).toExitWith(0);
  await expect.poll(shield).toBeUndefined();
  expect([rebooted(), await stored()]).toEqual([[node.instanceId], {}]);
});

it('has its marks removed by a sweep when somebody has deleted its progress', async () => {
  const { pool, before } = await interrupted([]);
  await api.patch('configmaps', 'kube-system/drainward-rolls', { data: null });
  await api.delete('pods', 'default/bare');
  expect(await cli(['sweep'])).toExitWith(0);
  expect(await marksOn(pool[2])).toEqual(before[2]);
  expect(Object.keys((await marksOn(pool[1])).annotations)).not.toContain(SHIELDS[0]);
});
