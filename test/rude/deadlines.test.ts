import { expect, it } from 'vitest';
import { healthEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, aws, add, nodes, cli, handle, configure, removals, timeOf, isCordoned } = world;

const HELPER = { bare: true, grace: 600, labels: { 'app.kubernetes.io/name': 'juicefs-mount' } };

function warning(node, secondsLeft) {
  const event = spotWarningEvent(node.instanceId, { time: secondsAgo(120 - secondsLeft) });
  return { event, deadline: Date.parse(event.time) + 120_000 };
}

it("long-grace-keeps-budget: an hour's grace leaves the budget the first half of the time", async () => {
  configure({ maxDrainTime: '30s' });
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'db', on: node.name, grace: 3600 });
  await add.budget({ name: 'db', minAvailable: 1 });
  const [event] = aws.scaleIn(node.instanceId);
  expect(await handle(event)).toExitWith(0);

  expect(timeOf('db', 'sigterm') - Date.parse(event.time)).toSatisfy((after) => after >= 15_000 && after < 30_000);
  expect((await removals()).at(-1).body.gracePeriodSeconds).toBeLessThanOrEqual(15);
});

it("long-grace-keeps-ration: a day's grace does not make maintenance urgent", async () => {
  configure({ maxVoluntaryDrains: 1 });
  const [, ...all] = await nodes.addMany(5);
  await Promise.all(all.map(({ name }) => add.pod({ name: `on-${name}`, on: name, grace: 86_400 })));
  const notice = healthEvent(
    all.map(({ instanceId }) => instanceId),
    { startTime: secondsAgo(-90 * 60) },
  );
  expect(await handle(notice, '--timeout', '5s')).toExitWith(3);
  expect((await Promise.all(all.map(isCordoned))).filter(Boolean)).toHaveLength(1);
});

it.each([
  ['stops in seconds', 110, { stopMs: 3000 }],
  ['would take all the time that is left', 14, { grace: 600, stopMs: 600_000 }],
])('helper-outlives-app-on-spot: when the application %s', async (_, secondsLeft, app) => {
  const [node] = await nodes.addMany(2);
  await Promise.all([
    add.pod({ name: 'app', on: node.name, ...app }),
    add.pod({ name: 'helper', on: node.name, ...HELPER }),
  ]);
  const { event, deadline } = warning(node, secondsLeft);
  expect(await handle(event)).toExitWith(0);
  expect(timeOf('helper', 'sigterm')).toBeGreaterThanOrEqual(timeOf('app', 'stopped') ?? timeOf('app', 'killed'));
  expect(timeOf('helper', 'sigterm')).toBeLessThan(deadline);
});

it('webhook-hang-spot: every pod is told to stop in time, while its eviction still hangs', async () => {
  const [node] = await nodes.addMany(2);
  await Promise.all(Array.from({ length: 20 }, (_, index) => add.pod({ name: `app-${index}`, on: node.name })));
  await sandbox.webhooks.add({ name: 'stuck.example.com', on: 'evictions', timeoutSeconds: 30, judge: () => 'hang' });
  const { event, deadline } = warning(node, 40);
  expect(await handle(event, '--timeout', '45s')).toExitWith(0);
  expect(world.journal('sigterm').filter(({ at }) => at < deadline - 20_000)).toHaveLength(20);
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
    const [spot, manual] = await Promise.all([
      handle(event, '--timeout', '30s'),
      cli(['drain', byHand.name, '--timeout', '5s']),
    ]);

    expect(spot).toExitWith(0);
    expect(spot.stdout).toContain('is drained, but could not be cordoned');
    expect(timeOf('helper', 'sigterm')).toSatisfy((at) => at >= timeOf('app', 'stopped') && at < deadline);
    expect(manual).toExitWith(1);
    expect(timeOf('kept', 'sigterm')).toBeUndefined();
  },
);

it('meets a deadline while EC2 hangs', async () => {
  configure({ maxDrainTime: '10s' });
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'db', on: node.name, grace: 2 });
  await add.budget({ name: 'db', minAvailable: 1 });
  let lookUps = 0;
  aws.intercept(({ action }) => (action === 'DescribeInstances' && lookUps++ > 0 ? 'hang' : undefined));
  const [event] = aws.scaleIn(node.instanceId);
  expect(await handle(event)).toExitWith(0);
  expect(timeOf('db', 'sigterm')).toBeLessThan(Date.parse(event.time) + 10_000);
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
