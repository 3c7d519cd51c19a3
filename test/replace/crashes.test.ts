import pLimit from 'p-limit';
import { expect, it } from 'vitest';
import { crashAt } from '../../sandbox/faults/index.js';
import { runReplacements } from '../soak/replacements.js';
import { asBefore, expectNoMarks, OWNERS_CONFIG, OWNERS_SANDBOX, replaced, stagePool } from '../support/pools.js';
import { rollTools } from '../support/rolls.js';
import { inProcess, startProxies } from '../support/runner.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ ...OWNERS_SANDBOX, installed: OWNERS_CONFIG });
const { sandbox, nodes } = world;
const { stored } = rollTools(world);

const IS_WHOLE = process.env.DRAINWARD_ALL_CRASHES !== undefined;
const OWNERS = [
  ['a group that launches', 'group', {}],
  ['a group that is resized', 'group', { kind: 'mixed' }],
  ['a MachineSet', 'machineSet', {}],
  ['a MachineDeployment', 'machineDeployment', {}],
];
const isToOwner = ({ summary }) =>
  /^(Launch|SetDesired|Terminate|Complete)|\/machine(set|deployment|)s\//.test(summary);

/** Runs copies of a request until they end or the crash comes, and gives their reports and writes. */
async function runUntil(crash, request, { copies = 1, counts = () => true, config = {} } = {}) {
  const proxies = await startProxies(sandbox, (it) =>
    it.kind !== 'write' || counts(it) ? crash?.decide(it) : undefined,
  );
  // The rolls share one process, so on a busy machine a timeout would measure only that.
  const runners = Array.from({ length: copies }, () =>
    inProcess(sandbox, {
      token: world.identity.token,
      config: { ...OWNERS_CONFIG, ...config },
      proxies,
      timeout: Number.POSITIVE_INFINITY,
    }),
  );
  const done = Promise.all(runners.map((runner) => runner.roll(request)));
  await Promise.race([done, ...(crash ? [crash.happened] : [])]);
  await Promise.all(runners.map((runner) => runner.kill()));
  await proxies.stop();
  const writes = proxies.both.flatMap(({ requests }) => requests).filter(({ kind }) => kind === 'write');
  return { reports: await done, writes, log: runners.flatMap(({ log }) => log).join('\n') };
}

/**
 * Every write to the owner is stopped both ways. `npm run crashes` does so for the other writes too. Otherwise the owners
 * take turns at those, because they are the same for all.
 */
function pointsAmong(writes, turn) {
  const both = (count, more = {}) =>
    Array.from({ length: count }, (_, index) =>
      ['before', 'after'].map((when) => ({ nth: index + 1, when, ...more })),
    ).flat();
  const others = both(writes.length).filter(
    ({ nth, when }) => IS_WHOLE || (nth % OWNERS.length === turn && when === (nth % 8 < 4 ? 'before' : 'after')),
  );
  return [...both(writes.filter(isToOwner).length, { counts: isToOwner }), ...others];
}

const choiceOf = (pool) => ({ targets: [], selector: `pool=${pool.name}` });
const replacing = (pool) => ({ ...choiceOf(pool), replace: true, outdated: true });

it.each(OWNERS.map((owner, turn) => [...owner, turn]))(
  '%s ends at its size when the roll is stopped at any write, with a second copy or the autoscaler beside it',
  async (_, kind, options, turn) => {
    await nodes.add();
    const stage = async () => {
      const pool = await stagePool(sandbox, kind, { size: 1, ...options });
      await pool.changeTemplate();
      return pool;
    };
    const { writes } = await runUntil(undefined, replacing(await stage()));
    expect(writes.filter(isToOwner).length).toBeGreaterThan(2);

    await pLimit(4).map(pointsAmong(writes, turn), async ({ nth, when, counts }, index) => {
      const pool = await stage();
      const copies = index % 3 === 1 ? 2 : 1;
      await runUntil(crashAt(nth, when), replacing(pool), { copies, counts });
      // A group that is resized cannot always tell the autoscaler's instance from ours. The next test has that.
      const grows = (options.kind ? pool.resizes.length > 0 : true) && index % 2 === 0;
      if (grows) await pool.scaleUp();
      const { reports, log } = await runUntil(undefined, replacing(pool), { copies });
      const point = `${when} ${counts ? "the owner's write" : 'write'} ${nth}\n${log}`;
      expect(
        reports.map(({ exitCode, error }) => error ?? exitCode),
        point,
      ).toEqual(reports.map(() => 0));
      await expect.poll(pool.state, { message: point }).toEqual({ ...replaced(grows ? 2 : 1), ready: 1 });
      expect(pool.launched.length, point).toBe(grows ? 2 : 1);
      await expectNoMarks(pool, point);
    });
    expect(await stored()).toEqual({});
  },
  900_000,
);

it("takes the autoscaler's instance for its own and launches none, if it cannot know whether it has raised the size", async () => {
  await nodes.add();
  const pool = await stagePool(sandbox, 'group', { size: 1, kind: 'mixed' });
  world.expecting({ mayEndShort: [pool.name] });
  const request = { ...choiceOf(pool), replace: true };
  await runUntil(crashAt(1, 'before'), request, { counts: isToOwner });
  await pool.scaleUp();
  expect((await runUntil(undefined, request)).reports[0].exitCode).toBe(0);
  expect([pool.state(), pool.launched.length]).toEqual([replaced(1), 1]);
});

it.each([OWNERS[0], OWNERS[2]])(
  '%s is as it was after a cancellation that is stopped at any write to it',
  async (_, kind, options) => {
    await nodes.add();
    const cancelOnce = async (crash) => {
      const pool = await stagePool(sandbox, kind, { size: 1, ...options });
      // The call is sent, and nobody hears its answer.
      await runUntil(crashAt(1, 'after'), { ...choiceOf(pool), replace: true }, { counts: isToOwner });
      const cancel = { ...choiceOf(pool), cancel: true };
      const { writes } = await runUntil(crash, cancel, { counts: isToOwner });
      const { reports, log } = await runUntil(undefined, cancel);
      expect(reports[0].exitCode, log).toBe(0);
      await expect.poll(pool.state, { message: log }).toEqual(asBefore(1));
      await expectNoMarks(pool);
      return writes.filter(isToOwner).length;
    };
    const count = await cancelOnce(undefined);
    await Promise.all(
      Array.from({ length: count }, (_, index) =>
        ['before', 'after'].map((when) => cancelOnce(crashAt(index + 1, when))),
      ).flat(),
    );
    expect([count > 1, await stored()]).toEqual([true, {}]);
  },
  300_000,
);

it('leaks nothing in a sample of the soak', async () => {
  const { failures, injected } = await runReplacements(sandbox, world.identity.token, [3, 4, 5, 6]);
  expect(failures).toEqual([]);
  expect(Object.keys(injected).length).toBeGreaterThan(5);
}, 600_000);
