import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseSelector } from '../../shared/config/selector.js';
import { selects } from '../../shared/decide/facts/selectors.js';
import { EXCLUSION, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ byHand: true });
const { api, nodes, cli, add } = world;

it('accepts the selectors that the API server accepts, and picks the same nodes', async () => {
  const pools = [{ a: 'x' }, { a: 'y', b: '7' }, { a: '', b: '12' }, { in: 'in', 'example.com/b': 'x' }, { b: '' }];
  await Promise.all(pools.map((labels) => nodes.add({ labels })));
  const all = await api.list('nodes');
  const key = fc.constantFrom('a', 'b', 'in', 'example.com/b', 'constructor', 'a', 'b', 'A.com/b', 'a-');
  const value = fc.constantFrom('x', 'y', '', '9', 'in', 'x', '9', '-1', 'x y');
  const space = fc.constantFrom('', '', ' ');
  const term = fc
    .oneof(
      fc.tuple(fc.constantFrom('', '!'), space, key),
      fc.tuple(key, space, fc.constantFrom('=', '==', '!=', '>', '<'), space, value),
      fc.tuple(
        key,
        fc.constantFrom(' in ', ' notin'),
        fc.array(value, { maxLength: 2 }).map((values) => `(${values})`),
      ),
      fc.array(fc.constantFrom('a', '=', '!', '(', ')', ',', ' ', 'in'), { minLength: 1, maxLength: 5 }),
    )
    .map((parts) => parts.join(''));
  const texts = fc.sample(fc.array(term, { minLength: 1, maxLength: 2 }).map(String), { seed: 14, numRuns: 600 });

  const answers = { valid: 0, invalid: 0 };
  for (const text of texts.filter((each) => each.trim() !== '')) {
    const theirs = await api.list('nodes', { labelSelector: text }).catch(() => undefined);
    const ours = await (async () => {
      const selector = parseSelector(text);
      return all.filter(({ metadata }) => selects(selector, metadata.labels));
    })().catch(() => undefined);
    const named = (list) => list?.map(({ metadata }) => metadata.name);
    expect(named(ours), text).toEqual(named(theirs));
    answers[theirs ? 'valid' : 'invalid']++;
  }
  expect(Math.min(answers.valid, answers.invalid)).toBeGreaterThan(100);
});

it('picks the nodes of plan, drain, status, pause, resume and undo', async () => {
  const pool = await nodes.addMany(2, { labels: { pool: 'a' } });
  const other = await nodes.add({ labels: { pool: 'b' } });
  const both = pool.map(({ name }) => name).sort();
  const targets = async (command) => {
    const { json } = await cli([command, '-l', 'pool,pool!=b', '--json']);
    return (json.results ?? json.plans ?? json.status.subjects).map(({ target }) => target).sort();
  };
  for (const command of ['plan', 'drain', 'status', 'pause', 'resume']) expect(await targets(command)).toEqual(both);
  expect(await Promise.all([...pool, other].map(world.isCordoned))).toEqual([true, true, false]);
  expect(await targets('undo')).toEqual(both);
  expect(await Promise.all(pool.map(world.isCordoned))).toEqual([false, false]);
});

it('says so when it matches nothing, and does not take that for the whole cluster', async () => {
  await nodes.addMany(2);
  for (const command of ['pause', 'drain', 'roll', 'check', 'status']) {
    const run = await cli([command, '-l', 'pool=nowhere']);
    expect(run).toExitWith(2);
    expect(run.stderr).toContain('No node matches the selector "pool=nowhere".');
  }
  expect(await world.writes()).toEqual([]);
});

it('drain --force names the budgets that it will override, before it touches the node', async () => {
  const [node] = await nodes.addMany(2);
  await Promise.all(['tight', 'roomy'].map((name) => add.deployment({ name, replicas: 2, on: node.name })));
  await add.budget({ name: 'tight', maxUnavailable: 1 });
  await add.budget({ name: 'roomy', maxUnavailable: 2 });

  const run = await cli(['drain', node.name, '--force', '--json']);
  expect([run.status, run.json.overriddenBudgets]).toEqual([0, ['default/tight']]);
  expect(run.stderr).toMatch(/--force will override PodDisruptionBudget default\/tight[\s\S]*cordoned node/);
});

it('drain ends with the undo that puts the node back, and warns of kubectl uncordon where nothing is installed', async () => {
  const [node] = await nodes.addMany(2);
  expect((await cli(['drain', node.name])).stdout).toContain('only a deployed sweep then puts the node back');
  await api.delete('configmaps', 'kube-system/drainward-state');

  const { stdout } = await cli(['drain', node.name]);
  expect(stdout).toContain(`To put it back in service: drainward undo ${node.name} --config`);
  expect(stdout).toContain('kubectl uncordon would leave the node out of its load balancers');
  await world.sandbox.kubectl(['uncordon', node.name]);
  expect((await world.read(node)).metadata.labels).toHaveProperty([EXCLUSION]);
});
