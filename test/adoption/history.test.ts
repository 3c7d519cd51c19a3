import fc from 'fast-check';
import { expect, it } from 'vitest';
import { spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { volumeName } from '../../sandbox/simulators/volume-names.js';
import { accountsIn, mergeAccounts } from '../../shared/history/pure/merge.js';
import { changeFor } from '../../shared/history/pure/storing.js';
import { stopAt } from '../support/cli.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';
import { ASKING_ONCE, useTimings } from '../support/timings.js';

const world = await useSandbox({ byHand: true });
const { sandbox, add, nodes, api, aws, cli, handle } = world;

const STORE = 'kube-system/drainward-history';
const costsOf = ({ costs }) => costs.map(({ kind, object }) => `${kind} ${object.split('/').at(-1)}`);
const history = async (...args) => (await cli(['history', ...args, '--json'])).json.history;

it('accounts for every cost of a Spot warning, in the result, the output and the history', async () => {
  world.configure({ volumeDetachTimeout: '1s' });
  const [node] = await nodes.addMany(2);
  const on = node.name;
  const [claim] = await Promise.all([add.claim(), add.csiPlugin()]);
  await Promise.all([
    add.pod({ name: 'held', on, grace: 45 }),
    add.pod({ name: 'slow', on, grace: 3600 }),
    add.pod({ name: 'bare', on, bare: true, grace: 1 }),
    add.pod({ name: 'cache', on, grace: 1, spec: { volumes: [{ name: 'scratch', emptyDir: {} }] } }),
    add.pod({ name: 'db', on, grace: 1, claims: [claim] }),
  ]);
  await add.budget({ name: 'held', minAvailable: 1 });
  sandbox.attacher.failDetach(volumeName(claim));

  const run = await handle(spotWarningEvent(node.instanceId, { time: secondsAgo(61) }));
  expect(run).toExitWith(0);
  expect(run.stdout).toContain(
    '  cost: pod/default/held was deleted past PodDisruptionBudget default/held, to meet the deadline',
  );
  const [account, ...others] = await history();
  expect(others).toEqual([]);
  expect(account).toMatchObject({ target: on, instanceId: node.instanceId, causes: ['spot'], outcome: 'drained' });
  // The slow pod was offered less grace than it asks for, but needed none of it.
  expect(costsOf(account).sort()).toEqual([
    'bare-pod-lost bare',
    'budget-overridden held',
    'empty-dir-lost cache',
    ...['cache', 'db', 'held', 'slow'].map((name) => `outage ${name}`),
    expect.stringMatching('^volume-left csi-'),
  ]);
  expect(account.costs.filter(({ isUnconfirmed }) => isUnconfirmed)).toEqual([]);
  expect(account.stages.map(({ stage }) => stage)).toEqual(['cordoned', 'evicting', 'emptied', 'drained']);
  expect(account.blockers).toMatchObject([{ kind: 'budget', object: 'pod/default/held' }]);
});

it('remembers a node that is gone, by any of its names, and for as long as --since says', async () => {
  const [node, other] = await nodes.addMany(3);
  await add.pod({ name: 'app', on: node.name });
  const drained = await cli(['drain', other.name, '--json']);
  expect(drained.json.results[0].account).toMatchObject({ outcome: 'drained', costs: [] });
  await cli(['undo', other.name]);
  aws.setState(node.instanceId, 'terminated');
  await expect.poll(async () => (await world.read(node)).status.conditions[0].status).not.toBe('True');
  expect(await handle(stateChangeEvent(node.instanceId, 'terminated'))).toExitWith(0);
  expect(await world.read(node)).toBeUndefined();

  expect((await history()).map(({ target, outcome }) => [target, outcome])).toEqual([
    [node.name, 'freed'],
    [other.name, 'restored'],
  ]);
  for (const name of [`node/${node.name}`, node.providerId])
    expect((await history(name)).map(costsOf)).toEqual([['outage app', 'pod-forced app']]);
  expect((await cli(['history', node.instanceId])).stdout).toMatch(
    /for dead-instance: freed after .*\n {2}stages: cordoned .*node-deleted/,
  );
  expect([await history('--since', '1ms'), (await history('--since', '7d')).length]).toEqual([[], 2]);
});

it("keeps the cost of a deletion whose runner is killed before the answer, and joins it with the next runner's part", async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'held', on: node.name });
  await add.budget({ name: 'held', minAvailable: 1 });
  const { options } = await world.through(({ method }) => (method === 'DELETE' ? 'hold-reply' : undefined));
  const run = world.start(['drain', node.name, '--force'], options);
  await expect.poll(() => world.podsOn(node)).toEqual([]);
  run.child.kill('SIGKILL');

  const [{ account }] = (await cli(['sweep', '--json'])).json.results;
  expect(account).toMatchObject({ causes: ['manual'], outcome: 'drained', costs: [{ kind: 'budget-overridden' }] });
  expect(await history()).toEqual([account]);
  expect(Object.keys((await api.get('configmaps', STORE)).data)).toHaveLength(1);
});

it('charges nothing for a request that was refused', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'cache', on: node.name, spec: { volumes: [{ name: 'scratch', emptyDir: {} }] } });
  await sandbox.webhooks.add({
    name: 'pods.example.com',
    on: 'evictions',
    judge: () => ({ code: 403, message: 'no' }),
  });
  useTimings(ASKING_ONCE);
  await stopAt(world.start(['drain', node.name]), async () => (await history())[0]?.blockers.length > 0);
  const [account] = await history();
  expect([account.costs, account.outcome, account.blockers[0].kind]).toEqual([[], undefined, 'eviction-refused']);
});

it.each([
  ['hang', 'the history may not have been written: no answer in time'],
  ['500', 'the history was not written'],
  ['403', 'the history was not written'],
])('drains when the history answers with %s', async (fault, warning) => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'bare', on: node.name, bare: true });
  const { options } = await world.through(({ path }) => (path.includes('drainward-history') ? fault : undefined));
  const run = await cli(['drain', node.name, '--force', '--json'], options);
  expect([run.status, costsOf(run.json.results[0].account)]).toEqual([0, ['bare-pod-lost bare']]);
  expect(/the history [^:]*(: no answer in time)?/.exec(run.stderr)?.[0]).toBe(warning);
});

// The server asks the webhook again whenever another write has come first, so writes that race are slow for all.
it('keeps the account of every node of a large drain, although a policy engine looks at each write', async () => {
  const pool = await nodes.addMany(40, { labels: { pool: 'old' } });
  await Promise.all([nodes.add(), ...pool.map(({ name }) => add.pod({ name: `on-${name}`, on: name }))]);
  await sandbox.webhooks.add({
    name: 'policy.example.com',
    on: 'ConfigMap updates',
    judge: () => world.linger(150).then(() => 'allow'),
  });
  expect(await cli(['drain', '--selector', 'pool=old'])).toExitWith(0);
  const accounts = await history();
  expect(accounts.map(({ target, outcome }) => `${target} ${outcome}`).sort()).toEqual(
    pool.map(({ name }) => `${name} drained`).sort(),
  );
});

const anAccount = (id, at, changes = {}) => ({
  version: 1,
  id,
  target: id,
  causes: ['spot'],
  startedAt: new Date(at).toISOString(),
  stages: [],
  blockers: [],
  costs: [],
  ...changes,
});

it.each([
  ['number', 250, 0, 200],
  ['size', 100, 8000, 33],
])(
  'forgets the oldest accounts to bound their %s, and passes over what it cannot read',
  async (_, count, padding, kept) => {
    const old = Array.from({ length: count }, (_, index) =>
      anAccount(`old-${index}`, index * 1000, { future: 'x'.repeat(padding) }),
    );
    await api.patch('configmaps', STORE, {
      data: { broken: '{', ...Object.fromEntries(old.map((each) => [each.id, JSON.stringify(each)])) },
    });
    const [node] = await nodes.addMany(2);
    expect(await cli(['drain', node.name])).toExitWith(0);
    const left = await history();
    expect([left.length, left[0].target, left[1].target]).toEqual([kept, node.name, `old-${count - 1}`]);
  },
);

it('merges the parts of an account alike in any order, however often', () => {
  const at = fc.nat(5).map((second) => new Date(second * 1000).toISOString());
  const cost = fc.record({
    kind: fc.constantFrom('grace-cut', 'pod-forced'),
    object: fc.constantFrom('a', 'b'),
    what: fc.constant(''),
    at,
    isUnconfirmed: fc.constantFrom(true, undefined),
  });
  const part = fc
    .record({
      startedAt: at,
      causes: fc.subarray(['spot', 'hook']),
      stages: fc.array(fc.record({ stage: fc.constantFrom('evicting', 'detached'), at }), { maxLength: 3 }),
      costs: fc.array(cost, { maxLength: 3 }),
    })
    .map((changes) => anAccount('id', 0, changes));
  const check = (a, b, c) => {
    const whole = mergeAccounts(a, b, c);
    expect(mergeAccounts(mergeAccounts(c, a), mergeAccounts(b, a), whole)).toEqual(whole);
    expect(accountsIn([c, b, a].map((account) => ({ account })))).toEqual([whole]);
  };
  fc.assert(fc.property(part, part, part, check), { seed: 15, numRuns: 500 });
});

it('stores many parts in one write, within the bounds, and loses none while there is room', () => {
  const part = fc.record({ id: fc.nat(300), cause: fc.constantFrom('spot', 'hook'), isLast: fc.boolean() });
  const parts = (maxLength) => fc.array(part, { maxLength, size: 'max' });
  const check = (before, now, padding) => {
    const build = (side) => (it, index) => {
      const account = anAccount(`a${it.id}`, index * 1000, { causes: [it.cause], future: 'x'.repeat(padding) });
      const key = `${account.id}.${side}${index}`;
      return { key, account, isLast: it.isLast, bytes: key.length + JSON.stringify(account).length };
    };
    const [stored, fresh] = [before.map(build('old')), now.map(build('new'))];
    const { put, forget } = changeFor(fresh, stored);
    const after = [
      ...stored.filter(({ key }) => !forget.includes(key)),
      ...[...put].map(([key, account]) => ({ key, account, bytes: key.length + JSON.stringify(account).length })),
    ];
    const [left, all] = [accountsIn(after), accountsIn([...stored, ...fresh])];
    const bytes = after.reduce((sum, it) => sum + it.bytes, 0);
    expect(bytes).toBeLessThanOrEqual(256 * 1024);
    expect(left).toEqual(all.filter(({ id }) => left.some((it) => it.id === id)));
    if (padding === 0) expect(left).toHaveLength(Math.min(200, all.length));
    const isThere = ({ account }) => left.some(({ id }) => id === account.id);
    const isOnlyOld = ({ id }) => !fresh.some(({ account }) => account.id === id);
    expect(fresh.every(isThere) || !left.some(isOnlyOld)).toBe(true);
  };
  fc.assert(fc.property(parts(300), parts(300), fc.constantFrom(0, 5000), check), { seed: 16, numRuns: 40 });
});
