import { setTimeout as sleep } from 'node:timers/promises';
import { stageStuckMachine } from '../../sandbox/incidents/stuck-machine.js';
import { SECOND } from '../../shared/time.js';
import { addCart, addNode, addPair, type Staging } from './scene.js';

// The scenes of the guides that need no deployed stack.

const namespace = 'shop';

export const tryIt: Staging = async ({ sandbox }) => {
  const { add } = sandbox;
  const pair = ['worker-1', 'worker-2'] as const;
  await Promise.all([add.namespace(namespace), ...[...pair, 'worker-3'].map((name) => addNode(sandbox, name))]);
  const [claim] = await Promise.all([add.claim('db', { namespace }), add.csiPlugin({ namespace: 'kube-system' })]);
  await Promise.all([
    add.statefulSet({ name: 'db', namespace, on: pair[0], claims: [claim], stopMs: SECOND }),
    addPair(sandbox, pair, { name: 'web', namespace }),
    addPair(sandbox, pair, {
      name: 'dns',
      namespace: 'kube-system',
      stopMs: SECOND,
      spec: { priorityClassName: 'system-cluster-critical' },
    }),
  ]);
  return {};
};

/** An Auto Scaling group whose launch template has just been changed. */
export const pools: Staging = async ({ sandbox }) => {
  const pool = await sandbox.pools.group({ name: 'web', size: 2, zones: ['us-east-1a'], hasHook: false });
  await addCart(sandbox, pool.nodes[0]?.name ?? '');
  await pool.changeTemplate();
  return {};
};

export const stuckMachine: Staging = async (terminal) => {
  await stageStuckMachine(terminal.sandbox, { size: 3 });
  // By default a pod must be a minute overdue before it counts as wedged. These have a second of grace, and get
  // the time for a second one.
  terminal.write('drainward.yaml', 'overdueAfter: 1s\n');
  await sleep(9 * SECOND);
  return {};
};
