import { rmSync } from 'node:fs';
import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { blockedBy, blockersIn, stopAt } from '../support/cli.js';
import { shellOf } from '../support/paste.js';
import { POOL, rollTools, WITH_PATH } from '../support/rolls.js';
import { EXCLUSION, useSandbox } from '../support/sandbox.js';
import { timingsInForce } from '../support/timings.js';

const world = await useSandbox({ byHand: true });
const { sandbox, add, nodes, cli, start, api, isCordoned } = world;

const { addPool, stored, logging, gated, marksOn, mostCordonedAtOnce } = rollTools(world);

/** A node that is told to reboot stays Ready for a while, as a real one does, and then comes back with a new boot id. */
function rebootingFor(log) {
  let seen = 0;
  const watch = setInterval(() => {
    for (const line of log.lines().slice(seen)) {
      seen++;
      sandbox.aws.reboot(line.split(' ')[1]);
    }
  }, 50);
  world.onCleanup(() => clearInterval(watch));
}

/** A node of the pool whose pod has no room elsewhere. */
async function cornered() {
  const roomy = { allocatable: { cpu: '1000' } };
  const [node] = await Promise.all([nodes.add({ labels: { pool: 'a' }, ...roomy }), nodes.add()]);
  await add.deployment({ name: 'big', on: node.name, requests: { cpu: '900' } });
  return { node };
}

it('takes the next node only when the moved pods are Ready, and without a command leaves the nodes cordoned', async () => {
  const pool = await addPool(2);
  const spare = await nodes.add();
  await Promise.all(pool.map(({ name }, index) => add.deployment({ name: `app-${index}`, on: name, startMs: 2000 })));

  const run = await cli(['roll', ...POOL, '--json']);
  expect(run).toExitWith(0);
  expect(run.json.results.map(({ outcome }) => outcome)).toEqual(['drained', 'drained']);
  expect(await Promise.all([...pool, spare].map(isCordoned))).toEqual([true, true, false]);
  const second = run.json.results[1].target;
  const { at } = sandbox.history.changes('nodes', second).find(({ object }) => object.spec.unschedulable);
  expect(sandbox.history.at('pods', at).map(({ status }) => status.phase)).toEqual(['Running', 'Running']);
  expect(await stored()).toEqual({});
});

it('reboots a pool two at a time, and puts each node back only with its new boot id', async () => {
  const pool = await addPool(4);
  await add.deployment({ name: 'web', replicas: 4 });
  await add.budget({ name: 'web', maxUnavailable: 1 });
  const [before, marks] = await Promise.all([world.read, marksOn].map((read) => Promise.all(pool.map(read))));
  const log = logging();
  rebootingFor(log);

  const run = await cli(['roll', ...POOL, '--max-unavailable', '50%', '--wait-for-reboot', ...log.exec]);
  expect(run).toExitWith(0);
  expect(run.stdout).toContain('4 of 4 nodes done.');
  expect(log.lines().sort()).toEqual(pool.map(({ name, instanceId }) => `${name} ${instanceId}`).sort());
  expect(mostCordonedAtOnce()).toBe(2);
  for (const { metadata, status } of before) {
    const versions = sandbox.history.changes('nodes', metadata.name).map(({ object }) => object);
    const back = versions[versions.findLastIndex(({ spec }) => spec.unschedulable) + 1];
    expect(back.status.nodeInfo.bootID).not.toBe(status.nodeInfo.bootID);
  }
  expect(await Promise.all(pool.map(marksOn))).toEqual(marks);
});

it('leaves one node in service, however many may be out', async () => {
  await addPool(2);
  expect(await cli(['roll', ...POOL])).toExitWith(4);
  expect(await world.writes()).toEqual([]);
  expect(await cli(['roll', ...POOL, '--max-unavailable', '100%', '--exec', 'true'])).toExitWith(0);
  expect(mostCordonedAtOnce()).toBe(1);
});

it('stops at a command that fails, and the same command goes on there', async () => {
  const pool = (await addPool(3)).sort((a, b) => a.name.localeCompare(b.name));
  const broken = world.file(pool[1].name);
  const log = logging(`printf 'a\\033[2Jb\\n'; ! grep -qsx "$DRAINWARD_NODE" ${broken}`);
  const args = ['roll', ...pool.map(({ name }) => name), ...log.exec];

  const run = await cli(args, WITH_PATH);
  expect(run).toExitWith(1);
  expect(run.stdout).toContain(`${pool[1].name} failed: the command ended with status 1, so the node stays cordoned`);
  expect(run.stdout).toContain(`${pool[0].name} | a\\u001b[2Jb`);
  expect(await Promise.all(pool.map(isCordoned))).toEqual([false, true, false]);

  rmSync(broken);
  const again = await cli(args, WITH_PATH);
  expect(again).toExitWith(0);
  expect(again.stdout).toContain('1 of 3 nodes done. To begin again instead, add --start-over');
  expect(log.lines().map((line) => line.split(' ')[0])).toEqual([0, 1, 1, 2].map((index) => pool[index].name));
});

it('after Ctrl-C reboots no node twice, and takes none that has joined since', async () => {
  const pool = await addPool(2);
  const log = logging('sleep 1');
  // The second reboot waits for the Ctrl-C, so that the roll cannot end before it.
  let reboots = 1;
  rebootingFor({ lines: () => log.lines().slice(0, reboots) });
  const args = ['roll', ...POOL, '--wait-for-reboot', ...log.exec];
  const first = start(args, WITH_PATH);
  await expect.poll(log.lines).toHaveLength(2);
  first.child.kill('SIGINT');
  expect(await first.done).toExitWith(130);
  expect(first.stderr).toContain('To resume: drainward roll -l pool=a');

  reboots = Number.POSITIVE_INFINITY;
  await addPool(1);
  expect(await cli(args, WITH_PATH)).toExitWith(0);
  expect(log.lines()).toHaveLength(2);
  expect(await Promise.all(pool.map(isCordoned))).toEqual([false, false]);
});

it('quotes the scheduler for a pod that cannot start elsewhere, and goes on when its workload no longer wants it', async () => {
  const [node] = await addPool(1);
  await nodes.add({ allocatable: { cpu: '1' } });
  await add.deployment({ name: 'big', on: node.name, requests: { cpu: '8' } });

  const run = await stopAt(start(['roll', ...POOL]), blockedBy('not-ready-elsewhere'));
  expect(blockersIn(run).at(-1)).toMatchObject({
    object: 'deployment/default/big',
    reason: expect.stringContaining('Insufficient cpu'),
  });
  expect(await cli(['roll', ...POOL, '--timeout', '0s'])).toExitWith(3);

  await api.patch('deployments', 'default/big', { spec: { replicas: 0 } });
  expect(await cli(['roll', ...POOL])).toExitWith(0);
});

it('gives such a pod its node back by the pasted remedy', async () => {
  const { node } = await cornered();
  const run = start(['roll', ...POOL]);
  const waits = async () => (await cli(['status', '--json'])).json.status.rolls[0]?.blockers ?? [];
  await expect
    .poll(waits)
    .toMatchObject([{ kind: 'not-ready-elsewhere', reason: expect.stringContaining('Insufficient cpu') }]);
  await shellOf(world)((await waits())[0].command);
  expect(await run.done).toExitWith(1);
  await expect.poll(() => world.podsOn(node)).toHaveLength(1);
  expect(await waits()).toEqual([]);
});

it('waits for a pod that can run only on its node once that is back', async () => {
  const [node] = await addPool(1);
  await nodes.add();
  await add.statefulSet({ name: 'local', startMs: 1500, spec: { nodeSelector: { pool: 'a' } } });
  expect(await cli(['roll', ...POOL, '--exec', 'true'])).toExitWith(0);
  expect((await api.get('pods', 'default/local-0')).status.phase).toBe('Running');
  expect(await world.podsOn(node)).toEqual(['local-0']);
});

it('runs no command under the brake, or for a node that somebody has uncordoned', async () => {
  const [[node], spare] = await Promise.all([addPool(1), nodes.add()]);
  await add.deployment({ name: 'web', on: node.name });
  await sandbox.kubelets.setHealth(spare.name, 'wedged');
  const log = logging();
  const run = start(['roll', ...POOL, ...log.exec]);
  await expect.poll(() => run.text).toContain('drained node');
  await cli(['pause']);
  await sandbox.kubelets.setHealth(spare.name, 'healthy');
  await expect.poll(() => run.text).toContain('is paused');
  await sandbox.kubectl(['uncordon', node.name]);
  await cli(['resume']);
  expect(await run.done).toExitWith(1);
  expect(run.text).toContain('was called off by somebody else');
  expect(log.lines()).toEqual([]);
});

it("lifts neither another's cordon nor the hold of a Spot warning", async () => {
  const cordoned = await nodes.add({ labels: { pool: 'a' }, cordoned: true });
  const [warned] = await addPool(1);
  await nodes.add();
  const gate = gated();
  const log = logging(gate.wait);
  const run = start(['roll', ...POOL, '--max-unavailable', '2', ...log.exec], WITH_PATH);
  await expect.poll(log.lines).toHaveLength(2);
  await world.handle(spotWarningEvent(warned.instanceId));
  gate.open();

  expect(await run.done).toExitWith(0);
  expect([await isCordoned(cordoned), await isCordoned(warned)]).toEqual([true, true]);
  expect((await world.read(cordoned)).metadata.labels).not.toHaveProperty([EXCLUSION]);
  expect((await world.record(warned)).causes).toMatchObject([{ kind: 'spot' }]);
});

it('runs the command once when the same roll is started twice, and keeps the node cordoned under it', async () => {
  const [node] = await nodes.addMany(2);
  const gate = gated();
  const log = logging(gate.wait);
  const args = ['roll', node.name, ...log.exec];
  const first = start(args, WITH_PATH);
  await expect.poll(log.lines).toHaveLength(1);
  const second = start(args, WITH_PATH);
  await expect.poll(() => second.text).toContain('roll-claimed');
  await world.linger(timingsInForce().claimLasts + 1000);
  expect([log.lines().length, await isCordoned(node)]).toEqual([1, true]);

  gate.open();
  for (const run of [first, second]) expect(await run.done).toExitWith(0);
  expect([log.lines().length, await isCordoned(node)]).toEqual([1, false]);
});

it('refuses the same roll with one more space in its command, and says how to go on with the first', async () => {
  await addPool(3);
  await stopAt(start(['roll', ...POOL, '--exec', 'true', '--delay', '1h']), blockedBy('roll-delay'));
  const before = await world.writes();

  const run = await cli(['roll', ...POOL, '--exec', 'true ']);
  expect(run).toExitWith(4);
  expect(run.stderr).toMatch(/unfinished roll .* 1 of 3 nodes done.*\n.*--exec COMMAND --delay 1h.*\n.*--cancel/);
  expect(await world.writes()).toEqual(before);
});
