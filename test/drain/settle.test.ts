import { setTimeout as sleep } from 'node:timers/promises';
import { beforeEach, expect, it } from 'vitest';
import { podTemplate, preferring } from '../../sandbox/builders/pod-template.js';
import { names, useSandbox } from '../support/sandbox.js';
import { useRealTimings } from '../support/timings.js';

const world = await useSandbox();
const { sandbox, api, nodes } = world;

beforeEach(useRealTimings);

const isAboutUnboundPods = ({ uri }) => decodeURIComponent(uri).includes('spec.nodeName=,');

it('evicts a pod whose binding was in flight at the cordon, and lands on a node that was empty by then', async () => {
  const [node] = await nodes.addMany(2);
  let isBinding = false;
  await sandbox.webhooks.add({
    name: 'slow.example.com',
    on: 'bindings',
    async judge() {
      isBinding = true;
      while (!sandbox.view.nodes.get(node.name).spec.unschedulable) await sleep(10);
      await sleep(1200);
      return 'allow';
    },
    timeoutSeconds: 30,
  });
  const annotations = { 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'true' };
  const { metadata, spec } = preferring(node.name, podTemplate({ name: 'late', annotations }));
  await api.create('pods', { metadata: { ...metadata, name: 'late' }, spec });
  await expect.poll(() => isBinding).toBe(true);

  expect(await world.cli(['drain', node.name])).toExitWith(0);
  expect(names(await world.removals())).toEqual(['late']);
  expect(await world.podsOn(node)).toEqual([]);
});

it('waits the whole time for the cordon to settle while some pod has no node', async () => {
  const [node] = await nodes.addMany(2);
  const { spec } = podTemplate({ name: 'homeless', requests: { cpu: '1000' } });
  await api.create('pods', { metadata: { name: 'homeless' }, spec });
  expect(await world.cli(['drain', node.name])).toExitWith(0);

  const ending = (await world.writes()).findLast(({ resource }) => resource === 'nodes');
  expect(ending.receivedAt - Date.parse((await world.record(node)).cordon.at)).toBeGreaterThanOrEqual(2000);
  expect((await world.requests()).filter(isAboutUnboundPods).length).toBeLessThanOrEqual(6);
});

it('gives the scheduler its time from when a slow cordon is written, not from when it was decided', async () => {
  const [node] = await nodes.addMany(2);
  await sandbox.webhooks.add({ name: 'slow.example.com', on: 'node updates', judge: () => sleep(1100, 'allow') });
  expect(await world.cli(['drain', node.name])).toExitWith(0);
  expect((await world.requests()).filter(isAboutUnboundPods)).toEqual([]);
});
