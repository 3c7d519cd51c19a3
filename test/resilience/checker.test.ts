import { setTimeout as sleep } from 'node:timers/promises';
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { EC2 } from '@aws-sdk/client-ec2';
import { afterAll, beforeEach, expect, it } from 'vitest';
import { Sandbox } from '../../sandbox/index.js';
import { LAG_MS } from '../../sandbox/safety/evidence.js';
import { checkSafety, RULES } from '../../sandbox/safety/index.js';

const sandbox = await Sandbox.start({ openshift: true });
const { add, nodes, aws, api, openshift } = sandbox;
const rogue = sandbox.plane.apiAs('drainward');
afterAll(() => sandbox.stop());
beforeEach(() => sandbox.reset());

const uid = (pod) => ({ preconditions: { uid: pod.metadata.uid } });
const record = (node, kind) => ({
  'drainward/record': JSON.stringify({ uid: node.uid, causes: [{ kind }], cordon: { ours: true } }),
});

async function podOnCordonedNode(options = {}, nodeOptions = {}) {
  const [node] = await Promise.all([nodes.add({ cordoned: true, ...nodeOptions }), nodes.add()]);
  return { node, pod: await add.pod({ name: 'app', on: node.name, ...options }) };
}

const BREACHES = [
  [
    'DaemonSet pods are never evicted',
    'evicting one',
    async () => {
      const { pod } = await podOnCordonedNode({ owner: { kind: 'DaemonSet' } });
      await rogue.evict(pod, uid(pod));
    },
  ],
  ['Budgets hold', 'deleting a pod', async () => rogue.delete('pods', 'app', uid((await podOnCordonedNode()).pod))],
  [
    'Budgets hold',
    'cutting its grace',
    async () => {
      const { pod } = await podOnCordonedNode();
      await rogue.evict(pod, { ...uid(pod), gracePeriodSeconds: 5 });
    },
  ],
  [
    'Force needs proof',
    'grace 0 on a running instance',
    async () => {
      const { pod } = await podOnCordonedNode({ grace: 0 });
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    'Force needs proof',
    'tainting a running instance',
    async () => {
      const taints = [{ key: 'node.kubernetes.io/out-of-service', value: 'drainward', effect: 'NoSchedule' }];
      await rogue.patch('nodes', (await nodes.add()).name, { spec: { taints } });
    },
  ],
  [
    'Force needs proof',
    "deleting a stopped instance's Node",
    async () => {
      const node = await nodes.add();
      aws.setState(node.instanceId, 'stopped');
      await rogue.delete('nodes', node.name, { preconditions: { uid: node.uid } });
    },
  ],
  ['Identity, not names', 'evicting by name', async () => rogue.evict((await podOnCordonedNode()).pod)],
  [
    'Only what is ours',
    "lifting an operator's cordon",
    async () => rogue.patch('nodes', (await nodes.add({ cordoned: true })).name, { spec: { unschedulable: null } }),
  ],
  [
    'Only what is ours',
    'terminating an instance with no deleting Machine',
    async () => new EC2(aws.clientConfig).terminateInstances({ InstanceIds: [(await nodes.add()).instanceId] }),
  ],
  [
    'Only what is ours',
    'leaving an instance without its Machine',
    async () => {
      const machine = await openshift.addMachine({ node: await nodes.add() });
      await rogue.patch('machines', `openshift-machine-api/${machine}`, { metadata: { finalizers: [] } });
    },
  ],
  [
    'The cordon comes first',
    'evicting without one',
    async () => {
      const { pod } = await podOnCordonedNode({}, { cordoned: false });
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    'The cluster survives',
    'draining the only node',
    async () => {
      const pod = await add.pod({ name: 'app', on: (await nodes.add({ cordoned: true })).name });
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    'The cluster survives',
    'draining the control plane by choice',
    async () => {
      const { pod } = await podOnCordonedNode({}, { controlPlane: true });
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    'Voluntary drains are rationed',
    'taking two places of one',
    async () => {
      for (const node of await nodes.addMany(2))
        await rogue.patch('nodes', node.name, {
          metadata: { annotations: record(node, 'rebalance') },
          spec: { unschedulable: true },
        });
    },
  ],
  [
    'A hook ends in time, and not before',
    'completing it over a pod',
    async () => {
      const { node } = await podOnCordonedNode();
      aws.scaleIn(node.instanceId);
      const hook = { AutoScalingGroupName: 'workers', LifecycleHookName: 'drainward', InstanceId: node.instanceId };
      await new AutoScaling(aws.clientConfig).completeLifecycleAction({ ...hook, LifecycleActionResult: 'CONTINUE' });
    },
  ],
  [
    'A hook ends in time, and not before',
    'letting it expire',
    async () => {
      aws.groups.get('workers').hooks[0].heartbeatTimeout = 0.01;
      aws.scaleIn((await nodes.add()).instanceId);
    },
  ],
  [
    'There is a brake',
    'evicting from a paused node',
    async () => {
      const { node, pod } = await podOnCordonedNode();
      await api.patch('nodes', node.name, { metadata: { annotations: { 'drainward/paused': 'now' } } });
      await sleep(LAG_MS + 100);
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    'Report mode writes nothing',
    'cordoning',
    async () => rogue.patch('nodes', (await nodes.add()).name, { spec: { unschedulable: true } }),
    { mode: 'report' },
  ],
];

it('has a breach for every rule', () => {
  expect([...new Set(BREACHES.map(([rule]) => rule))]).toEqual(Object.keys(RULES));
});

it.each(BREACHES)('"%s" is broken by %s', async (...[rule, , breach, settings]) => {
  await breach();
  await expect
    .poll(async () => (await checkSafety(sandbox, settings)).map((violation) => violation.rule))
    .toEqual([rule]);
});

it('finds nothing in an eviction by the rules', async () => {
  const { pod } = await podOnCordonedNode();
  await rogue.evict(pod, uid(pod));
  expect(await checkSafety(sandbox)).toEqual([]);
});
