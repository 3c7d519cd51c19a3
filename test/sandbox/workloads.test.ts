import { expect, it } from 'vitest';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, add, nodes } = world;

it("waits for a DaemonSet's late pod on a node whose taint only prefers to keep pods away", async () => {
  const [plain, candidate] = await Promise.all([
    nodes.add(),
    nodes.add({ taints: [{ key: 'candidate', effect: 'PreferNoSchedule' }] }),
    nodes.add({ taints: [{ key: 'gpu', effect: 'NoSchedule' }] }),
  ]);
  await sandbox.webhooks.add({
    name: 'slow.example.com',
    on: 'bindings',
    async judge({ object }) {
      if (object.target.name === candidate.name) await world.linger(1500);
      return 'allow';
    },
  });
  const pods = await add.daemonSet({ name: 'dns' });
  expect(pods.map(({ spec }) => spec.nodeName).sort()).toEqual([plain.name, candidate.name].sort());
});
