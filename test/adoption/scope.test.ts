import { expect, it } from 'vitest';
import { healthEvent, spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, installed: { machineHook: true } });
const { add, nodes, aws, api, cli, handle, configure, openshift, calls, podsOn, writes } = world;

const resultOf = async (event) => (await handle(event, '--json')).json.results[0];
const nextWeek = new Date(Date.now() + 7 * 86_400_000);

it('ignores every event about a node outside nodeSelector, and completes its hook at once, even under the brake', async () => {
  configure({ nodeSelector: 'pool=a' });
  const [inside, outside] = await Promise.all([nodes.add({ labels: { pool: 'a' } }), nodes.add(), nodes.add()]);
  await Promise.all([inside, outside].map(({ name }) => add.pod({ name: `app-${name}`, on: name })));
  const { instanceId } = outside;
  for (const event of [spotWarningEvent(instanceId), healthEvent([instanceId], { startTime: nextWeek })])
    expect(await resultOf(event)).toMatchObject({ outcome: 'ignored', notes: [{ kind: 'out-of-scope' }] });
  aws.setState(instanceId, 'stopped');
  expect((await resultOf(stateChangeEvent(instanceId, 'stopped'))).outcome).toBe('ignored');
  aws.setState(instanceId, 'running');
  expect(await writes()).toEqual([]);

  await cli(['pause']);
  expect((await resultOf(aws.scaleIn(instanceId)[0])).outcome).toBe('ignored');
  expect(calls('CompleteLifecycleAction')).toMatchObject([{ outcome: 'ok' }]);
  await cli(['resume']);
  expect((await resultOf(spotWarningEvent(inside.instanceId))).outcome).toBe('drained');
  expect([await podsOn(inside), await world.isCordoned(outside)]).toEqual([[], false]);
});

it('sweeps, guards and hooks only the nodes in scope, lets go of one that leaves it, and still obeys a person', async () => {
  configure({ nodeSelector: 'pool=a', machineHook: true, stuckAfter: '0s' });
  const [inside, outside, stuck] = await Promise.all([
    nodes.add({ labels: { pool: 'a' } }),
    ...[1, 2, 3].map(() => nodes.add()),
    openshift.describe(),
  ]);
  const machines = await Promise.all([inside, outside, stuck].map((node) => openshift.addMachine({ node })));
  await add.daemonSet({ name: 'agent' });
  await Promise.all([openshift.deleteMachine(machines[2]), openshift.autoscaler.markForDeletion(outside.name)]);
  const hooks = () => machines.map((name) => openshift.machine(name).spec.lifecycleHooks?.preDrain?.length ?? 0);

  const { json } = await cli(['sweep', '--json']);
  expect([json.results, json.findings, json.problems]).toEqual([[], [], []]);
  await expect.poll(hooks).toEqual([1, 0, 0]);
  const guarded = (await api.list('pods')).filter(({ metadata }) => metadata.annotations?.['drainward/guarded']);
  expect(guarded.map(({ spec }) => spec.nodeName)).toEqual([inside.name]);

  await api.patch('nodes', inside.name, { metadata: { labels: { pool: null } } });
  await cli(['sweep']);
  await expect.poll(hooks).toEqual([0, 0, 0]);
  expect((await cli(['drain', outside.name, '--json'])).json.results[0].outcome).toBe('drained');
  expect((await cli(['finish', machines[2], '--take-over', '--json'])).json.results[0].outcome).toBe('finished');
});

it('lowers single causes, and acts on the others', async () => {
  configure({ causes: { spot: 'ignore', hook: 'report', autoscaler: 'report' } });
  const [node, unneeded] = await nodes.addMany(3);
  await Promise.all([add.pod({ name: 'app', on: node.name }), add.daemonSet({ name: 'agent' })]);
  await openshift.autoscaler.markForDeletion(unneeded.name);
  expect((await resultOf(spotWarningEvent(node.instanceId))).outcome).toBe('ignored');
  const { json } = await cli(['sweep', '--json']);
  expect(json.results).toMatchObject([
    { cause: 'autoscaler', outcome: 'reported', wouldHave: [`would have cordoned node/${unneeded.name}`] },
  ]);
  expect(json.notes).toEqual(['would protect 3 DaemonSet pods from the autoscaler']);
  const hooked = await resultOf(aws.scaleIn(node.instanceId)[0]);
  expect([hooked.outcome, hooked.wouldHave[1]]).toEqual(['reported', 'would have evicted 1 pod: applications (1)']);
  expect([await writes(), calls('CompleteLifecycleAction').length]).toEqual([[], 1]);

  expect((await cli(['drain', unneeded.name, '--json'])).json.results[0].outcome).toBe('drained');
});

it('frees an instance that it has fenced itself, though dead instances are only reported', async () => {
  configure({ causes: { 'dead-instance': 'report' } });
  const [node] = await nodes.addMany(6, { instance: { group: undefined } });
  await add.statefulSet({ name: 'db', on: node.name });
  await world.sandbox.kubelets.setHealth(node.name, 'silent');
  expect((await cli(['fence', node.name, '--json'])).json.results).toMatchObject([{ outcome: 'freed' }]);
  expect(await podsOn(node)).toEqual([]);
});

it('in report mode, says what it would have done about each cause', async () => {
  configure({ mode: 'report', stuckAfter: '0s' });
  const [warned, dead, stuck] = await Promise.all([
    nodes.add(),
    nodes.add(),
    nodes.add(),
    nodes.addMany(2),
    openshift.describe(),
  ]);
  await Promise.all([
    add.pod({ name: 'held', on: warned.name }),
    add.pod({ name: 'slow', on: warned.name, grace: 3600, bare: true }),
    add.pod({ name: 'app', on: dead.name }),
  ]);
  await add.budget({ name: 'held', minAvailable: 1 });
  const time = new Date(Math.floor(Date.now() / 1000) * 1000);
  const lastMoment = new Date(time.getTime() + 88_000).toISOString().replace('.000', '');

  const spot = await resultOf(spotWarningEvent(warned.instanceId, { time }));
  expect(spot.plan.blockers).toMatchObject([{ kind: 'budget', givesWayAt: lastMoment }]);
  expect(spot.wouldHave).toEqual([
    `would have cordoned node/${warned.name}`,
    'would have evicted 2 pods: applications (2)',
    expect.stringMatching('^would have waited, because pod/default/held '),
    `would have overridden PodDisruptionBudget default/held for pod/default/held at ${lastMoment}, if it still held then`,
    expect.stringMatching(/^would have cut the grace of pod\/default\/slow from 3600s to 1\d\ds$/),
    expect.stringContaining('itself, which no controller replaces'),
  ]);
  const maintenance = await handle(healthEvent([warned.instanceId], { startTime: nextWeek }));
  expect(maintenance.stdout).toContain(
    `  would have cordoned node/${warned.name} at ${new Date(nextWeek - 7_200_000).toISOString().slice(0, 16)}`,
  );

  aws.setState(dead.instanceId, 'terminated');
  await openshift.deleteMachine(await openshift.addMachine({ node: stuck }));
  const { results } = (await cli(['sweep', '--json'])).json;
  const deeds = Object.fromEntries(results.map(({ cause, wouldHave }) => [cause, wouldHave.join('\n')]));
  expect(deeds).toEqual({
    'dead-instance': expect.stringMatching(/deleted 1 pod at most with no grace\nwould have deleted node/),
    'stuck-machine': expect.stringContaining('terminated its instance if it still ran 10m later'),
  });
});

it('handles the nodes of other zones while one is disrupted, and takes no silence for proof', async () => {
  const inZone = (zone) => nodes.add({ instance: { zone } });
  const [stopped, , , unknown] = await Promise.all(
    ['us-east-1a', 'us-east-1a', 'us-east-1a', 'us-east-1b'].map(inZone),
  );
  await Promise.all([stopped, unknown].map(({ name }) => add.pod({ name: `app-${name}`, on: name })));
  aws.setState(stopped.instanceId, 'stopped');
  await world.sandbox.kubelets.setHealth(unknown.name, 'silent');
  aws.state.disruptedZones.add('us-east-1b');
  const { proxies, options } = await world.through(() => undefined);
  // Only an old Node whose instance is missing could pass for terminated.
  proxies.cluster.clockOffsetMs = 86_400_000;

  const { json } = await cli(['sweep', '--json'], options);
  expect(json.results).toMatchObject([{ target: stopped.name, outcome: 'freed' }]);
  expect(json.problems).toEqual([expect.stringContaining('1 instance whose zone does not answer')]);
  expect([await podsOn(stopped), await podsOn(unknown)]).toEqual([[], [`app-${unknown.name}`]]);
});
