import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';
import { useStacks } from '../support/stack.js';
import { useRealTimings } from '../support/timings.js';

const world = await useSandbox();
const deploy = await useStacks(world);
const { aws, add, nodes } = world;

// On Lambda each of the ten functions has a processor of its own. Here they share the machine with the cluster, and beside
// other tests they hold their slots several times as long. So `vitest.config.ts` runs this file by itself.
it('drains fifty warned nodes in time in an account that may run ten functions at once', async () => {
  aws.state.concurrency = 10;
  useRealTimings();
  const stack = deploy({}, {}, { timeScale: 1 });
  const [warned] = await Promise.all([nodes.addMany(50), nodes.add()]);
  await Promise.all(warned.map(({ name }) => add.pod({ name, on: name, labels: { app: 'held' }, grace: 28 })));
  await add.budget({ name: 'held', minAvailable: 50 });
  const time = secondsAgo(10);
  for (const { instanceId } of warned) stack.send(spotWarningEvent(instanceId, { time }));
  await stack.settle();

  expect([stack.throttles > 0, stack.deadLetters]).toEqual([true, []]);
  const cordons = (await world.writes()).filter(({ body }) => body?.spec?.unschedulable);
  const deletions = (await world.removals()).filter(({ verb }) => verb === 'delete');
  expect(new Set(cordons.map(({ name }) => name)).size).toBe(50);
  // By chance, one warning can find no function free at each of Lambda's ever rarer tries.
  expect(cordons.filter(({ receivedAt }) => receivedAt > deletions[0].receivedAt).length).toBeLessThanOrEqual(1);
  // The safety checker sees to it that they were told in time.
  expect(world.journal('sigterm')).toHaveLength(50);
}, 240_000);
