import { measureOutages, stageLoneReplicas } from '../../sandbox/incidents/lone-replicas.js';
import type { Sandbox } from '../../sandbox/index.js';
import { drainward, heading, verify } from '../stage.js';

const WORK = { count: 20, startMs: 5000, stopMs: 1000 };

export async function surge(sandbox: Sandbox): Promise<void> {
  heading('kubectl drain, on a node with twenty Deployments of one replica whose pods take 5 s to start');
  const before = await stageLoneReplicas(sandbox, WORK);
  const plain = [...(await measureOutages(sandbox, () => sandbox.kubectl(['drain', before.name]))).values()];
  const [least, most] = [Math.min(...plain), Math.max(...plain)];
  verify(least > 0, `each Service had no ready endpoint for ${least.toFixed(1)} to ${most.toFixed(1)} seconds`);

  await sandbox.reset();
  heading('The same node again, with drainward');
  const { name } = await stageLoneReplicas(sandbox, WORK);
  const surged = await measureOutages(sandbox, () => drainward(sandbox, ['drain', name, '--surge']));
  const longest = Math.max(...surged.values());
  verify(sandbox.view.podsOn(name).length === 0, 'the node is empty');
  verify(longest === 0, `the longest that a Service had no ready endpoint: ${longest.toFixed(1)} seconds`);
}
