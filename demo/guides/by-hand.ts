import { setTimeout as sleep } from 'node:timers/promises';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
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

export const drainANode: Staging = async ({ sandbox }) => {
  const pair = ['node-1', 'node-2'] as const;
  await Promise.all(pair.map((name) => addNode(sandbox, name)));
  await addCart(sandbox, pair[0]);
  await addPair(sandbox, pair, { name: 'web', namespace });
  return {};
};

export const upgradeAPool: Staging = async ({ sandbox }) => {
  await Promise.all(['general-1', 'general-2'].map((name) => addNode(sandbox, name, { labels: { pool: 'general' } })));
  await addCart(sandbox, 'general-1');
  return {};
};

/** A Spot warning has overridden a budget. It is handled late, so that the scene need not wait two minutes. */
export const lastNight: Staging = async (terminal) => {
  const { sandbox } = terminal;
  const [node] = await Promise.all([addNode(sandbox, 'spot-1'), addNode(sandbox, 'spot-2')]);
  // A grace of one second is never cut short, so the costs are the same on a slow machine.
  await addCart(sandbox, node.name, { grace: 1 });
  const time = new Date(Date.now() - 110 * SECOND);
  terminal.write('spot.json', JSON.stringify(spotWarningEvent(node.instanceId, { time })));
  await terminal.mustRun('drainward handle spot.json');
  await sandbox.api.delete('nodes', node.name);
  await terminal.mustRun('kubectl rollout status deployment cart -n shop');
  // This node joins only now, so that the new pod is on the same node in every run.
  await addNode(sandbox, 'spot-3');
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
