import pLimit from 'p-limit';
import { describe, expect, it } from 'vitest';
import { addStacks } from '../../infra/stacks.js';
import { healthEvent, rebalanceEvent, spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { DeployedStack } from '../../sandbox/deployment/stack.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';
import { useApps } from '../support/synth.js';

// Each of these could leave a node without its drain, and nobody would be told.

const settings = { clusterName: 'sandbox', fenceAfter: '10m', waitForLoadBalancers: true };
const app = useApps()();
addStacks(app, [settings]);
const assembly = app.synth();
const world = await useSandbox({ installed: settings });
const { sandbox, aws, api, add, nodes, cli, handle, calls, configure, isCordoned, podsOn } = world;

function deploy(change = (_) => {}) {
  const template = structuredClone(assembly.stacks[0].template);
  change(template.Resources);
  const { server, ca } = sandbox.plane;
  aws.secrets.set('drainward/sandbox', JSON.stringify({ server, ca, ...world.identity }));
  const stack = new DeployedStack(aws, {
    template,
    assembly: assembly.directory,
    node: process.execPath,
    timeScale: 0.2,
  });
  world.onCleanup(() => stack.stop());
  configure(settings);
  return stack;
}
const outcomes = () => aws.putEvents.flatMap(({ detail }) => detail.outcome ?? []);
const completions = () => calls('CompleteLifecycleAction').filter(({ outcome }) => outcome === 'ok');

async function guardedNode() {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'db', on: node.name });
  await add.budget({ name: 'db', minAvailable: 1 });
  return node;
}

describe('doctor', () => {
  const doctor = () => cli(['doctor', '--remote', '--json']);
  const failures = ({ json }) =>
    Object.fromEntries(
      json.checks.flatMap(({ name, status, detail }) => (status === 'failed' ? [[name, detail]] : [])),
    );
  const deny = (denied) =>
    aws.intercept(({ accessKeyId, action }) =>
      denied[accessKeyId.replace('drainward-sandbox-', '')]?.includes(action) ? 'deny' : undefined,
    );

  it('warns of a file whose change has not been deployed', async () => {
    deploy();
    await nodes.addMany(2);
    const deployment = async () =>
      (await cli(['doctor', '--json', '--cluster', 'sandbox'], { as: 'kubectl' })).json.checks.at(-1);
    expect(await deployment()).toMatchObject({ name: 'deployment', status: 'ok' });
    configure({ clusterName: undefined });
    expect(await deployment()).toMatchObject({ status: 'ok' });
    configure({ maxDrainTime: '2h' });
    expect(await deployment()).toMatchObject({ status: 'warning', detail: expect.stringContaining('other keys') });
  });

  it('tries an execution and an event with each role, and harms nothing, not even an open hook', async () => {
    const stack = deploy();
    const [node] = await nodes.addMany(2);
    aws.scaleIn(node.instanceId);
    expect(await doctor()).toExitWith(0);
    await stack.settle();

    const callers = (action) => [...new Set(calls(action).map(({ accessKeyId }) => accessKeyId.split('-')[2]))].sort();
    expect([callers('PutEvents'), callers('StartExecution'), callers('CompleteLifecycleAction')]).toEqual([
      ['intake', 'step', 'sweep'],
      ['intake', 'step'],
      ['intake', 'step'],
    ]);
    expect(aws.executions.filter(({ status }) => status !== 'SUCCEEDED')).toEqual([]);
    expect([stack.denied, stack.logged, stack.deadLetters, await world.writes()]).toEqual([[], [], [], []]);
    expect(aws.instance(node.instanceId).openActions).toHaveLength(1);
    expect([...aws.instances.values()].map(({ state }) => state)).toEqual(['running', 'running']);
  });

  it('names each right that a role lacks', async () => {
    deploy();
    await nodes.addMany(2);
    const denied = {
      intake: ['PutEvents', 'RecordLifecycleActionHeartbeat'],
      step: ['PutEvents', 'StartExecution', 'CompleteLifecycleAction', 'StopInstances', 'DescribeTargetGroups'],
      sweep: ['PutEvents', 'ListExecutions', 'GetSecretValue', 'DescribeInstances'],
    };
    deny(denied);
    const run = await doctor();
    expect(run).toExitWith(1);
    for (const [role, actions] of Object.entries(denied))
      for (const action of actions) expect(failures(run)[`${role} function`]).toContain(`:${action}`);
  });

  it('fails when Step Functions cannot be reached', async () => {
    deploy();
    await nodes.addMany(2);
    aws.intercept(({ service }) => (service === 'states' ? 'lose-reply' : undefined));
    expect(failures(await doctor())).toEqual({ 'trial run': expect.stringContaining('states:StartExecution') });
  });

  it("fails when the sweep's events do not reach intake", async () => {
    deploy((resources) => delete resources[Object.keys(resources).find((id) => id.startsWith('DrainwardRuleshints'))]);
    await nodes.addMany(2);
    expect(failures(await doctor())).toEqual({ 'trial run': expect.stringContaining('did not reach intake') });
  });

  it.each([
    [{}, 'warning'],
    [{ fenceAfter: '10m' }, 'failed'],
  ])('with %j, says that stop and terminate need the tag to be owned', async (config, status) => {
    configure(config);
    const [shared] = await Promise.all([
      nodes.add({ instance: { tags: { 'kubernetes.io/cluster/sandbox': 'shared' } } }),
      nodes.add(),
    ]);
    expect((await cli(['doctor', '--json'])).json.checks.find(({ name }) => name === 'instance tags')).toMatchObject({
      status,
      detail: expect.stringMatching(`on ${shared.instanceId}, .*stop.*terminate.*owned`),
    });
  });
});

it('a sweep reports a group that has lost the hook, unless its nodes are out of scope', async () => {
  aws.addGroup({ name: 'replaced', tags: CLUSTER_TAGS, hooks: [{ name: 'other' }] });
  await Promise.all([nodes.add({ labels: { pool: 'a' } }), nodes.add({ instance: { group: 'replaced' } })]);
  expect((await cli(['sweep', '--json'])).json).toMatchObject({
    exitCode: 1,
    problems: [expect.stringMatching(/replaced has no hook drainward.*autoScalingGroups/)],
  });
  configure({ nodeSelector: 'pool=a' });
  expect(await cli(['sweep'])).toExitWith(0);
});

it('ends the work as gone when the group is deleted in the middle of a drain', async () => {
  const stack = deploy();
  aws.groups.get('workers').hooks[0].heartbeatTimeout = 30;
  const node = await guardedNode();
  // The instance outlives its group, and the pods leave, so the hook is all that is left to do.
  aws.instance(node.instanceId).terminateMs = 600_000;
  stack.send(aws.scaleIn(node.instanceId)[0]);
  await expect.poll(async () => (await world.removals()).length).toBeGreaterThan(0);
  aws.deleteGroup('workers');
  await api.delete('poddisruptionbudgets', 'db');

  await expect.poll(() => outcomes().filter((outcome) => !['started', 'blocked'].includes(outcome))).toEqual(['gone']);
  await stack.settle();
  expect(stack.denied).not.toEqual([]);
});

it('drains for a hook while EC2 never answers', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  aws.failNext('DescribeInstances', 'hang', 1000);
  expect(await handle(aws.scaleIn(node.instanceId)[0])).toExitWith(0);
  expect([await podsOn(node), completions().length]).toEqual([[], 1]);
  // Only when the SDK has given a call up is EC2 asked by id. The cordon has not waited for that.
  const [cordon] = await world.writes();
  expect(calls('DescribeInstances').filter(({ input, time }) => input.InstanceId && time < cordon.receivedAt)).toEqual(
    [],
  );
});

it('a sweep finds a lost hook while EC2 fails', async () => {
  const [node] = await nodes.addMany(2);
  aws.scaleIn(node.instanceId);
  aws.failNext('DescribeInstances', 'deny', 1000);
  expect((await cli(['sweep', '--json'])).json).toMatchObject({ exitCode: 1, results: [{ outcome: 'released' }] });
});

it('a sweep drains for a root volume that is to be replaced, and puts the node back with its instance', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  // The launch time stays, so the second replacement looks just like the first.
  for (const round of [1, 2]) {
    aws.scaleIn(node.instanceId, { destination: 'AutoScalingGroup' });
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await podsOn(node), completions().length]).toEqual([[], round]);
    expect(await cli(['sweep'])).toExitWith(0);
    expect(await isCordoned(node)).toBe(true);
    aws.instance(node.instanceId).lifecycleState = 'InService';
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await isCordoned(node), await world.record(node)]).toEqual([false, null]);
  }
});

it("among 25 Nodes, takes every event for one with a name of its own and another cluster's tag", async () => {
  configure({ clusterName: 'sandbox', rebalance: 'drain', maxVoluntaryDrains: '100%' });
  const addNode = (host, name, tags) => nodes.add({ name, instance: { privateDnsName: `ip-10-0-0-${host}`, tags } });
  const hosts = Array.from({ length: 21 }, (_, index) => index);
  await pLimit(8).map(hosts, (host) => addNode(host, `ip-10-0-0-${host}`, CLUSTER_TAGS));
  const events = [
    (id) => spotWarningEvent(id),
    (id) => aws.scaleIn(id)[0],
    (id) => rebalanceEvent(id),
    (id) => healthEvent([id], { startTime: new Date(Date.now() + 3_600_000) }),
    (id) => {
      aws.setState(id, 'stopped');
      return stateChangeEvent(id, 'stopped');
    },
  ];
  const results = [];
  for (const [index, eventFor] of events.entries()) {
    const node = await addNode(100 + index, `own-${index}`, { 'kubernetes.io/cluster/other': 'owned' });
    results.push((await handle(eventFor(node.instanceId), '--json')).json.results[0].outcome);
  }
  expect(results).toEqual(['drained', 'released', 'drained', 'drained', 'freed']);
});

it.each([
  ['hook', (id) => aws.scaleIn(id)[0]],
  ['hook that comes late', (id) => ({ ...aws.scaleIn(id)[0], time: secondsAgo(90).toISOString() })],
  ['Spot warning', (id) => spotWarningEvent(id)],
])('a %s waits for a Node that was deleted just before, and then for its drain', async (_, eventFor) => {
  const node = await guardedNode();
  await api.delete('nodes', node.name);
  const run = world.startHandling(eventFor(node.instanceId));
  await expect.poll(() => run.status ?? run.text, { timeout: 15_000 }).toContain('If its kubelet registers again');
  await nodes.add({ name: node.name, instance: node.instanceId });
  await expect.poll(() => run.text).toContain('held by PodDisruptionBudget');
  expect(completions()).toEqual([]);

  await api.delete('poddisruptionbudgets', 'db');
  expect(await run.done).toExitWith(0);
  expect([await podsOn(node), aws.instance(node.instanceId).openActions]).toEqual([[], []]);
});
