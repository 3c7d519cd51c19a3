import { expect, it } from 'vitest';
import { capacityReservationEvent, healthEvent, spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { names, secondsAgo, useSandbox } from '../support/sandbox.js';
import { ASKING_ONCE, useTimings } from '../support/timings.js';

const world = await useSandbox();
const { sandbox, aws, add, nodes, cli, handle, configure, calls, removals, isCordoned } = world;

const inSeconds = (seconds) => secondsAgo(-seconds);
const deadlineOf = async (node) => Date.parse((await world.record(node)).causes[0].deadline);

async function budgeted(node, options = {}) {
  const name = options.name ?? 'ledger';
  await add.pod({ name, on: node.name, ...options });
  await add.budget({ name, minAvailable: 1 });
}

it('time-limit-ends-cleanly: the budget holds until the last moment, and the hook is completed, not left to expire', async () => {
  configure({ maxDrainTime: '10s' });
  useTimings(ASKING_ONCE);
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS, hooks: [{ name: 'drainward', heartbeatTimeout: 5 }] });
  const [node] = await nodes.addMany(2);
  await Promise.all([budgeted(node, { grace: 2, wedged: true }), add.daemonSet({ name: 'agent' })]);
  expect(await handle(aws.scaleIn(node.instanceId)[0])).toExitWith(0);

  const deadline = await deadlineOf(node);
  const [refusal, deletion, ...others] = await removals();
  expect([refusal.code, deletion.verb, others]).toEqual([429, 'delete', []]);
  expect(deletion.receivedAt).toBeGreaterThanOrEqual(deadline - 4000);
  expect(deletion.body.gracePeriodSeconds).toBeGreaterThanOrEqual(1);
  expect(calls('RecordLifecycleActionHeartbeat').length).toBeGreaterThan(4);
  expect(calls('CompleteLifecycleAction')).toMatchObject([{ outcome: 'ok' }]);
  expect(calls('CompleteLifecycleAction')[0].time).toBeGreaterThanOrEqual(deadline);
});

it("counts a Spot deadline from the event's time, cuts only the grace that cannot fit, and ignores opt-outs", async () => {
  const [node] = await nodes.addMany(2);
  const on = node.name;
  await Promise.all([
    add.pod({ name: 'short', on, grace: 5, bare: true, annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }),
    add.pod({ name: 'long', on, grace: 600 }),
    add.pod({ name: 'leaving', on, grace: 600, stopMs: 600_000 }),
  ]);
  const event = spotWarningEvent(node.instanceId, { time: secondsAgo(60) });
  await world.api.delete('pods', 'leaving');
  const run = world.startHandling(event);
  await expect.poll(removals).toHaveLength(2);
  await world.api.delete('pods', 'leaving', { gracePeriodSeconds: 0 });
  expect(await run.done).toExitWith(0);

  expect(await deadlineOf(node)).toBe(Date.parse(event.time) + 120_000);
  const grace = Object.fromEntries(
    (await removals()).map(({ name, body }) => [name, (body.deleteOptions ?? body).gracePeriodSeconds]),
  );
  // A grace is worked out before its request is sent, so it is at least the time that is left when that arrives.
  const leftAtLast = (await deadlineOf(node)) - Math.max(...(await removals()).map(({ receivedAt }) => receivedAt));
  const fits = expect.toSatisfy((seconds) => seconds >= Math.floor(leftAtLast / 1000) - 1 && seconds <= 61);
  expect(grace).toEqual({ short: undefined, long: fits });
});

it('still asks every pod to stop when the deadline has passed, whatever its tier or budget', async () => {
  const [node, hibernating] = await nodes.addMany(3);
  await Promise.all([
    budgeted(node),
    add.pod({ name: 'last', on: node.name, annotations: { 'drainward/order': 'last' } }),
    add.pod({ name: 'sleeper', on: hibernating.name }),
  ]);
  const events = [
    capacityReservationEvent(node.instanceId, { time: secondsAgo(600) }),
    spotWarningEvent(hibernating.instanceId, { action: 'hibernate' }),
  ];
  expect(await handle(events)).toExitWith(0);
  expect((await removals()).map(({ body }) => (body.deleteOptions ?? body).gracePeriodSeconds)).toEqual([1, 1, 1]);
  expect(world.journal('sigterm')).toHaveLength(3);
});

it('meets --deadline by hand, and the timeout alone forces nothing', async () => {
  const [node] = await nodes.addMany(2);
  await budgeted(node, { grace: 1 });
  expect(await cli(['drain', node.name, '--timeout', '1s'])).toExitWith(3);
  expect(await world.podsOn(node)).toEqual(['ledger']);
  expect(await cli(['drain', node.name, '--deadline', '5s'])).toExitWith(0);
  expect((await removals()).at(-1).receivedAt).toBeGreaterThanOrEqual((await deadlineOf(node)) - 4000);
});

it('makes one remediation of several causes: the earliest deadline wins, and a repeat writes nothing', async () => {
  const [node] = await nodes.addMany(2);
  await budgeted(node, { grace: 1 });
  await stopAt(world.startHandling(aws.scaleIn(node.instanceId)[0]), blockedBy('budget'));
  const spot = spotWarningEvent(node.instanceId, { time: secondsAgo(115) });
  expect(await handle(spot)).toExitWith(0);
  expect(calls('CompleteLifecycleAction')).toHaveLength(1);
  expect((await world.record(node)).causes).toMatchObject([
    { kind: 'hook', state: 'drained' },
    { kind: 'spot', state: 'drained' },
  ]);

  const written = (await world.writes()).length;
  aws.setState(node.instanceId, 'running');
  expect(await handle(spot)).toExitWith(0);
  expect(await world.writes()).toHaveLength(written);
});

it('whole-group-leaves: each node is cordoned as its hook fires, so no pod moves twice', async () => {
  const [first, second, third, stays] = await nodes.addMany(4);
  await Promise.all([budgeted(second), budgeted(third, { name: 'journal' })]);
  const leaving = [first, second, third].map(({ name }) => ({
    key: 'kubernetes.io/hostname',
    operator: 'In',
    values: [name],
  }));
  const preferred = leaving.map((expression, index) => ({
    weight: 100 - 30 * index,
    preference: { matchExpressions: [expression] },
  }));
  await add.deployment({
    name: 'web',
    replicas: 2,
    spec: { affinity: { nodeAffinity: { preferredDuringSchedulingIgnoredDuringExecution: preferred } } },
  });
  world.startHandling(aws.scaleIn(second.instanceId)[0]);
  await expect.poll(() => isCordoned(second)).toBe(true);
  // The third's hook has fired too, but its event has not come.
  aws.scaleIn(third.instanceId);
  expect(await handle(aws.scaleIn(first.instanceId)[0])).toExitWith(0);
  expect([await isCordoned(third), await world.podsOn(third)]).toEqual([true, ['journal']]);
  await expect.poll(() => world.podsOn(stays)).toHaveLength(2);
  expect(names(await removals()).filter((name) => name.startsWith('web'))).toHaveLength(2);
});

it('puts a node back in service when its instance returns from a warm pool or a Spot stop', async () => {
  const [warm, spot] = await nodes.addMany(6);
  const warning = spotWarningEvent(spot.instanceId, { action: 'stop', time: secondsAgo(135) });
  expect(await handle([aws.scaleIn(warm.instanceId, { destination: 'WarmPool' })[0], warning])).toExitWith(0);
  aws.setState(spot.instanceId, 'stopped');
  expect(await cli(['sweep'])).toExitWith(0);
  expect([await isCordoned(warm), await isCordoned(spot)]).toEqual([true, true]);

  for (const { instanceId } of [warm, spot])
    for (const state of ['pending', 'running']) aws.setState(instanceId, state);
  aws.instance(warm.instanceId).lifecycleState = 'InService';
  expect(await handle(stateChangeEvent(spot.instanceId, 'running'))).toExitWith(0);
  expect(await cli(['sweep'])).toExitWith(0);
  expect(await handle(warning)).toExitWith(0);
  expect([await isCordoned(warm), await isCordoned(spot), await world.record(warm)]).toEqual([false, false, null]);
});

it('does not drain for a Spot stop that is over, because the instance has started again since', async () => {
  const [node] = await Promise.all([nodes.add({ instance: { launchTime: secondsAgo(60) } }), nodes.add()]);
  await add.pod({ name: 'app', on: node.name });
  expect(await handle(spotWarningEvent(node.instanceId, { action: 'stop', time: secondsAgo(600) }))).toExitWith(0);
  expect([await isCordoned(node), await removals()]).toEqual([false, []]);
});

it('records maintenance that is weeks away, follows it when it moves, and undoes it after the reboot or a cancellation', async () => {
  configure({ maxVoluntaryDrains: 2 });
  const [rebooted, cancelled] = await nodes.addMany(3);
  await add.pod({ name: 'app', on: rebooted.name });
  const entities = [
    rebooted.instanceId,
    `arn:aws:ec2:us-east-1:123456789012:instance/${cancelled.instanceId}`,
    'i-0000000000000dead',
  ];
  const notice = (age, seconds, more = {}, named = entities) =>
    healthEvent(named, {
      code: 'INSTANCE_REBOOT_MAINTENANCE_SCHEDULED',
      time: secondsAgo(age),
      startTime: inSeconds(seconds),
      ...more,
    });
  const outcomes = async (event) => (await handle(event, '--json')).json.results.map(({ outcome }) => outcome);
  const [far, near] = [notice(300, 21 * 86_400), notice(200, 3600)];

  expect(await outcomes(far)).toEqual(['ignored', 'scheduled', 'scheduled']);
  expect([await isCordoned(rebooted), (await cli(['sweep'])).stdout]).toEqual([false, 'Nothing to do.\n']);
  expect(await outcomes(near)).toEqual(['ignored', 'drained', 'drained']);
  expect(await outcomes(far)).toEqual(['ignored', 'drained', 'drained']);

  expect(await outcomes(notice(100, 3600, { statusCode: 'closed' }, [cancelled.instanceId]))).toEqual(['restored']);
  await sandbox.kubelets.setHealth(rebooted.name, 'healthy', { hasRebooted: true });
  expect(await cli(['sweep'])).toExitWith(0);
  expect(await outcomes(near)).toEqual(['ignored', 'nothing', 'nothing']);
  expect([await isCordoned(rebooted), await isCordoned(cancelled)]).toEqual([false, false]);
});

it('drains for maintenance without a place, and on the control plane, once time no longer allows waiting', async () => {
  configure({ maxVoluntaryDrains: 0 });
  const [node] = await Promise.all([nodes.add({ controlPlane: true }), nodes.add()]);
  await add.pod({ name: 'app', on: node.name });
  const notice = (age, seconds) =>
    healthEvent([node.instanceId], { time: secondsAgo(age), startTime: inSeconds(seconds) });
  await stopAt(world.startHandling(notice(10, 3600)), 'waiting: ');
  expect(await isCordoned(node)).toBe(false);
  expect(await handle(notice(0, 100))).toExitWith(0);
  expect(await world.podsOn(node)).toEqual([]);
});
