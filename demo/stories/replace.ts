import { stageFullPool } from '../../sandbox/incidents/full-pool.js';
import { measureOutages } from '../../sandbox/incidents/lone-replicas.js';
import type { Sandbox } from '../../sandbox/index.js';
import { drainward, heading, verify } from '../stage.js';

const ROLL = ['roll', '-l', 'pool=web', '--replace', '--outdated', '--surge'];
const SIZE = 6;

export async function replace(sandbox: Sandbox): Promise<void> {
  heading('An Auto Scaling group of six full nodes gets a new launch template, whose image never joins the cluster');
  const pool = await stageFullPool(sandbox, { size: SIZE, bootMs: 3000, startMs: 1000, stopMs: 500 });
  await pool.changeTemplate();
  pool.image = 'never-joins';
  await drainward(sandbox, [...ROLL, '--dry-run']);
  const status = await drainward(sandbox, ROLL, { replaceTimeout: '10s' });
  const stopped = sandbox.kubelets.journal.filter(({ event }) => event === 'sigterm').length;
  verify(status === 1 && pool.size === SIZE, `the roll has stopped, and the group's size is ${pool.size} again`);
  verify(pool.launched.length === 1 && stopped === 0, `it cost ${pool.launched.length} instance and ${stopped} pods`);

  heading('The image is mended, and the same command is run again');
  pool.image = 'good';
  const outages = await measureOutages(sandbox, () => drainward(sandbox, ROLL));
  const old = pool.instances.filter(({ id }) => pool.nodes.some(({ instanceId }) => instanceId === id)).length;
  verify(old === 0 && pool.size === SIZE, `the group has ${pool.size} nodes, and ${old} of them are old`);
  const longest = Math.max(...outages.values());
  verify(longest === 0, `the longest that a Service had no ready endpoint: ${longest.toFixed(1)} seconds`);
}
