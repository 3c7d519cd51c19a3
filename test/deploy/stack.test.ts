import { afterEach, beforeEach, expect, it } from 'vitest';
import { addStacks } from '../../infra/stacks.js';
import { envelope, spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { DeployedStack } from '../../sandbox/deployment/stack.js';
import { findNode24 } from '../../sandbox/programs/index.js';
import { STEPS_PER_EXECUTION } from '../../shared/deployed/pure/pacing.js';
import { blockedBy, blockersIn, stopAt } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';
import { LACKS_CONDA, useApps } from '../support/synth.js';
import { timingsEnv } from '../support/timings.js';

const settings = {
  clusterName: 'sandbox',
  maxDrainTime: '15s',
  stuckAfter: '0s',
  overdueAfter: '1s',
  takeOverAfter: '1s',
};
// The CDK's own validation takes six seconds to load, and the tests of the template run it.
process.env.CDK_VALIDATION = 'false';
const app = useApps()();
addStacks(app, [{ ...settings, topicArn: 'arn:aws:sns:us-east-1:123456789012:on-call' }]);
const assembly = app.synth();
const [node24, world] = await Promise.all([
  LACKS_CONDA ? process.execPath : findNode24(),
  useSandbox({ openshift: true }),
]);
const { sandbox, aws, api, add, nodes, openshift, calls } = world;

let stack: DeployedStack;
const host = (name) => stack.functions.get(`drainward-sandbox-${name}`);
const outcomes = () => aws.putEvents.filter(({ source }) => source === 'drainward.outcome');
const stages = () => outcomes().map((event) => event['detail-type'].replace('Remediation ', ''));
const storeSecret = (changes = {}) =>
  aws.secrets.set(
    'drainward/sandbox',
    JSON.stringify({ server: sandbox.plane.server, ca: sandbox.plane.ca, ...world.identity, ...changes }),
  );

beforeEach(() => {
  world.configure(settings);
  storeSecret();
  stack = new DeployedStack(aws, {
    template: assembly.stacks[0].template,
    assembly: assembly.directory,
    node: node24,
    timeScale: 0.2,
    env: timingsEnv(),
  });
  world.onCleanup(() => stack.stop());
});

afterEach(() => {
  expect(stack.denied).toEqual([]);
  expect([...stack.functions.values()].flatMap(({ log }) => log).join()).not.toContain(world.identity.token);
});

it('takes an event, sent twice, to one execution and a completed hook', async () => {
  const [node] = await nodes.addMany(2);
  const [claim] = await Promise.all([add.claim(), add.csiPlugin()]);
  await add.pod({ name: 'db', on: node.name, claims: [claim], stopMs: 500, grace: 1 });
  const [event] = aws.scaleIn(node.instanceId);
  expect([stack.send(event), stack.send(event)]).toEqual([1, 1]);
  await stack.settle();

  expect(aws.executions).toMatchObject([
    { status: 'SUCCEEDED', name: expect.stringMatching(`^${node.instanceId}-hook-`) },
  ]);
  expect(calls('CompleteLifecycleAction')).toMatchObject([{ outcome: 'ok', accessKeyId: 'drainward-sandbox-step' }]);
  expect(outcomes().at(-1).detail).toMatchObject({
    version: 1,
    cluster: 'sandbox',
    target: node.name,
    cause: 'hook',
    outcome: 'released',
  });
  expect(stack.messages).toEqual([
    expect.stringContaining(
      `drainward on sandbox: ${node.name} is released to Auto Scaling (cause: hook). Cost: widget/default/db had no Ready pod`,
    ),
  ]);
  const log = host('step').log.map((line) => JSON.parse(line));
  expect(log).toContainEqual(
    expect.objectContaining({ level: 'INFO', kind: 'evicted', object: 'pod/default/db', cluster: 'sandbox' }),
  );
  expect(log.find(({ _aws }) => _aws)).toMatchObject({ Completed: 1, service: 'sandbox' });
  expect(calls('GetSecretValue')).toHaveLength(2);
});

it('takes stuck Machines from the schedule to gone, through batches that partly fail', async () => {
  const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
  await add.pod({ name: 'wedged', on: node.name, wedged: true, grace: 1 });
  const bare = Array.from({ length: 11 }, () => openshift.addMachine({ phase: 'Provisioning' }));
  const machines = await Promise.all([openshift.addMachine({ node }), ...bare]);
  await Promise.all(machines.map((name) => openshift.deleteMachine(name)));
  aws.failNext('PutEvents', 'partial', 2);
  await stack.tick();
  await stack.settle();

  expect([await api.list('machines'), await world.read(node), aws.instance(node.instanceId).state]).toEqual([
    [],
    undefined,
    'terminated',
  ]);
  expect(aws.putEvents.filter((event) => event['detail-type'] === 'Stuck Machine')).toHaveLength(12);
  expect(
    (await api.list('events', { fieldSelector: `involvedObject.name=${machines[0]}` })).map(({ reason }) => reason),
  ).toContain('DrainwardTerminated');
  const before = [aws.putEvents.length, (await world.writes()).length];
  await stack.tick();
  expect([aws.putEvents.length, (await world.writes()).length]).toEqual(before);
  expect(stack.deadLetters).toEqual([]);
});

it('finishes a Machine when it is invoked to, and drains for the autoscaler when the sweep says so', async () => {
  const [doomed, unneeded] = await Promise.all([nodes.add(), nodes.add(), nodes.add(), openshift.describe()]);
  const [machine] = await Promise.all([
    openshift.addMachine({ node: doomed }),
    add.pod({ name: 'app', on: unneeded.name }),
  ]);
  await openshift.deleteMachine(machine);
  expect(await host('intake').invoke({ action: 'finish', target: machine })).toMatchObject({
    exitCode: 0,
    results: [{ outcome: 'started' }],
  });
  await stack.settle();
  expect([openshift.machine(machine), aws.instance(doomed.instanceId).state]).toEqual([undefined, 'terminated']);

  await openshift.autoscaler.markForDeletion(unneeded.name);
  await stack.tick();
  await stack.settle();
  expect(aws.putEvents.map((event) => event['detail-type'])).toContain('Autoscaler Scale-down');
  expect(await world.podsOn(unneeded)).toEqual([]);
});

it('serves --remote with no kubeconfig, says once that it is blocked, and starts a new attempt for a closed execution', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'bare', on: node.name, bare: true });
  const startRemote = (...args) =>
    world.start([...args, '--remote', '--json'], { env: { KUBECONFIG: '/nonexistent' } });
  const remote = (...args) => startRemote(...args).done;

  expect((await remote('plan', node.name)).json.plans[0].blockers).toMatchObject([{ kind: 'bare-pod' }]);
  expect(await remote('drain', 'nowhere')).toExitWith(2);
  expect(await remote('finish', node.name)).toExitWith(2);
  expect((await remote('pause')).json.results).toMatchObject([{ outcome: 'paused' }]);
  expect(await remote('drain', node.name)).toExitWith(4);
  expect(await remote('resume')).toExitWith(0);
  const held = await stopAt(startRemote('drain', node.name), blockedBy('bare-pod'));
  expect(blockersIn(held)).toMatchObject([{ object: 'pod/default/bare' }]);
  await expect.poll(stages).toEqual(['Started', 'Blocked']);
  expect(stack.messages[0]).toContain('pod/default/bare has no controller');

  await stack.tick();
  expect(aws.executions).toHaveLength(1);
  aws.executions[0].status = 'FAILED';
  await stack.tick();
  await expect
    .poll(() => aws.executions.map(({ name }) => name))
    .toEqual([aws.executions[0].name, `${aws.executions[0].name}-2`]);

  expect((await remote('drain', node.name, '--timeout', '0s')).json).toMatchObject({
    exitCode: 3,
    results: [{ outcome: 'blocked' }],
  });
  expect((await remote('drain', node.name, '--force')).json.results).toMatchObject([{ outcome: 'drained' }]);
  expect((await remote('status')).json.status.subjects).toMatchObject([
    { causes: [{ kind: 'manual', state: 'drained' }] },
  ]);
  expect((await remote('undo', node.name)).json.results).toMatchObject([{ outcome: 'restored' }]);
  expect((await remote('doctor')).json.checks.filter(({ status }) => status === 'failed')).toEqual([]);
});

it('completes the hook at its deadline when the cluster cannot be reached at all', async () => {
  const [node] = await nodes.addMany(2);
  const proxy = await sandbox.startProxy();
  await proxy.stop();
  storeSecret({ server: proxy.url });
  const [event] = aws.scaleIn(node.instanceId);
  stack.send(event);
  await stack.settle();

  expect(calls('CompleteLifecycleAction')).toMatchObject([{ outcome: 'ok' }]);
  expect(calls('CompleteLifecycleAction')[0].time).toBeGreaterThanOrEqual(Date.parse(event.time) + 15_000);
  expect(outcomes().at(-1)).toMatchObject({
    'detail-type': 'Remediation Failed',
    detail: { message: expect.stringContaining(proxy.url) },
  });
});

it('carries a Spot warning through an untrusted certificate and a stale token, to a drain once the secret is right', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  storeSecret({ token: 'revoked' });
  stack.send(spotWarningEvent(node.instanceId));
  await expect.poll(stages).toEqual(['Started', 'Failed']);
  expect(outcomes()[1].detail.message).toContain('401');

  storeSecret({ ca: undefined });
  await expect.poll(() => host('step').log.join()).toMatch(/self-signed certificate/);
  await host('step').stop();
  storeSecret();
  await stack.settle();
  expect([await world.podsOn(node), stages().at(-1)]).toEqual([[], 'Completed']);
});

it('hands a long drain to a new execution before the history limit', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'bare', on: node.name, bare: true });
  await stopAt(world.start(['drain', node.name]), blockedBy('bare-pod'));
  const job = {
    version: 1,
    cause: 'manual',
    occurrence: 'x',
    since: new Date(),
    node: { name: node.name, uid: node.uid },
    idleSteps: 900,
    attempt: 4,
  };
  expect(await host('step').invoke({ job: { ...job, steps: 7 } })).toMatchObject({ done: false, waitSeconds: 60 });
  expect(await host('step').invoke({ job: { ...job, steps: STEPS_PER_EXECUTION } })).toMatchObject({ done: true });
  expect(aws.executions).toMatchObject([
    { name: expect.stringMatching(/-5$/), input: expect.stringContaining('"steps":0') },
  ]);
});

it('does nothing for forged or foreign events, dead-letters a malformed one, and answers a ping', async () => {
  const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
  const machine = await openshift.addMachine({ node });
  const pointers = {
    version: 1,
    cluster: 'sandbox',
    occurrence: 'x',
    instanceId: node.instanceId,
    node: { name: node.name, uid: node.uid },
  };
  const forged = {
    ...pointers,
    machine: { name: machine, uid: openshift.machine(machine).metadata.uid },
    force: true,
    incoming: { kind: 'spot' },
  };
  for (const cause of ['stuck-machine', 'autoscaler', 'spot', 'hook', 'dead-instance', 'manual']) {
    stack.send(envelope('drainward.sweep', 'Stuck Machine', { ...forged, cause }));
  }
  stack.send(stateChangeEvent(aws.addInstance({ state: 'stopped' }).id, 'stopped'));
  stack.send(spotWarningEvent('not-an-instance'));
  stack.send(stateChangeEvent(aws.addInstance({ tags: { 'kubernetes.io/cluster/other': 'owned' } }).id, 'running'));
  await stack.settle();

  expect([await world.writes(), aws.executions, aws.putEvents]).toEqual([[], [], []]);
  expect(stack.deadLetters).toMatchObject([
    { error: expect.stringContaining('detail.instance-id must be an instance id') },
  ]);
  expect(await host('step').invoke({ keepActive: true })).toEqual({ active: true });
  await expect(host('step').invoke({ job: { version: 2 } })).rejects.toThrow('job.version must be 1');
});

it("is held by its policy from another cluster's group", async () => {
  const [node] = await nodes.addMany(2);
  aws.groups.get('workers').tags = { 'kubernetes.io/cluster/other': 'owned' };
  stack.send(aws.scaleIn(node.instanceId)[0]);
  await expect.poll(stages).toContain('Failed');
  await stack.stop();
  expect(outcomes().at(-1).detail.message).toContain('Missing AWS permission autoscaling:CompleteLifecycleAction');
  expect(stack.denied.splice(0).map(({ action }) => action)).toContain('CompleteLifecycleAction');
});
