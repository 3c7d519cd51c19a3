import pLimit from 'p-limit';
import { expect, it } from 'vitest';
import { crashAt } from '../../sandbox/faults/index.js';
import { runRolls } from '../soak/rolls.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { POOL, rollTools } from '../support/rolls.js';
import { useSandbox } from '../support/sandbox.js';
import { timingsInForce } from '../support/timings.js';

const world = await useSandbox({ byHand: true });
const { sandbox, add, nodes, cli, start, isCordoned } = world;
const { addPool, stored, logging, gated, rebooted, marksOn } = rollTools(world);

/** Kills the command at each of its writes, on nodes of its own each time, and runs it again. */
async function crashEverywhere({ stage, isRight }) {
  await nodes.add();
  const crashOnce = async (nth, when) => {
    const { args, ...staged } = await stage();
    const crash = crashAt(nth, when);
    const { proxies, options } = await world.through(crash.decide);
    const run = start(args, { ...options, as: { ...options.as, ...world.person } });
    const last = await Promise.race([crash.happened, run.done.then(() => undefined)]);
    run.child.kill('SIGKILL');
    await proxies.stop();
    // Once its last write has gone through, the roll is over, and the same command would rightly begin another.
    const isOver = !Object.values(await stored()).some((text) => text.includes(`"${staged.names[0]}"`));
    const hasBegun = proxies.cluster.requests.some(({ body }) => /"data":\{"\w+":null/.test(body));
    if (last && !(isOver && hasBegun)) expect(await cli(args), `${when} ${nth}`).toExitWith(0);
    await isRight(staged, `${when} ${nth}`);
    return proxies.both.flatMap(({ requests }) => requests).filter(({ kind }) => kind === 'write').length;
  };
  const writes = await crashOnce(Number.POSITIVE_INFINITY, 'after');
  expect(writes).toBeGreaterThan(4);
  const whens = (nth) => (process.env.DRAINWARD_ALL_CRASHES ? ['before', 'after'] : [nth % 2 ? 'before' : 'after']);
  const points = Array.from({ length: writes }, (_, index) => whens(index).map((when) => [index + 1, when])).flat();
  await pLimit(4).map(points, (point) => crashOnce(...point));
  expect(await stored()).toEqual({});
}

async function poolOf(count) {
  const pool = await addPool(count);
  return { pool, names: pool.map(({ name }) => name), before: await Promise.all(pool.map(marksOn)) };
}

async function expectAsBefore({ pool, before }, point) {
  await expect.poll(() => Promise.all(pool.map(marksOn)), { message: point }).toEqual(before);
}

it('a roll that reboots ends the same when it is killed at any write, and reboots its node once', async () => {
  await crashEverywhere({
    async stage() {
      const staged = await poolOf(1);
      await add.pod({ name: `${staged.names[0]}-job`, on: staged.names[0], spec: { restartPolicy: 'Never' } });
      return { ...staged, args: ['roll', ...staged.names, '--reboot'] };
    },
    async isRight(staged, point) {
      const [node] = staged.pool;
      await expectAsBefore(staged, point);
      expect([await world.podsOn(node), rebooted().filter((id) => id === node.instanceId).length], point).toEqual([
        [],
        1,
      ]);
    },
  });
}, 300_000);

it('a cancellation ends the same when it is killed at any write', async () => {
  await crashEverywhere({
    async stage() {
      const staged = await poolOf(2);
      await add.pod({ name: `${staged.names[0]}-bare`, on: staged.names[0], bare: true });
      await stopAt(start(['roll', ...staged.names]), blockedBy('bare-pod'));
      return { ...staged, args: ['roll', ...staged.names, '--cancel'] };
    },
    isRight: expectAsBefore,
  });
}, 300_000);

it('takes over the command of a roll that was killed, once its claim has gone unrenewed', async () => {
  const [node] = await nodes.addMany(2);
  const gate = gated();
  const log = logging(gate.wait);
  const args = ['roll', node.name, ...log.exec];
  const first = start(args, { env: { PATH: process.env.PATH } });
  await expect.poll(log.lines).toHaveLength(1);
  first.child.kill('SIGKILL');
  await first.done;
  gate.open();

  const startedAt = Date.now();
  expect(await cli(args)).toExitWith(0);
  expect([log.lines().length, await isCordoned(node)]).toEqual([2, false]);
  expect(Date.now() - startedAt).toBeGreaterThan(timingsInForce().claimLasts);
});

it('waits while the API server is away for longer than a drain would, and repeats no command', async () => {
  const pool = await addPool(2);
  const gate = gated();
  const log = logging(gate.wait);
  const { proxies, options } = await world.through(() => undefined);
  const run = start(['roll', ...POOL, ...log.exec], {
    as: { ...options.as, ...world.person },
    env: { PATH: process.env.PATH },
  });
  await expect.poll(log.lines).toHaveLength(1);
  proxies.cluster.decide = () => 'reset';
  gate.open();
  await expect.poll(() => run.text.split('trying again').length, { timeout: 60_000 }).toBeGreaterThan(4);
  proxies.cluster.decide = () => undefined;

  expect(await run.done).toExitWith(0);
  expect([log.lines().length, ...(await Promise.all(pool.map(isCordoned)))]).toEqual([2, false, false]);
});

it('sets its marks after a passing denial, and reboots once after a long delay between its claim and its call', async () => {
  const [node] = await nodes.addMany(2);
  let denials = 2;
  const { proxies, options } = await world.through(({ body }) =>
    body?.includes('"drainward/roll":"') && denials-- > 0 ? '403' : undefined,
  );
  // The clock jumps once the claim is stored, as if the API server had been away since.
  proxies.cluster.onAnswer = () => {
    if (proxies.cluster.requests.some(({ body }) => body?.includes('"beat'))) proxies.cluster.clockOffsetMs = 60_000;
  };
  const run = await cli(['roll', node.name, '--reboot'], { as: { ...options.as, ...world.person } });
  expect(run).toExitWith(0);
  expect(run.text).toContain('held up for too long');
  expect([denials < 0, rebooted()]).toEqual([true, [node.instanceId]]);
});

it('breaks no rule in a sample of the soak', async () => {
  const { failures, injected } = await runRolls(sandbox, world.person.token, [1, 2, 3, 4, 5, 6]);
  expect(failures).toEqual([]);
  expect(Object.keys(injected).length).toBeGreaterThan(5);
}, 300_000);
