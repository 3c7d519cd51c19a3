import { describe, expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { blockedBy, blockersIn, stopAt } from '../support/cli.js';
import { EXCLUSION, names, useSandbox } from '../support/sandbox.js';
import { ASKING_ONCE, useTimings } from '../support/timings.js';

const world = await useSandbox({ byHand: true });
const { sandbox, api, add, nodes, cli, start, configure, removals, writes, podsOn, isCordoned } = world;

const NO_AWS = { env: { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' } };
const kindsIn = (run) =>
  Object.fromEntries(
    (run.json?.results[0].blockers ?? blockersIn(run)).map(({ object, kind }) => [object.split('/').at(-1), kind]),
  );

it('drains by instance id without AWS, moves a budgeted tier one pod at a time, and undo restores the node exactly', async () => {
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'web', replicas: 3, on: node.name, stopMs: 100, startMs: 200 });
  await add.budget({ name: 'web', maxUnavailable: 1 });
  const before = await world.read(node);

  const run = await cli(['drain', node.instanceId], NO_AWS);
  expect(run).toExitWith(0);
  expect(run.stdout.match(/evicted pod\/default\/web-/g)).toHaveLength(3);
  expect(run.stdout).not.toContain('\u001b');
  expect([await podsOn(node), await isCordoned(node), sandbox.aws.calls]).toEqual([[], true, []]);
  const healthy = sandbox.history.changes('poddisruptionbudgets').map(({ object }) => object.status.currentHealthy);
  expect(Math.min(...healthy.slice(healthy.indexOf(3)))).toBe(2);
  const events = await api.list('events', { fieldSelector: `involvedObject.name=${node.name},source=drainward` });
  expect(events.map(({ reason }) => reason).sort()).toEqual(['DrainwardCordoned', 'DrainwardDrained']);

  expect(await cli(['undo', node.name], NO_AWS)).toExitWith(0);
  const after = await world.read(node);
  expect([after.metadata.labels, after.metadata.annotations, after.spec.unschedulable]).toEqual([
    before.metadata.labels,
    before.metadata.annotations,
    undefined,
  ]);
});

it('says that the last pod has gone before it says that the node is drained', async () => {
  const [node] = await nodes.addMany(2);
  // The pod outlasts the wait for the cordon to settle, so its end is the last thing that the drain waits for.
  await add.pod({ name: 'slow', on: node.name, stopMs: 2100 });
  expect((await cli(['drain', node.name])).stdout).toMatch(/gone: pod\/default\/slow.*drained node\//s);
});

it('treats every class of pod as documented, and --force lifts only the objections', async () => {
  const [node] = await nodes.addMany(2);
  const on = node.name;
  await Promise.all([
    add.daemonSet({ name: 'agent' }),
    add.pod({ name: 'kruise', on, owner: { kind: 'DaemonSet' } }),
    add.pod({ name: 'mirror', on, bare: true, annotations: { 'kubernetes.io/config.mirror': 'x' } }),
    add.pod({ name: 'skipped', on, labels: { 'cluster.x-k8s.io/drain': 'Skip' } }),
    add.pod({ name: 'done', on }),
    add.pod({ name: 'scratch', on, spec: { volumes: [{ name: 'cache', emptyDir: {} }] } }),
    add.pod({ name: 'instant', on, grace: 0 }),
    add.pod({ name: 'bare', on, bare: true }),
    add.pod({
      name: 'bare-but-safe',
      on,
      bare: true,
      annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' },
    }),
    add.pod({ name: 'unsafe', on, annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' } }),
    add.pod({ name: 'precious', on, annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }),
  ]);
  await api.patchStatus('pods', 'done', { status: { phase: 'Succeeded' } });

  const held = await stopAt(start(['drain', on]), 'has no controller', async () => (await removals()).length >= 3);
  expect(kindsIn(held)).toEqual({ bare: 'bare-pod', unsafe: 'not-safe-to-evict', precious: 'do-not-disrupt' });
  expect(names(await removals()).sort()).toEqual(['bare-but-safe', 'instant', 'scratch']);

  expect(await cli(['drain', on, '--force'])).toExitWith(0);
  expect(await podsOn(node)).toEqual([expect.stringMatching(/^agent-/), 'done', 'kruise', 'mirror', 'skipped']);
});

it('namesake-on-another-node: the old pod counts as gone, and the new one is untouched', async () => {
  const [node, other] = await nodes.addMany(2);
  await add.statefulSet({ name: 'db', on: node.name });
  await add.budget({ name: 'db', minAvailable: 1 });
  useTimings(ASKING_ONCE);
  const run = start(['drain', node.name]);
  await expect.poll(async () => (await removals()).map(({ code }) => code)).toEqual([429]);
  await api.delete('pods', 'db-0');

  expect(await run.done).toExitWith(0);
  await expect.poll(() => podsOn(other)).toEqual(['db-0']);
  expect((await removals()).filter(({ code }) => code < 300)).toEqual([]);
});

it('crashloop-behind-pdb: the report names the pods, the budget and the remedy; --force then keeps their grace', async () => {
  const [node] = await nodes.addMany(2);
  const pods = await add.deployment({ name: 'web', replicas: 3, on: node.name, crashLoops: true });
  await add.budget({ name: 'web', maxUnavailable: '25%' });
  useTimings(ASKING_ONCE);
  const run = await stopAt(
    start(['drain', node.name]),
    blockedBy('budget', 3),
    async () => (await removals()).length >= 3,
  );

  for (const { metadata } of pods)
    expect(run.stdout).toContain(
      `pod/default/${metadata.name} is unready and is held by PodDisruptionBudget default/web`,
    );
  expect(run.stdout).toContain('"unhealthyPodEvictionPolicy":"AlwaysAllow"');
  expect((await removals()).map(({ code }) => code)).toEqual([429, 429, 429]);
  expect((await api.get('poddisruptionbudgets', 'web')).metadata.generation).toBe(1);
  expect((await cli(['status', '--json'])).json.status.subjects).toMatchObject([
    { target: node.name, blockers: Array(3).fill({ kind: 'budget' }) },
  ]);

  expect(await cli(['drain', node.name, '--force'])).toExitWith(0);
  expect((await removals()).slice(3)).toMatchObject(
    Array(3).fill({ verb: 'delete', body: { gracePeriodSeconds: 30 } }),
  );
});

it('wait-completed-has-completed: it is not evicted while it runs, and does not block once it has succeeded', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'job', on: node.name, bare: true, labels: { 'cluster.x-k8s.io/drain': 'wait-completed' } });
  const run = start(['drain', node.name]);
  await expect.poll(() => run.text).toContain('has asked to run to completion');
  await api.patchStatus('pods', 'job', { status: { phase: 'Succeeded' } });

  expect(await run.done).toExitWith(0);
  expect([await removals(), await podsOn(node)]).toEqual([[], ['job']]);
});

it('names overlapping budgets, and goes on as soon as one is removed', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'web', on: node.name });
  await Promise.all(['one', 'two'].map((name) => add.budget({ name, app: 'web', minAvailable: 0 })));
  useTimings(ASKING_ONCE);
  const run = start(['drain', node.name]);
  await expect.poll(async () => (await removals()).map(({ code }) => code)).toEqual([500]);
  await expect.poll(() => run.text).toContain('more than one PodDisruptionBudget (default/one, default/two)');
  await api.delete('poddisruptionbudgets', 'two');
  expect(await run.done).toExitWith(0);
});

it('does not chase a replacement that tolerates the cordon or names the node, but evicts a late arrival', async () => {
  const [node] = await nodes.addMany(2);
  await Promise.all([
    add.deployment({ name: 'tolerant', on: node.name, toleratesAll: true }),
    add.deployment({ name: 'pinned', stopMs: 1000, spec: { nodeName: node.name } }),
    add.pod({ name: 'slow', on: node.name, finalizers: ['example.com/hold'] }),
  ]);
  const run = start(['drain', node.name, '--json']);
  await expect.poll(() => run.text).toContain('evicted pod/default/slow');
  await api.create('pods', {
    metadata: { name: 'late', annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' } },
    spec: { nodeName: node.name, containers: [{ name: 'main', image: 'none' }] },
  });
  await api.patch('pods', 'slow', { metadata: { finalizers: null } });

  const { json } = await run.done;
  expect(json.results).toMatchObject([{ outcome: 'drained', notes: [{ kind: 'returned' }, { kind: 'returned' }] }]);
  const evicted = names(await removals());
  expect(evicted).toContain('late');
  expect(evicted.filter((name) => name.startsWith('tolerant'))).toHaveLength(1);
});

it('lets a wedged pod hold no later tier, but does not call the drain done', async () => {
  configure({ overdueAfter: '1s' });
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'stuck', on: node.name, wedged: true, grace: 1 });
  await add.pod({ name: 'later', on: node.name, annotations: { 'drainward/order': 'last' } });
  const run = await stopAt(start(['drain', node.name]), 'gone: pod/default/later');
  expect([kindsIn(run), await podsOn(node)]).toEqual([{ stuck: 'wedged' }, ['stuck']]);
});

it('cordons every target before it drains any', async () => {
  const all = await nodes.addMany(7);
  const targets = all.slice(1);
  await Promise.all(targets.map((node) => add.deployment({ name: `on-${node.name}`, on: node.name })));
  expect(await cli(['drain', ...names(targets)])).toExitWith(0);

  const log = await writes();
  const lastCordon = log.findLast(({ body }) => body?.spec?.unschedulable);
  expect(lastCordon.receivedAt).toBeLessThan(log.find(({ subresource }) => subresource === 'eviction').receivedAt);
  expect(await removals()).toHaveLength(6);
});

it("says on Ctrl-C how to resume or undo, and undo leaves an operator's cordon", async () => {
  const [node] = await Promise.all([nodes.add({ cordoned: true }), nodes.add()]);
  await add.pod({ name: 'bare', on: node.name, bare: true });
  const run = start(['drain', node.name]);
  await expect.poll(() => run.text).toContain('has no controller');
  run.child.kill('SIGINT');

  const { status, stderr } = await run.done;
  expect(status).toBe(130);
  expect(stderr).toContain(`To resume: drainward drain ${node.name}`);
  expect(stderr).toContain(`To undo:   drainward undo ${node.name}`);
  expect(await cli(['undo', node.name])).toExitWith(0);
  expect([
    await isCordoned(node),
    (await world.read(node)).metadata.labels[EXCLUSION],
    await world.record(node),
  ]).toEqual([true, undefined, null]);
});

it('stops a running drain when somebody undoes it, or uncordons the node', async () => {
  const [first, second] = await nodes.addMany(3);
  await Promise.all([first, second].map(({ name }) => add.pod({ name: `on-${name}`, on: name, bare: true })));
  const run = start(['drain', first.name, second.name, '--json']);
  await expect.poll(() => run.text.match(/has no controller/g)?.length).toBe(2);
  await cli(['undo', first.name]);
  await sandbox.kubectl(['uncordon', second.name]);

  expect((await run.done).json).toMatchObject({ exitCode: 1, results: [{ outcome: 'undone' }, { outcome: 'undone' }] });
  expect([await world.record(first), await world.record(second), await isCordoned(second)]).toEqual([
    null,
    null,
    false,
  ]);
});

it('plans the order, the blockers, the losses and what would not fit, and writes nothing', async () => {
  const [node] = await Promise.all([
    nodes.add(),
    nodes.add({ allocatable: { memory: '1Gi' }, instance: { zone: 'us-east-1b' } }),
  ]);
  const on = node.name;
  const claim = await add.claim('data', { zone: 'us-east-1a' });
  await Promise.all([
    add.csiPlugin(),
    add.pod({ name: 'db', on, claims: [claim] }),
    add.pod({ name: 'big', on, requests: { memory: '2Gi' }, spec: { volumes: [{ name: 'cache', emptyDir: {} }] } }),
    add.pod({ name: 'dns', on, annotations: { 'drainward/order': 'critical' } }),
  ]);
  await add.budget({ name: 'dns', minAvailable: 1 });

  const { json } = await cli(['plan', `node/${on}`, '--deadline', '10m', '--json'], NO_AWS);
  const [plan] = json.plans;
  expect(json.exitCode).toBe(0);
  expect(plan).toMatchObject({
    tiers: [
      {
        name: 'applications',
        pods: [
          { pod: 'default/big', action: 'evict' },
          { pod: 'default/db', action: 'evict' },
        ],
      },
      { name: 'critical', pods: [{ pod: 'default/dns', action: 'wait' }] },
    ],
    staying: [{ why: 'daemonset' }],
    losses: [{ pod: 'default/big', what: 'the data in emptyDir cache' }],
    misfits: [
      { pod: 'default/big', why: 'requests' },
      { pod: 'default/db', why: 'volume zone' },
    ],
    blockers: [{ kind: 'budget', object: 'pod/default/dns' }],
  });
  expect(Date.parse(plan.blockers[0].givesWayAt) - Date.parse(plan.blockers[0].since)).toBe((600 - 30 - 2) * 1000);
  expect((await cli(['plan', on])).stdout).toContain('May not fit on the remaining nodes (an estimate)');
  expect(await writes()).toEqual([]);
});

it('counts all the times of a plan from one moment, however slowly the cluster answers', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'dns', on: node.name });
  await add.budget({ name: 'dns', minAvailable: 1 });
  const { options } = await world.through(({ path }) => (path.includes('/pods') ? world.linger(1100) : undefined));

  const { json } = await cli(['plan', node.name, '--deadline', '10m', '--json'], options);
  const [{ since, givesWayAt }] = json.plans[0].blockers;
  expect(Date.parse(givesWayAt) - Date.parse(since)).toBe((600 - 30 - 2) * 1000);
});

describe('refusing', () => {
  it('takes no target if one is unknown, and suggests the nearest', async () => {
    const [node] = await Promise.all([nodes.add({ name: 'alpha' }), nodes.add({ name: 'bravo' }), nodes.add()]);
    const run = await cli(['drain', node.name, 'brvo']);
    expect(run).toExitWith(2);
    expect(run.stderr).toContain('"brvo". Did you mean "bravo"?');
    expect(await writes()).toEqual([]);
  });

  it('spares a control-plane node and the last schedulable ones, even with --force', async () => {
    const taints = [{ key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' }];
    const [master, ...workers] = await Promise.all([
      nodes.add({ controlPlane: true, taints }),
      nodes.add(),
      nodes.add(),
    ]);
    expect(kindsIn(await cli(['drain', master.name, '--force', '--json']))).toEqual({ [master.name]: 'control-plane' });
    const both = await cli(['drain', ...names(workers), '--force']);
    expect(both).toExitWith(4);
    expect(both.stdout).toContain('is the last schedulable node');
    expect(await writes()).toEqual([]);
  });

  it('names the missing permission, and the server that cannot be reached', async () => {
    const [node] = await nodes.addMany(2);
    const denied = await cli(['drain', node.name], { as: 'nobody' });
    expect(denied).toExitWith(1);
    expect(denied.stderr).toContain('Missing permission to list nodes');

    await add.pod({ name: 'app', on: node.name });
    const rules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'watch', 'patch'] }];
    await api.create('clusterroles', { metadata: { name: 'no-eviction' }, rules });
    await sandbox.kubectl(['create', 'clusterrolebinding', 'nobody', '--clusterrole=no-eviction', '--user=nobody']);
    const halfWay = await cli(['drain', node.name], { as: 'nobody' });
    expect(halfWay).toExitWith(1);
    expect(halfWay.text).toContain('Missing permission to create pods/eviction');

    const proxy = await sandbox.startProxy();
    await proxy.stop();
    for (const args of [['status'], ['handle', world.file(spotWarningEvent(node.instanceId))]]) {
      const away = await cli(args, { as: { token: 'any', server: proxy.url } });
      expect(away).toExitWith(1);
      expect(away.text).toContain(`Cannot reach the cluster at ${proxy.url}`);
    }
  });
});
