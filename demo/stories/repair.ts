import { stageFullPool } from '../../sandbox/incidents/full-pool.js';
import { measureOutages } from '../../sandbox/incidents/lone-replicas.js';
import type { Sandbox } from '../../sandbox/index.js';
import { drainward, heading, verify } from '../stage.js';

const SIZE = 6;
const FAULT = { type: 'AcceleratedHardwareReady', reason: 'NvidiaXID79Error', agoMs: 11 * 60_000 };
const CONFIG = {
  surge: true,
  causes: { hook: 'ignore' },
  repair: [{ condition: FAULT.type, status: 'False', for: '10m', then: 'replace' }],
};

export async function repair(sandbox: Sandbox): Promise<void> {
  heading(
    'A GPU has fallen off the bus on one of six full nodes, and the node monitoring agent has said so for ten minutes',
  );
  const pool = await stageFullPool(sandbox, { size: SIZE, bootMs: 3000, startMs: 1000, stopMs: 500 });
  const [broken, ...others] = pool.nodes;
  if (!broken) return;
  await sandbox.agents.fault(broken.name, FAULT);
  const outages = await measureOutages(sandbox, () => drainward(sandbox, ['sweep'], CONFIG));
  const isGone = !pool.instances.some(({ id }) => id === broken.instanceId);
  verify(isGone && pool.size === SIZE, `the node is replaced, and the group's size is ${pool.size} again`);
  const longest = Math.max(...outages.values());
  verify(longest === 0, `the longest that a Service had no ready endpoint: ${longest.toFixed(1)} seconds`);

  heading('A bad driver then gives half of the nodes the same fault');
  await Promise.all(others.slice(0, SIZE / 2).map(({ name }) => sandbox.agents.fault(name, FAULT)));
  await drainward(sandbox, ['sweep'], CONFIG);
  const cordoned = others.filter(({ name }) => sandbox.view.nodes.get(name)?.spec?.unschedulable).length;
  verify(
    cordoned === 0 && pool.launched.length === 1,
    `${cordoned} nodes were taken, and ${pool.launched.length - 1} more launched`,
  );
}
