import { expect, it } from 'vitest';
import { healthEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, aws, add, nodes, cli, handle, configure, removals, timeOf, isCordoned } = world;

const HELPER = { bare: true, grace: 600, labels: { 'app.kubernetes.io/name': 'juicefs-mount' } };

function warning(node, secondsLeft) {
  const event = spotWarningEvent(node.instanceId, { time: secondsAgo(120 - secondsLeft) });
  return { event, deadline: Date.parse(event.time) + 120_000 };
}

it("long-grace-keeps-budget: an hour's grace leaves the budget the first half of the time", async () => {
  configure({ maxDrainTime: '2m' });
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'db', on: node.name, grace: 3600 });
  await add.budget({ name: 'db', minAvailable: 1 });
  const event = { ...aws.scaleIn(node.instanceId)[0], time: secondsAgo(55).toISOString() };
  expect(await handle(event)).toExitWith(0);

  expect(timeOf('db', 'sigterm') - Date.parse(event.time)).toBeGreaterThanOrEqual(60_000);
  expect((await removals()).at(-1).body.gracePeriodSeconds).toBeLessThanOrEqual(60);
});

it("long-grace-keeps-ration: a day's grace does not make maintenance urgent", async () => {
  configure({ maxVoluntaryDrains: 1 });
  const [, ...all] = await nodes.addMany(5);
  await Promise.all(all.map(({ name }) => add.pod({ name: `on-${name}`, on: name, grace: 86_400 })));
  const notice = healthEvent(
    all.map(({ instanceId }) => instanceId),
    { startTime: secondsAgo(-90 * 60) },
  );
  await stopAt(world.startHandling(notice), blockedBy('no-place', 3), 'evicted pod/');
  expect((await Promise.all(all.map(isCordoned))).filter(Boolean)).toHaveLength(1);
});

it.each([
  ['stops in seconds', 30],
  ['would take all the time that is left', 600],
])('helper-outlives-app-on-spot: when the application %s', async (_, grace) => {
  const [node] = await nodes.addMany(2);
  await Promise.all([
    add.pod({ name: 'app', on: node.name, grace, stopMs: 600_000 }),
    add.pod({ name: 'helper', on: node.name, ...HELPER }),
  ]);
  const { event, deadline } = warning(node, 110);
  const run = world.startHandling(event);
  await expect.poll(() => run.text).toContain('evicted pod/default/app');
  await world.linger(1000);
  const { deletionTimestamp } = (await world.api.get('pods', 'app')).metadata;
  expect([Date.parse(deletionTimestamp) <= deadline - 4000, timeOf('helper', 'sigterm')]).toEqual([true, undefined]);

  await world.api.delete('pods', 'app', { gracePeriodSeconds: 0 });
  expect(await run.done).toExitWith(0);
  expect((await removals()).map(({ name, verb }) => `${verb} ${name}`)).toEqual(['create app', 'create helper']);
});

it('webhook-hang-spot: every pod is told to stop in time, while its eviction still hangs', async () => {
  const [node] = await nodes.addMany(2);
  await Promise.all(Array.from({ length: 20 }, (_, index) => add.pod({ name: `app-${index}`, on: node.name })));
  await sandbox.webhooks.add({ name: 'stuck.example.com', on: 'evictions', timeoutSeconds: 30, judge: () => 'hang' });
  expect(await handle(warning(node, 36).event)).toExitWith(0);
  const requests = await removals();
  const deletions = requests.filter(({ verb }) => verb === 'delete');
  const lastSentAt = Math.max(...deletions.map(({ receivedAt }) => receivedAt));
  const answered = requests.filter(({ subresource, completedAt }) => subresource && completedAt < lastSentAt);
  expect([deletions.length, world.journal('sigterm').length, answered]).toEqual([20, 20, []]);
});

it.each([
  ['refuses', { code: 403, message: 'Nodes are frozen' }],
  ['hangs on', 'hang'],
])(
  'spot-despite-node-webhook: pods are told to stop when a webhook %s every update of the Node',
  async (_, verdict) => {
    const [node, byHand] = await nodes.addMany(3);
    await Promise.all([
      add.pod({ name: 'app', on: node.name, stopMs: 1000 }),
      add.pod({ name: 'helper', on: node.name, ...HELPER }),
      add.pod({ name: 'kept', on: byHand.name }),
    ]);
    await sandbox.webhooks.add({
      name: 'frozen.example.com',
      on: 'node updates',
      timeoutSeconds: 30,
      judge: () => verdict,
    });
    const { event, deadline } = warning(node, 20);
    world.expecting({ unrecordedDeadlines: { [node.name]: deadline } });
    const [spot, manual] = await Promise.all([handle(event), cli(['drain', byHand.name, '--timeout', '1s'])]);

    expect(spot).toExitWith(0);
    expect(spot.stdout).toContain('is drained, but could not be cordoned');
    expect(timeOf('helper', 'sigterm')).toBeGreaterThanOrEqual(timeOf('app', 'stopped'));
    expect(manual).toExitWith(1);
    expect(timeOf('kept', 'sigterm')).toBeUndefined();
  },
);

it('meets a deadline while EC2 hangs', async () => {
  configure({ maxDrainTime: '2m' });
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'db', on: node.name, grace: 3600 });
  await add.budget({ name: 'db', minAvailable: 1 });
  let lookUps = 0;
  aws.intercept(({ action }) => (action === 'DescribeInstances' && lookUps++ > 0 ? 'hang' : undefined));
  const event = { ...aws.scaleIn(node.instanceId)[0], time: secondsAgo(55).toISOString() };
  expect(await handle(event)).toExitWith(0);
  // A pod that is asked too late gets only a second.
  expect((await removals()).at(-1).body.gracePeriodSeconds).toBeGreaterThan(1);
});

it('returned-pod-stopped-by-later-hook: each new cause asks a returned pod once more', async () => {
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'tolerant', on: node.name, toleratesAll: true });
  expect(await cli(['drain', node.name])).toExitWith(0);
  const [returned] = await world.podsOn(node);
  expect(await handle(aws.scaleIn(node.instanceId)[0])).toExitWith(0);

  expect(timeOf(returned, 'sigterm')).toBeLessThan(world.calls('CompleteLifecycleAction')[0].time);
  expect(await removals()).toHaveLength(2);
});
