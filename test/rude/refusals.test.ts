import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from 'vitest';
import { blockersIn, stopAt } from '../support/cli.js';
import { HAS_POLICIES, useSandbox } from '../support/sandbox.js';
import { useTimings } from '../support/timings.js';

const world = await useSandbox();
const { sandbox, aws, api, add, nodes, cli, configure, removals, podsOn, timeOf } = world;
const { webhooks, operators } = sandbox;

const onEviction = (judge, more = {}) => webhooks.add({ name: 'guard.example.com', on: 'evictions', judge, ...more });
const asksOf = async (pod) => (await removals()).filter(({ name }) => name === pod).map(({ receivedAt }) => receivedAt);
const gaps = (times) => times.slice(1).map((time, index) => time - times[index]);
const deletions = async () => (await removals()).filter(({ verb }) => verb === 'delete');

it('vm-refusal-named: a refusal with any status is quoted, asked again after a pause, and holds up no other pod', async () => {
  const [node] = await nodes.addMany(2);
  const codes = { vm: 429, locked: 403, vanished: 404, clashing: 409, unknown: 401, broken: 500 };
  await Promise.all([...Object.keys(codes), 'free'].map((name) => add.pod({ name, on: node.name })));
  // The webhook chooses the status and the causes, so it can look like a budget or like RBAC.
  const details = { causes: [{ reason: 'DisruptionBudget' }] };
  const message = (name) => `${name} stays: cannot create resource "pods/eviction" in API group ""`;
  await onEviction(({ name }) => (codes[name] ? { code: codes[name], message: message(name), details } : 'allow'));
  useTimings({ firstPauseAfterRefusal: 1000 });
  const askedThrice = Object.keys(codes).map((name) => async () => (await asksOf(name)).length >= 3);
  const run = await stopAt(world.start(['drain', node.name]), 'gone: pod/default/free', ...askedThrice);

  expect(await podsOn(node)).toEqual(Object.keys(codes).sort());
  for (const name of Object.keys(codes)) {
    expect(blockersIn(run)).toContainEqual(
      expect.objectContaining({
        kind: 'eviction-refused',
        object: `pod/default/${name}`,
        reason: expect.stringMatching(
          `^was refused eviction by a webhook: .*"guard.example.com" denied the request: ${name} stays`,
        ),
      }),
    );
    expect(gaps(await asksOf(name)).filter((wait) => wait < 1000)).toEqual([]);
  }
});

it.runIf(HAS_POLICIES)('tells a webhook that fails from an admission policy', async () => {
  const [node] = await nodes.addMany(2);
  await Promise.all(['unanswered', 'forbidden'].map((name) => add.pod({ name, on: node.name })));
  await onEviction(({ name }) => (name === 'unanswered' ? 'hang' : 'allow'), { timeoutSeconds: 1 });
  const resourceRules = [{ apiGroups: [''], apiVersions: ['*'], operations: ['CREATE'], resources: ['pods/eviction'] }];
  const validations = [{ expression: "request.name != 'forbidden'", message: 'not during the freeze' }];
  const metadata = { name: 'freeze' };
  await api.create('validatingadmissionpolicies', {
    metadata,
    spec: { matchConstraints: { resourceRules }, validations },
  });
  await api.create('validatingadmissionpolicybindings', {
    metadata,
    spec: { policyName: 'freeze', validationActions: ['Deny'] },
  });
  const forbidden = await api.get('pods', 'forbidden');
  await expect.poll(() => api.evict(forbidden, { dryRun: ['All'] }).catch(String)).toContain('freeze');

  const run = await stopAt(world.start(['drain', node.name]), 'not during the freeze', 'failed calling webhook');
  expect(Object.fromEntries(blockersIn(run).map(({ object, reason }) => [object, reason]))).toEqual({
    'pod/default/forbidden': expect.stringMatching(
      /^was refused eviction by an admission policy: .*not during the freeze/,
    ),
    'pod/default/unanswered': expect.stringMatching(
      /a webhook does not work: .*failed calling webhook "guard.example.com"/,
    ),
  });
});

it('slow-webhook-outwaited: each request waits for its answer, side by side even under one budget', async () => {
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'web', replicas: 20, on: node.name });
  await add.budget({ name: 'web', minAvailable: 0 });
  const asked = [];
  const askedAtAnswers = [];
  const judge = async ({ name }) => {
    asked.push(name);
    await sleep(28_000);
    askedAtAnswers.push([...asked]);
    return 'allow';
  };
  await onEviction(judge, { timeoutSeconds: 30 });
  const pods = await podsOn(node);
  expect(await cli(['drain', node.name])).toExitWith(0);
  expect([askedAtAnswers[0].sort(), await podsOn(node)]).toEqual([pods, []]);
});

it('deferred-eviction-awaited: an accepted eviction is not taken for a pod that has gone', async () => {
  configure({ overdueAfter: '2s' });
  const [node, byHand] = await nodes.addMany(3);
  const labels = { app: 'behind-balancer' };
  await Promise.all([node, byHand].map(({ name }) => add.pod({ name: `on-${name}`, on: name, grace: 2, labels })));
  useTimings({ firstPauseAfterRefusal: 1000 });
  await operators.gracefulDrain();
  const started = [world.startHandling(aws.scaleIn(node.instanceId)[0]), world.start(['drain', byHand.name])];
  for (const { name } of [node, byHand]) {
    await expect.poll(async () => (await asksOf(`on-${name}`)).length).toBeGreaterThan(1);
  }
  expect(started.map(({ status }) => status)).toEqual([undefined, undefined]);
  await Promise.all([node, byHand].map(({ name }) => api.delete('pods', `on-${name}`)));
  const runs = await Promise.all(started.map(({ done }) => done));

  for (const run of runs) expect(run).toExitWith(0);
  expect(world.calls('CompleteLifecycleAction')[0].time).toBeGreaterThanOrEqual(timeOf(`on-${node.name}`, 'stopped'));
  expect(runs[1].text).toContain('has not been told to stop');
  expect(runs[1].text).not.toContain('has no controller');
  expect(await deletions()).toEqual([]);
});

it('attacher-budget-no-deadlock: the critical tier goes ahead of refused applications, and the rest wait', async () => {
  const [node] = await nodes.addMany(2);
  const on = node.name;
  const critical = { namespace: 'kube-system', spec: { priorityClassName: 'system-cluster-critical' } };
  await Promise.all([
    add.pod({ name: 'app', on }),
    add.pod({ name: 'attacher', on, ...critical }),
    add.pod({ name: 'ordered', on, ...critical, annotations: { 'drainward/order': 'critical' } }),
    add.pod({ name: 'mounter', on, labels: { 'app.kubernetes.io/name': 'juicefs-mount' } }),
  ]);
  await add.budget({ name: 'app', minAvailable: 1 });
  useTimings({ deadlockAfter: 3000 });
  const run = world.start(['drain', on]);
  await expect.poll(() => timeOf('attacher', 'stopped')).toBeDefined();
  await expect.poll(() => run.text).toContain('gone: pod/kube-system/attacher');
  await world.linger(500);
  expect(await podsOn(node)).toEqual(['app', 'mounter', 'ordered']);
  expect(timeOf('attacher', 'sigterm') - (await asksOf('app'))[0]).toBeGreaterThanOrEqual(3000);

  await api.delete('poddisruptionbudgets', 'app');
  expect(await run.done).toExitWith(0);
  expect(await deletions()).toEqual([]);
});

it('daemon-keeps-its-mount: a mount pod stays for a DaemonSet pod that uses a claim', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'logs', on: node.name, owner: { kind: 'DaemonSet' }, claims: [await add.claim()] });
  await add.pod({ name: 'mounter', on: node.name, bare: true, labels: { 'app.kubernetes.io/name': 'juicefs-mount' } });
  expect(await cli(['drain', node.name])).toExitWith(0);
  expect(await podsOn(node)).toEqual(['logs', 'mounter']);
});

it("catalog-pod-drained: OLM's pod leaves although its owner is no controller", async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'catalog', on: node.name, owner: { kind: 'CatalogSource', controller: false } });
  expect(await cli(['drain', node.name])).toExitWith(0);
  expect(await podsOn(node)).toEqual([]);
});
