import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { healthEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { DIST, startCli, stopAt } from '../support/cli.js';
import { asKubelet, forgeRecord } from '../support/kubelet.js';
import { accountWith, EXCLUSION, HAS_POLICIES, SEAL, secondsAgo, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({
  byHand: true,
});
const { sandbox, aws, api, add, nodes, cli, start, handle, startHandling, configure, removals, podsOn, calls } = world;

const sealOn = async (node) => (await world.read(node)).metadata.labels[SEAL];
const accepted = async () => (await removals()).filter(({ code }) => code < 300);
const says = (run, ...texts) => Promise.all(texts.map((text) => expect.poll(() => run.text).toMatch(text)));
const kill = (run) => run.child.kill('SIGKILL') && run.done;

function startSafeDrain(args, as = world.person) {
  const run = startCli(args, { env: sandbox.env(as), bin: join(DIST, 'cli/kubectl-safe_drain.js') });
  world.onCleanup(() => kill(run));
  return run;
}

async function addGuarded(node, name) {
  await add.pod({ name, on: node.name });
  await add.budget({ name, minAvailable: 1 });
}

/** A node with one pod for each power that a cause can have, and one that any drain may take. */
async function nodeWithHeldPods() {
  const [node] = await nodes.addMany(2);
  await Promise.all([
    addGuarded(node, 'guarded'),
    add.pod({ name: 'bare', on: node.name, bare: true }),
    add.pod({ name: 'opted-out', on: node.name, annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }),
    add.pod({ name: 'plain', on: node.name }),
  ]);
  return node;
}

const forged = (kind, more = {}) => ({ kind, occurrence: '1', state: 'open', since: secondsAgo(110), ...more });

describe("a record that the node's kubelet has written", () => {
  it.each([
    ['--force', () => forged('manual', { force: true })],
    ['a deadline', () => forged('manual', { deadline: secondsAgo(1) })],
    ['a Spot warning', () => forged('spot', { deadline: secondsAgo(1) })],
    ['maintenance', () => forged('maintenance', { deadline: secondsAgo(1) })],
    [
      "kubectl's flags",
      () => forged('manual', { force: true, kubectl: { deletes: true, allowsBarePods: true, graceSeconds: 1 } }),
    ],
  ])('gets a drain and nothing more with %s', async (_, cause) => {
    const node = await nodeWithHeldPods();
    await forgeRecord(sandbox, node, [cause()]);
    // The second sweep reads the record as the first has stored it.
    for (const _sweep of [1, 2]) {
      const run = start(['sweep']);
      await says(run, /waiting: pod\/default\/guarded/, /waiting: pod\/default\/opted-out/, /not sealed/);
      await expect.poll(() => podsOn(node)).toEqual(['bare', 'guarded', 'opted-out']);
      await kill(run);
    }
    expect(await accepted()).toMatchObject([
      {
        name: 'plain',
        subresource: 'eviction',
        body: { deleteOptions: expect.not.objectContaining({ gracePeriodSeconds: 1 }) },
      },
    ]);
  });

  it('gets no earlier deadline for a hook that is really open', async () => {
    const node = await nodeWithHeldPods();
    aws.scaleIn(node.instanceId);
    const since = secondsAgo(86_400);
    await forgeRecord(sandbox, node, [forged('hook', { group: 'workers', since, deadline: secondsAgo(1) })]);
    const run = start(['sweep']);
    await says(run, /waiting: pod\/default\/guarded/);
    await expect.poll(() => podsOn(node)).toEqual(['guarded']);
    expect(Date.parse((await world.record(node)).causes[0].deadline)).toBeGreaterThan(Date.now() + 1_800_000);
    expect(calls('CompleteLifecycleAction')).toEqual([]);
  });

  it.each([
    ['that is said to be requested', {}, { isRequested: true }],
    ['before fenceAfter', { fenceAfter: '1h' }, {}],
  ])('gets no fence %s', async (_, config, more) => {
    configure(config);
    const [node] = await Promise.all([nodes.add({ instance: { group: undefined } }), nodes.addMany(2)]);
    await add.pod({ name: 'db', on: node.name, claims: [await add.claim()] });
    await sandbox.kubelets.setHealth(node.name, 'silent');
    const { lastTransitionTime: occurrence } = (await world.read(node)).status.conditions[0];
    await forgeRecord(sandbox, node, [forged('fence', { occurrence, since: new Date(), ...more })]);
    const run = start(['sweep']);
    await (more.isRequested ? says(run, /waiting: .*not sealed/) : run.done);
    expect([calls('StopInstances'), await podsOn(node)]).toEqual([[], ['db']]);
  });

  it.each(['dead-instance', 'stuck-machine', 'machine-deletion', 'autoscaler', 'hook'])(
    'gets nothing with %s, which the cluster and AWS do not confirm',
    async (kind) => {
      const node = await nodeWithHeldPods();
      await forgeRecord(sandbox, node, [forged(kind, { force: true, deadline: secondsAgo(1), group: 'workers' })]);
      await cli(['sweep']);
      expect([await removals(), await world.isCordoned(node), await world.record(node)]).toEqual([[], false, null]);
    },
  );

  it('gets no drain of a control-plane node', async () => {
    const [node] = await Promise.all([nodes.add({ controlPlane: true }), nodes.add()]);
    await add.pod({ name: 'app', on: node.name });
    await forgeRecord(sandbox, node, [forged('spot', { deadline: secondsAgo(1) })]);
    await says(start(['sweep']), /is part of the control plane/);
    expect([await removals(), await world.isCordoned(node)]).toEqual([[], false]);
  });
});

describe('the seal', () => {
  it('cannot be written or changed by the kubelet, and does not cover what the kubelet adds', async () => {
    const [node] = await nodes.addMany(2);
    await addGuarded(node, 'guarded');
    const setSeal = (change) => asKubelet(sandbox, node, ['label', 'node', node.name, '--overwrite', change]);
    expect((await setSeal(`${SEAL}=0`)).stderr).toContain('is not allowed to modify labels');

    const first = start(['drain', node.name, '--deadline', '1h']);
    await stopAt(first, /waiting: pod\/default\/guarded/);
    expect(await sealOn(node)).toMatch(/^[0-9a-f]{60}$/);
    expect((await setSeal(`${SEAL}-`)).stderr).toContain('is not allowed to modify labels');

    const { causes, cordon } = await world.record(node);
    await forgeRecord(sandbox, node, [{ ...causes[0], force: true }], { cordon });
    const sweep = start(['sweep']);
    await stopAt(sweep, /waiting: pod\/default\/guarded/, /not sealed/);
    expect(await accepted()).toEqual([]);
    expect(await cli(['undo', node.name])).toExitWith(0);
    expect(await sealOn(node)).toBeUndefined();
  });

  it.each(['sweep', 'undo'])(
    'is removed by %s once its record has gone, so that the kubelet cannot bring that back',
    async (command) => {
      const [node] = await nodes.addMany(2);
      await addGuarded(node, 'guarded');
      await stopAt(start(['drain', node.name, '--deadline', '1h']), /waiting: pod\/default\/guarded/);
      await asKubelet(sandbox, node, ['annotate', 'node', node.name, 'drainward/record-']);
      await asKubelet(sandbox, node, ['label', 'node', node.name, `${EXCLUSION}-`]);
      expect([await world.record(node), await sealOn(node)]).toEqual([null, expect.any(String)]);
      expect(await cli(command === 'undo' ? [command, node.name] : [command])).toExitWith(0);
      expect(await sealOn(node)).toBeUndefined();
    },
  );

  it("lets a sweep carry on a person's --force", async () => {
    const [node] = await nodes.addMany(2);
    await addGuarded(node, 'guarded');
    const { options } = await world.through(({ method }) => (method === 'DELETE' ? '500' : undefined));
    const first = start(['drain', node.name, '--force'], options);
    await expect.poll(() => sealOn(node)).toBeDefined();
    await kill(first);
    expect(await cli(['sweep'])).toExitWith(0);
    expect(await podsOn(node)).toEqual([]);
  });

  it.runIf(HAS_POLICIES)(
    'is left out where an older install refuses it: the drain keeps its powers, and doctor fails',
    async () => {
      await api.update('validatingadmissionpolicies', 'drainward', ({ spec }) => {
        for (const rule of spec.validations) rule.expression = rule.expression.replaceAll(SEAL, 'drainward/none');
      });
      const node = await nodeWithHeldPods();
      const label = ['label', 'node', node.name, `${SEAL}=0`, '--dry-run=server'];
      await expect.poll(async () => (await sandbox.kubectl(label, { as: world.identity })).status).toBe(1);
      for (const as of [world.identity, 'kubectl']) {
        const { checks } = (await cli(['doctor', '--json'], { as })).json;
        expect(checks.filter(({ status }) => status === 'failed')).toMatchObject([
          { detail: expect.stringContaining('seal') },
        ]);
      }

      expect(await handle(spotWarningEvent(node.instanceId, { time: secondsAgo(110) }))).toExitWith(0);
      expect([await podsOn(node), await sealOn(node)]).toEqual([[], undefined]);
    },
  );
});

describe('two requests on one node', () => {
  const maintenance = (node) => healthEvent([node.instanceId], { startTime: secondsAgo(-7000) });

  it("keep kubectl's powers to the pods of its selector, with only kubectl's rights", async () => {
    const node = await nodeWithHeldPods();
    await addGuarded(node, 'stuck');
    await says(startHandling(maintenance(node)), /waiting: pod\/default\/guarded/, /gone: pod\/default\/plain/);
    const rule = (resource, verbs) => ({ apiGroups: [''], resources: [resource], verbs });
    await api.create('clusterroles', {
      metadata: { name: 'least' },
      rules: [
        rule('nodes', ['get', 'patch']),
        rule('pods', ['get', 'list', 'delete']),
        rule('pods/eviction', ['create']),
      ],
    });
    const as = await accountWith(sandbox, 'least', 'least');
    expect(await startSafeDrain([node.name, '--pod-selector=app=stuck', '--disable-eviction'], as).done).toExitWith(0);
    expect(await podsOn(node)).toEqual(['bare', 'guarded', 'opted-out']);
    expect((await world.record(node)).causes).toMatchObject([{ state: 'open' }, { kind: 'manual', state: 'drained' }]);
  });

  it("do not let maintenance that waits for its turn drain under kubectl's cordon", async () => {
    configure({ maxVoluntaryDrains: 0 });
    const [node] = await nodes.addMany(2);
    await Promise.all([addGuarded(node, 'stuck'), add.pod({ name: 'plain', on: node.name })]);
    await says(startHandling(maintenance(node)), /waiting: /);
    const plugin = startSafeDrain([node.name, '--pod-selector=app=stuck', '--disable-eviction']);
    expect(await plugin.done).toExitWith(0);
    // Each runner carries out the node's whole record, so both may send the sealed request's deletion, but only once.
    const sent = await removals();
    expect([...new Set(sent.map(({ verb, name }) => `${verb} ${name}`))]).toEqual(['delete stuck']);
    expect(new Set(sent.map(({ user }) => user)).size).toBe(sent.length);
    expect(await podsOn(node)).toEqual(['plain']);
  });

  it("neither narrow a drain to kubectl's selector, nor end it when kubectl is stopped", async () => {
    const [node] = await nodes.addMany(2);
    await Promise.all([addGuarded(node, 'first'), addGuarded(node, 'second')]);
    const drain = start(['drain', node.name]);
    await says(drain, /waiting: pod\/default\/first/);
    const plugin = startSafeDrain([node.name, '--pod-selector=app=second']);
    await says(plugin, /default\/second/);
    plugin.child.kill('SIGINT');
    await plugin.done;
    await Promise.all(['first', 'second'].map((name) => api.delete('poddisruptionbudgets', name)));
    expect(await drain.done).toExitWith(0);
    expect(await podsOn(node)).toEqual([]);
    expect(await cli(['undo', node.name])).toExitWith(0);
    expect(await world.isCordoned(node)).toBe(false);
  });

  it("give kubectl's up at once for its own hopeless pod, whatever the other waits for", async () => {
    const [node] = await nodes.addMany(2);
    await Promise.all([
      addGuarded(node, 'twice'),
      add.pod({ name: 'slow', on: node.name, stopMs: 600_000, grace: 600 }),
    ]);
    await api.create('poddisruptionbudgets', {
      metadata: { name: 'again' },
      spec: { selector: { matchLabels: { app: 'twice' } }, minAvailable: 1 },
    });
    await says(start(['drain', node.name]), /overlapping-budgets/);
    const run = await startSafeDrain([node.name, '--pod-selector=app=twice']).done;
    expect([run.status, run.stderr]).toEqual([1, expect.stringMatching(/error when evicting pods\/"twice"/)]);
  });

  it('each end by their own pods', async () => {
    const [node] = await nodes.addMany(2);
    await Promise.all(['first', 'second', 'neither'].map((name) => addGuarded(node, name)));
    const first = startSafeDrain([node.name, '--pod-selector=app=first']);
    await says(first, /default\/first/);
    expect(await startSafeDrain([node.name, '--pod-selector=app=second', '--disable-eviction']).done).toExitWith(0);
    expect([await podsOn(node), first.status]).toEqual([['first', 'neither'], undefined]);
    await api.delete('poddisruptionbudgets', 'first');
    expect(await first.done).toExitWith(0);
    expect(await podsOn(node)).toEqual(['neither']);
  });
});

it.each(['drain', 'safe-drain'])('leaves the cordon that somebody has set after that of %s', async (command) => {
  const [node] = await nodes.addMany(2);
  expect(await (command === 'drain' ? start(['drain', node.name]) : startSafeDrain([node.name])).done).toExitWith(0);
  await sandbox.kubectl(['uncordon', node.name]);
  await sandbox.kubectl(['cordon', node.name]);
  expect(await cli(['undo', node.name])).toExitWith(0);
  expect([await world.isCordoned(node), await world.record(node)]).toEqual([true, null]);
});

it.each([
  ['cluster', () => []],
  ['node', (node) => [node.name]],
])('evicts nothing for maintenance that was cancelled while the %s was paused', async (_, targetOf) => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  const notice = (more) => healthEvent([node.instanceId], { startTime: secondsAgo(-10_000), ...more });
  expect((await handle(notice({ time: secondsAgo(60) }), '--json')).json.results).toMatchObject([
    { outcome: 'scheduled' },
  ]);
  expect(await cli(['pause', ...targetOf(node)])).toExitWith(0);
  configure({ maintenanceLead: '1d' });
  expect(await cli(['resume', ...targetOf(node)])).toExitWith(0);
  // The execution that holds the cancellation takes its next step only after the sweep has begun.
  const sweep = start(['sweep']);
  await says(sweep, /waiting: |evicted/);
  await handle(notice({ statusCode: 'closed' }));
  expect(await sweep.done).toExitWith(0);
  expect([await removals(), await world.isCordoned(node)]).toEqual([[], false]);
});
