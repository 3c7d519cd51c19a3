import { expect, it } from 'vitest';
import { flatHookMessage, healthEvent, spotWarningEvent, testNotification } from '../../sandbox/aws/events.js';
import { Handlers } from '../../sandbox/deployment/handlers.js';
import { blockedBy, DIST, stopAt } from '../support/cli.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, aws, add, nodes, cli, handle, startHandling, configure, removals, podsOn, isCordoned } = world;

const notice = (named, inSeconds, more = {}) =>
  healthEvent(
    [named].flat().map(({ instanceId }) => instanceId),
    { startTime: secondsAgo(-inSeconds), ...more },
  );

async function nodeWithBudget() {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'db', on: node.name, grace: 1 });
  await add.budget({ name: 'db', minAvailable: 1 });
  return node;
}

it.each([
  [
    'its reboot has happened',
    undefined,
    (node) => sandbox.kubelets.setHealth(node.name, 'unready', { hasRebooted: true }),
  ],
  ['its window has ended', 101, (node) => sandbox.kubelets.setHealth(node.name, 'unready')],
])(
  'maintenance-over-before-resume: nothing is evicted when %s, though the Node is not Ready',
  async (_, endsIn, happen) => {
    configure({ maintenanceLead: '1s' });
    const node = await nodeWithBudget();
    const event = notice(node, 100, {
      code: 'SYSTEM_REBOOT_MAINTENANCE_SCHEDULED',
      endTime: endsIn && secondsAgo(-endsIn),
    });
    expect((await handle(event, '--json')).json.results).toMatchObject([{ outcome: 'scheduled' }]);
    expect(await cli(['pause'])).toExitWith(0);
    const { proxies, options: later } = await world.through(() => undefined);
    proxies.cluster.clockOffsetMs = 103_000;
    await happen(node);
    expect(await cli(['resume'], later)).toExitWith(0);
    expect(await cli(['sweep'], later)).toExitWith(0);
    expect([await removals(), await isCordoned(node)]).toEqual([[], false]);
  },
);

it('evicts nothing for a Spot warning that the instance has outlived by ten minutes', async () => {
  const node = await nodeWithBudget();
  expect(await handle(spotWarningEvent(node.instanceId, { time: secondsAgo(125 + 600) }))).toExitWith(0);
  expect([await removals(), await isCordoned(node)]).toEqual([[], false]);
});

it('maintenance-outlives-foreign-uncordon: a pod that returns is stopped before the window', async () => {
  configure({ maintenanceLead: '2m' });
  const [node] = await nodes.addMany(2);
  const event = notice(node, 67);
  expect((await handle(event, '--json')).json.results).toMatchObject([{ outcome: 'drained' }]);
  await sandbox.kubectl(['uncordon', node.name]);
  await add.pod({ name: 'app', on: node.name });
  expect(await cli(['sweep'])).toExitWith(0);

  const start = Date.parse(event.detail.startTime);
  await world.linger(start - 59_000 - Date.now());
  expect(await cli(['sweep'])).toExitWith(0);
  expect(world.timeOf('app', 'sigterm')).toSatisfy((at) => at >= start - 60_000 && at < start);
});

it('postponed-maintenance: the place goes to another node', async () => {
  configure({ maxVoluntaryDrains: 1 });
  const [first, second] = await nodes.addMany(3);
  expect(await handle(notice(first, 7000, { time: secondsAgo(5) }))).toExitWith(0);
  expect(await handle(notice(first, 7 * 86_400))).toExitWith(0);
  expect(await handle(notice(second, 7000))).toExitWith(0);
  expect([await isCordoned(first), await isCordoned(second)]).toEqual([false, true]);
});

it('cancelled-while-paused: the functions honour a cancellation that came under the brake', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  const handlers = new Handlers(sandbox, DIST);
  world.onCleanup(() => handlers.stop());
  expect(await cli(['pause'])).toExitWith(0);
  await handlers.intake.invoke(notice(node, 7000, { time: secondsAgo(5) }));
  await handlers.intake.invoke(notice(node, 7000, { statusCode: 'closed' }));
  expect(await cli(['resume'])).toExitWith(0);
  await handlers.settle();
  expect([await removals(), await isCordoned(node), (await world.record(node)).causes[0].state]).toEqual([
    [],
    false,
    'closed',
  ]);
});

it('many-notices: seventy notices for one node do not crowd out its hook', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  const run = await handle(
    Array.from({ length: 70 }, (_, index) => notice(node, (80 - index) * 86_400, { eventArn: `arn:${index}` })),
  );
  expect(run).toExitWith(0);
  expect(run.stdout).toContain('more maintenance notices than its record can hold');
  expect(await handle(aws.scaleIn(node.instanceId)[0])).toExitWith(0);
  expect([await podsOn(node), world.calls('CompleteLifecycleAction').length]).toEqual([[], 1]);
  const days = (await world.record(node)).causes.map(({ deadline }) =>
    Math.round((Date.parse(deadline) - Date.now()) / 86_400_000),
  );
  expect(days).toEqual(expect.arrayContaining([11, 12, 40]));
});

it('waiting-for-a-place: thirty nodes wait for one place without asking', async () => {
  configure({ maxVoluntaryDrains: 1 });
  const [, ...all] = await nodes.addMany(31);
  const run = startHandling(notice(all, 7000));
  await expect.poll(() => blockedBy('no-place', 29)(run) && run.text).toContain('drained node/');
  const since = Date.now();
  // A runner that polled for a place would do so every three seconds.
  await stopAt(run, () => Date.now() > since + 4000);
  const isPoll = ({ verb, receivedAt }) => verb === 'list' && receivedAt > since;
  expect((await world.requests()).filter(isPoll)).toEqual([]);
  // Each node has its cause recorded, and the rest does not grow with their number.
  expect((await world.requests()).length).toBeLessThan(all.length + 40);
  expect((await Promise.all(all.map(isCordoned))).filter(Boolean)).toHaveLength(1);
});

it("hook-message-from-queue: Auto Scaling's flat message is drained for, and its test message is not", async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  const fromQueue = (message) => ({ Messages: [{ Body: JSON.stringify(message) }] });
  const released = await handle(fromQueue(flatHookMessage(aws.scaleIn(node.instanceId)[0])), '--json');
  expect([released.json.results[0].outcome, await podsOn(node)]).toEqual(['released', []]);
  expect((await handle(fromQueue(testNotification()), '--json')).json).toMatchObject({
    exitCode: 0,
    results: [{ outcome: 'ignored' }],
  });
});
