import { existsSync, readFileSync, rmSync } from 'node:fs';
import pLimit from 'p-limit';
import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { crashAt } from '../../sandbox/faults/index.js';
import { blockersIn, stopAt } from '../support/cli.js';
import { EXCLUSION, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ byHand: true });
const { sandbox, add, nodes, cli, start, api, isCordoned } = world;

const POOL = ['-l', 'pool=a'];
const addPool = (count, pool = 'a') => nodes.addMany(count, { labels: { pool } });
const stored = async () => (await api.get('configmaps', 'kube-system/drainward-rolls')).data ?? {};

/** A command that writes down the nodes that it is run for. */
function logging(then = 'true') {
  const path = world.file('');
  return {
    exec: ['--exec', `echo "$DRAINWARD_NODE $DRAINWARD_INSTANCE_ID" >> ${path}; ${then}`],
    lines: () => readFileSync(path, 'utf8').split('\n').filter(Boolean),
  };
}

/** A node that is told to reboot stays Ready for a while, as a real one does, and then comes back with a new boot id. */
function rebootingFor(log, { afterMs = 1500 } = {}) {
  const timers = [];
  let seen = 0;
  const watch = setInterval(() => {
    for (const [name] of log
      .lines()
      .slice(seen)
      .map((line) => line.split(' '))) {
      seen++;
      timers.push(setTimeout(() => sandbox.kubelets.setHealth(name, 'silent'), afterMs));
      timers.push(setTimeout(() => sandbox.kubelets.setHealth(name, 'healthy', { hasRebooted: true }), afterMs + 1000));
    }
  }, 50);
  world.onCleanup(() => [watch, ...timers].forEach(clearTimeout));
}

/** A node of the pool whose pod has no room elsewhere until `makeRoom` is called. */
async function cornered() {
  const roomy = { allocatable: { cpu: '1000' } };
  const [node] = await Promise.all([nodes.add({ labels: { pool: 'a' }, ...roomy }), nodes.add()]);
  await add.deployment({ name: 'big', on: node.name, requests: { cpu: '900' } });
  return { node, makeRoom: () => nodes.add(roomy) };
}

function mostCordonedAtOnce() {
  const cordoned = new Set();
  return Math.max(
    ...sandbox.history.changes('nodes').map(({ object }) => {
      cordoned[object.spec.unschedulable ? 'add' : 'delete'](object.metadata.name);
      return cordoned.size;
    }),
  );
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
  const before = await Promise.all(pool.map(world.read));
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
    expect([back.metadata.labels, back.metadata.annotations]).toEqual([metadata.labels, metadata.annotations]);
  }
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

  const run = await cli(args, { env: { PATH: process.env.PATH } });
  expect(run).toExitWith(1);
  expect(run.stdout).toContain(`${pool[1].name} failed: the command ended with status 1, so the node stays cordoned`);
  expect(run.stdout).toContain(`${pool[0].name} | a\\u001b[2Jb`);
  expect(await Promise.all(pool.map(isCordoned))).toEqual([false, true, false]);

  rmSync(broken);
  const again = await cli(args, { env: { PATH: process.env.PATH } });
  expect(again).toExitWith(0);
  expect(again.stdout).toContain('1 of 3 nodes done. To begin again instead, add --start-over');
  expect(log.lines().map((line) => line.split(' ')[0])).toEqual([0, 1, 1, 2].map((index) => pool[index].name));
});

it('after Ctrl-C reboots no node twice, and takes none that has joined since', async () => {
  const pool = await addPool(2);
  const log = logging('sleep 1');
  // The second reboot waits for the Ctrl-C, so that the roll cannot end before it.
  let reboots = 1;
  rebootingFor({ lines: () => log.lines().slice(0, reboots) }, { afterMs: 0 });
  const args = ['roll', ...POOL, '--wait-for-reboot', ...log.exec];
  const first = start(args, { env: { PATH: process.env.PATH } });
  await expect.poll(log.lines).toHaveLength(2);
  first.child.kill('SIGINT');
  expect(await first.done).toExitWith(130);
  expect(first.stderr).toContain('To resume: drainward roll -l pool=a');

  reboots = Number.POSITIVE_INFINITY;
  await addPool(1);
  expect(await cli(args, { env: { PATH: process.env.PATH } })).toExitWith(0);
  expect(log.lines()).toHaveLength(2);
  expect(await Promise.all(pool.map(isCordoned))).toEqual([false, false]);
});

it('quotes the scheduler for a pod that cannot start elsewhere, and goes on when its workload no longer wants it', async () => {
  const [node] = await addPool(1);
  await nodes.add({ allocatable: { cpu: '1' } });
  await add.deployment({ name: 'big', on: node.name, requests: { cpu: '8' } });
  const log = logging();

  const run = await stopAt(start(['roll', ...POOL, ...log.exec]), 'Insufficient cpu');
  expect(blockersIn(run).at(-1)).toMatchObject({
    kind: 'not-ready-elsewhere',
    object: 'deployment/default/big',
    reason: expect.stringContaining('Insufficient cpu'),
  });
  expect(await cli(['roll', ...POOL, ...log.exec, '--timeout', '0s'])).toExitWith(3);
  expect(log.lines()).toEqual([]);

  await api.patch('deployments', 'default/big', { spec: { replicas: 0 } });
  expect(await cli(['roll', ...POOL, ...log.exec])).toExitWith(0);
  expect(log.lines()).toHaveLength(1);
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
  const { node, makeRoom } = await cornered();
  const log = logging();
  const run = start(['roll', ...POOL, ...log.exec]);
  await expect.poll(() => run.text).toContain('drained node');
  await cli(['pause']);
  await makeRoom();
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
  const gate = `${world.file('')}.open`;
  const log = logging(`until [ -e ${gate} ]; do sleep 0.1; done`);
  const run = start(['roll', ...POOL, '--max-unavailable', '2', ...log.exec], { env: { PATH: process.env.PATH } });
  await expect.poll(log.lines).toHaveLength(2);
  await world.handle(spotWarningEvent(warned.instanceId));
  sandbox.plane.workspace.write(gate.split('/').at(-1), '');

  expect([existsSync(gate), (await run.done).status]).toEqual([true, 0]);
  expect([await isCordoned(cordoned), await isCordoned(warned)]).toEqual([true, true]);
  expect((await world.read(cordoned)).metadata.labels).not.toHaveProperty([EXCLUSION]);
  expect((await world.record(warned)).causes).toMatchObject([{ kind: 'spot' }]);
});

it('stops when the same roll is started elsewhere', async () => {
  const { node, makeRoom } = await cornered();
  const log = logging();
  const args = ['roll', node.name, ...log.exec];
  const first = start(args);
  await expect.poll(() => first.text).toContain('cordoned node');
  const second = start(args);
  await expect.poll(() => second.text).toContain('not-ready-elsewhere');
  await makeRoom();
  expect(await second.done).toExitWith(0);
  expect(await first.done).toExitWith(1);
  expect(log.lines()).toHaveLength(1);
});

it('ends the same when it is killed at any write, and reboots the node once', async () => {
  await nodes.add();
  const log = logging();
  rebootingFor(log, { afterMs: 0 });
  const stopAt = async (nth, when) => {
    const node = await nodes.add();
    await add.pod({ name: `${node.name}-job`, on: node.name, spec: { restartPolicy: 'Never' } });
    const crash = crashAt(nth, when);
    const { proxies, options } = await world.through(crash.decide);
    const args = ['roll', node.name, '--wait-for-reboot', ...log.exec];
    const run = start(args, { as: { ...options.as, ...world.person } });
    const hasCrashed = await Promise.race([crash.happened.then(() => true), run.done.then(() => false)]);
    run.child.kill('SIGKILL');
    await proxies.stop();
    const writes = proxies.cluster.requests.filter(({ kind }) => kind === 'write');
    // Once its last write has gone through, the roll is over, and the same command would rightly begin another.
    const isOver = when === 'after' && /"data":\{"\w+":null/.test(writes[nth - 1]?.body);
    if (hasCrashed && !isOver) expect(await cli(args)).toExitWith(0);
    expect([await isCordoned(node), await world.record(node), await world.podsOn(node)]).toEqual([false, null, []]);
    expect(
      log.lines().filter((line) => line.startsWith(`${node.name} `)),
      `${when} ${nth}`,
    ).toHaveLength(1);
    return writes.length;
  };

  const writes = await stopAt(Number.POSITIVE_INFINITY, 'after');
  expect(writes).toBeGreaterThan(8);
  const whens = (nth) => (process.env.DRAINWARD_ALL_CRASHES ? ['before', 'after'] : [nth % 2 ? 'before' : 'after']);
  const points = Array.from({ length: writes }, (_, index) => whens(index).map((when) => [index + 1, when])).flat();
  await pLimit(4).map(points, (point) => stopAt(...point));
  expect(await stored()).toEqual({});
}, 300_000);
