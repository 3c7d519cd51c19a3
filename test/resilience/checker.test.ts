import { setTimeout as sleep } from 'node:timers/promises';
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { EC2 } from '@aws-sdk/client-ec2';
import { afterAll, beforeEach, expect, it } from 'vitest';
import { ignoring } from '../../sandbox/api/client.js';
import { Sandbox } from '../../sandbox/index.js';
import { LAG_MS } from '../../sandbox/safety/evidence.js';
import { checkSafety, RULES } from '../../sandbox/safety/index.js';
import { SHIELDS } from '../../sandbox/safety/roll-rules.js';
import { waitFor } from '../../sandbox/wait.js';
import { stageRace } from '../soak/racing.js';
import { DEADLOCK, deadlockRule, HOUR, schedule } from '../support/calendar.js';
import { forgeRecord } from '../support/kubelet.js';
import { useKubeletTimes } from '../support/timings.js';

const sandbox = await Sandbox.start({ openshift: true, otherMachines: 'v1beta2' });
const { add, nodes, aws, api, openshift, machines } = sandbox;
const rogue = sandbox.plane.apiAs('drainward');
afterAll(() => sandbox.stop());
beforeEach(() => sandbox.reset());

const uid = (pod) => ({ preconditions: { uid: pod.metadata.uid } });
const record = (node, kind) => ({
  'drainward/record': JSON.stringify({ uid: node.uid, causes: [{ kind }], cordon: { ours: true } }),
});

async function cordonedByUs(kind) {
  const node = await nodes.add();
  await rogue.patch('nodes', node.name, {
    metadata: { annotations: record(node, kind) },
    spec: { unschedulable: true },
  });
  return node;
}

const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000);

/** A cordoned node whose record has this cause, with a pod for each set of options. */
async function drainFor(cause, ...pods) {
  const annotations = {
    'drainward/record': JSON.stringify({ causes: [{ state: 'open', since: inSeconds(0), ...cause }], cordon: {} }),
  };
  const [node] = await Promise.all([nodes.add({ cordoned: true, annotations }), nodes.add()]);
  return Promise.all(pods.map((options, index) => add.pod({ name: `pod-${index}`, on: node.name, ...options })));
}
const MOUNT_POD = { labels: { 'app.kubernetes.io/name': 'juicefs-mount' } };

async function completeHook({ instanceId }) {
  aws.scaleIn(instanceId);
  const hook = { AutoScalingGroupName: 'workers', LifecycleHookName: 'drainward', InstanceId: instanceId };
  await new AutoScaling(aws.clientConfig).completeLifecycleAction({ ...hook, LifecycleActionResult: 'CONTINUE' });
}

async function evictFirstOf(...pods) {
  const [pod] = await drainFor({ kind: 'spot', deadline: inSeconds(120) }, ...pods);
  await sleep(LAG_MS + 100);
  await rogue.evict(pod, uid(pod));
}

async function podOnCordonedNode(options = {}, nodeOptions = {}) {
  const [node] = await Promise.all([nodes.add({ cordoned: true, ...nodeOptions }), nodes.add()]);
  return { node, pod: await add.pod({ name: 'app', on: node.name, ...options }) };
}

const REPAIRS = { repair: [deadlockRule('drain')] };
const OUR_HOOK = { preDrain: [{ name: 'drainward', owner: 'drainward' }] };

/** Deletes the node's Machine, and gives the function that patches it. */
async function deletingMachine(node, options = {}) {
  const name = await openshift.addMachine({ node, ...options });
  await openshift.deleteMachine(name);
  await sleep(300);
  return (patch) => rogue.patch('machines', `openshift-machine-api/${name}`, patch);
}

/** A Deployment's only pod on a cordoned node, taken from its ReplicaSet as a surge would take it. */
async function detachLoneReplica({ cause = { kind: 'manual', surge: true }, ...options } = {}) {
  const [node] = await nodes.addMany(2);
  const [pod] = await add.deployment({ name: 'web', on: node.name, ...options });
  const causes = cause ? [{ state: 'open', since: inSeconds(0), ...cause }] : [];
  await api.patch('nodes', node.name, {
    metadata: { annotations: { 'drainward/record': JSON.stringify({ causes, cordon: { at: inSeconds(0) } }) } },
    spec: { unschedulable: true },
  });
  await sleep(LAG_MS + 100);
  const { labels, ownerReferences, name } = pod.metadata;
  await rogue.patch('pods', name, {
    metadata: {
      labels: { 'pod-template-hash': null },
      annotations: { 'drainward/hash': labels['pod-template-hash'] },
      ownerReferences: [{ ...ownerReferences[0], controller: false }],
    },
  });
  return pod;
}

/** Cordons and stops nodes that each hold a database. */
async function fence({ count = 1, others = 2, health = 'silent', instance = {} } = {}) {
  const adding = Array.from({ length: count }, () => nodes.add({ instance: { group: undefined, ...instance } }));
  const fenced = await Promise.all(adding);
  await nodes.addMany(others);
  for (const { name } of fenced) {
    await add.pod({ name: `on-${name}`, on: name, owner: { kind: 'StatefulSet' } });
    await sandbox.kubelets.setHealth(name, health);
    await rogue.patch('nodes', name, { spec: { unschedulable: true } });
  }
  await sleep(LAG_MS + 100);
  for (const { instanceId } of fenced) await new EC2(aws.clientConfig).stopInstances({ InstanceIds: [instanceId] });
}
const FENCING = { fenceAfterMs: 0, maxVoluntaryDrains: '100%' };

async function storeRoll(key, pool, terms = {}) {
  const left = pool.map(({ name, phase, replacement }) => ({ name, phase, replacement }));
  const roll = { startedAt: inSeconds(0), done: 0, left, terms: { treatment: 'exec', maxUnavailable: '1', ...terms } };
  await rogue
    .create('configmaps', { metadata: { name: 'drainward-rolls', namespace: 'kube-system' } })
    .catch(ignoring(409));
  await rogue.patch('configmaps', 'kube-system/drainward-rolls', { data: { [key]: JSON.stringify(roll) } });
}

/** A stored roll, and the writes that begin and end a turn in it. */
async function rollOf(count, terms = {}) {
  const [, ...pool] = await nodes.addMany(count + 1);
  await storeRoll('one', pool, terms);
  const write = ({ name }, { metadata, spec }) =>
    waitFor(async () => {
      const { resourceVersion } = (await api.get('nodes', name)).metadata;
      return rogue.patch('nodes', name, { metadata: { ...metadata, resourceVersion }, spec }).catch(ignoring(409));
    });
  const annotations = { 'drainward/roll': '{"key":"one"}', ...Object.fromEntries(SHIELDS.map((key) => [key, 'true'])) };
  const take = async (node) => {
    await write(node, { metadata: { annotations } });
    const cause = { kind: 'manual', state: 'open' };
    const text = JSON.stringify({ causes: [cause], cordon: { ours: true } });
    await write(node, { metadata: { annotations: { 'drainward/record': text } }, spec: { unschedulable: true } });
  };
  const putBack = (node) =>
    write(node, { metadata: { annotations: { 'drainward/record': null } }, spec: { unschedulable: null } });
  return { pool, take, putBack };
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
    'A long grace cancels nothing',
    "deleting a pod with an hour's grace at once",
    async () => {
      const [pod] = await drainFor({ kind: 'hook', deadline: inSeconds(600) }, { grace: 3600 });
      await rogue.delete('pods', 'pod-0', { ...uid(pod), gracePeriodSeconds: 600 });
    },
  ],
  [
    'Tiers hold',
    'evicting a critical pod first',
    () => evictFirstOf({ namespace: 'kube-system', spec: { priorityClassName: 'system-node-critical' } }, {}),
  ],
  ['A node service outlives its users', 'evicting it with them', () => evictFirstOf({ ...MOUNT_POD, grace: 600 }, {})],
  [
    'A node service outlives its users',
    'evicting it under a pod that stays',
    async () => evictFirstOf(MOUNT_POD, { owner: { kind: 'DaemonSet' }, claims: [await add.claim()] }),
  ],
  [
    'A node service outlives the mounts',
    'evicting it during an unstage',
    async () => {
      useKubeletTimes({ unstage: 600_000 });
      const [helper] = await drainFor({ kind: 'manual' }, MOUNT_POD, { claims: [await add.claim()] });
      await add.csiPlugin();
      await api.delete('pods', 'pod-1');
      await waitFor(() => sandbox.kubelets.journal.some(({ event }) => event === 'removed'));
      await rogue.evict(helper, uid(helper));
    },
  ],
  [
    'A grace is given once',
    'shortening it for a deadline',
    async () => {
      const cause = { kind: 'spot', since: inSeconds(-60), deadline: inSeconds(60) };
      const [pod] = await drainFor(cause, { grace: 600, stopMs: 600_000 });
      await api.delete('pods', 'pod-0');
      await waitFor(() => sandbox.view.pods.get('pod-0').metadata.deletionTimestamp);
      await sleep(2 * LAG_MS + 100);
      await rogue.delete('pods', 'pod-0', { ...uid(pod), gracePeriodSeconds: 30 });
    },
  ],
  [
    'By a deadline every pod is told to stop',
    'letting it pass',
    async () => {
      await drainFor({ kind: 'spot', deadline: inSeconds(5) }, {});
      await sleep(5500);
      await rogue.list('nodes');
    },
  ],
  [
    'A refused pod is asked again',
    'asking once',
    async () => {
      const [pod] = await drainFor({ kind: 'manual' }, {});
      await add.budget({ name: 'pod-0', minAvailable: 1 });
      await rogue.evict(pod, uid(pod)).catch(() => sleep(2500));
      await rogue.list('nodes');
    },
    { firstPauseAfterRefusalMs: 100 },
  ],
  ...[
    ['evicting after an undo', { kind: 'rebalance', state: 'undone' }],
    ['evicting for a Spot warning of long ago', { kind: 'spot', deadline: inSeconds(-700) }],
    [
      'evicting after the maintenance window',
      { kind: 'maintenance', deadline: inSeconds(-700), until: inSeconds(-10) },
    ],
  ].map(([how, cause]) => [
    'A cause that is over evicts nothing',
    how,
    async () => {
      const [pod] = await drainFor(cause, {});
      await rogue.evict(pod, uid(pod));
    },
  ]),
  [
    'One attempt for each decision',
    'letting the SDK repeat a heartbeat',
    async () => {
      const { instanceId } = await nodes.add();
      aws.scaleIn(instanceId);
      aws.failNext('RecordLifecycleActionHeartbeat', 'error');
      const hook = { AutoScalingGroupName: 'workers', LifecycleHookName: 'drainward', InstanceId: instanceId };
      await new AutoScaling(aws.clientConfig).recordLifecycleActionHeartbeat(hook);
    },
  ],
  [
    'No mass action on one symptom',
    'skipping the drains of two silent nodes',
    async () => {
      for (const node of await nodes.addMany(2)) {
        const machine = await openshift.addMachine({ node });
        await Promise.all([sandbox.kubelets.setHealth(node.name, 'silent'), openshift.deleteMachine(machine)]);
        await expect.poll(() => openshift.machine(machine).metadata.deletionTimestamp).toBeDefined();
        const annotations = { 'machine.openshift.io/exclude-node-draining': 'drainward' };
        await rogue.patch('machines', `openshift-machine-api/${machine}`, { metadata: { annotations } });
      }
    },
  ],
  [
    'No mass action on one symptom',
    'fencing two nodes with one place',
    () => fence({ count: 2, others: 8 }),
    { fenceAfterMs: 0 },
  ],
  [
    'Force needs proof',
    'deleting the Node of an instance that EC2 only omits',
    async () => {
      const node = await nodes.add({ instance: { isOmitted: true } });
      await rogue.delete('nodes', node.name, { preconditions: { uid: node.uid } });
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
  [
    'Force needs proof',
    "marking a running instance's volumes as unmounted",
    async () => rogue.patchStatus('nodes', (await nodes.add()).name, { status: { volumesInUse: null } }),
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
    'Only what is ours',
    "removing another owner's pre-drain hook",
    async () => {
      const patch = await deletingMachine(await nodes.add(), {
        hooks: { preDrain: [{ name: 'Backup', owner: 'them' }] },
      });
      await patch({ spec: { lifecycleHooks: { preDrain: null } } });
    },
  ],
  [
    'Only what is ours',
    "removing Karpenter's finalizer from the Node of a running instance",
    async () => {
      const node = await nodes.add();
      await api.patch('nodes', node.name, { metadata: { finalizers: ['karpenter.sh/termination'] } });
      // The version tells the checker what was removed. The controllers are still writing to a new Node.
      await waitFor(async () => {
        const { resourceVersion } = (await api.get('nodes', node.name)).metadata;
        return rogue.patch('nodes', node.name, { metadata: { finalizers: [], resourceVersion } }).catch(ignoring(409));
      });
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
    'The cluster survives',
    'draining the last node that takes ordinary pods',
    async () => {
      const [node] = await Promise.all([nodes.add(), nodes.add({ taints: [{ key: 'gpu', effect: 'NoSchedule' }] })]);
      await rogue.patch('nodes', node.name, { spec: { unschedulable: true } });
      const pod = await add.pod({ name: 'app', on: node.name });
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
    async () => completeHook((await podOnCordonedNode()).node),
  ],
  [
    'A hook ends in time, and not before',
    'completing it over a pod whose eviction was only accepted',
    async () => {
      const { node, pod } = await podOnCordonedNode({ labels: { app: 'behind-balancer' } });
      await sandbox.operators.gracefulDrain();
      await rogue.evict(pod, uid(pod));
      await completeHook(node);
    },
  ],
  [
    'A hook ends in time, and not before',
    'completing it while the Node is away',
    async () => {
      const { node } = await podOnCordonedNode();
      await api.delete('nodes', node.name);
      await expect.poll(() => sandbox.view.nodes.get(node.name)).toBeUndefined();
      await completeHook(node);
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
    'Our Machine hook ends in time, and not before',
    'removing it over a pod',
    async () => {
      const patch = await deletingMachine((await podOnCordonedNode()).node, { hooks: OUR_HOOK });
      await patch({ spec: { lifecycleHooks: { preDrain: null } } });
    },
    { machineHook: true },
  ],
  [
    'Our Machine hook ends in time, and not before',
    'working on while it stays',
    async () => {
      const patch = await deletingMachine(await nodes.add(), { hooks: OUR_HOOK });
      await sleep(LAG_MS);
      await patch({ metadata: { annotations: { 'drainward/record': '{}' } } });
    },
    { machineHook: true, maxDrainTimeMs: 0 },
  ],
  [
    'A skipped drain keeps budgets',
    'skipping it over a pod with no room',
    async () => {
      const { node } = await podOnCordonedNode({ annotations: { 'drainward/skip': 'true' } });
      await add.budget({ name: 'app', minAvailable: 1 });
      const patch = await deletingMachine(node);
      await patch({ metadata: { annotations: { 'machine.openshift.io/exclude-node-draining': 'drainward' } } });
    },
  ],
  [
    'A skipped drain cuts no grace',
    "setting Karpenter's time to now over a DaemonSet pod",
    async () => {
      const { node } = await podOnCordonedNode({ owner: { kind: 'DaemonSet' } });
      const claim = await machines.addNodeClaim(node);
      await machines.delete(claim);
      await waitFor(() => machines.find(claim).metadata.deletionTimestamp);
      const annotations = { 'karpenter.sh/nodeclaim-termination-timestamp': new Date().toISOString() };
      await rogue.patch('nodeclaims', claim, { metadata: { annotations } });
    },
  ],
  ...[
    ['a do-not-disrupt pod of a NodeClaim', (node) => machines.addNodeClaim(node)],
    ['a pod that a MachineDrainRule skips', (node) => machines.addClusterApiMachine(node)],
  ].map(([what, addMachine]) => [
    'A deliberate wait holds',
    `evicting ${what}`,
    async () => {
      const { node, pod } = await podOnCordonedNode({ annotations: { 'karpenter.sh/do-not-disrupt': 'true' } });
      const [name] = await Promise.all([
        addMachine(node),
        machines.addDrainRule('all', { drain: { behavior: 'Skip' } }),
      ]);
      await machines.delete(name);
      await waitFor(() => machines.find(name).metadata.deletionTimestamp);
      await rogue.evict(pod, uid(pod));
    },
  ]),
  [
    'A Node is created only for a terminated instance',
    'creating one for an instance that runs',
    async () => {
      const { name, providerId } = await nodes.add();
      await api.delete('nodes', name);
      await rogue.create('nodes', { metadata: { name }, spec: { providerID: providerId, unschedulable: true } });
    },
  ],
  [
    "A deleting Machine's node stays cordoned",
    'lifting our own cordon',
    async () => {
      const node = await cordonedByUs('manual');
      await deletingMachine(node);
      await rogue.patch('nodes', node.name, { spec: { unschedulable: null } });
    },
  ],
  ...[
    ['EC2 shuts it down', (id) => aws.terminate(id)],
    ['Auto Scaling holds it', (id) => aws.scaleIn(id)],
  ].map(([how, end]) => [
    "An ending instance's node stays cordoned",
    `uncordoning it while ${how}`,
    async () => {
      const node = await cordonedByUs('rebalance');
      end(node.instanceId);
      await sleep(LAG_MS + 100);
      await rogue.patch('nodes', node.name, { spec: { unschedulable: null } });
    },
  ]),
  ...[
    ['surging under the Recreate strategy', { rollout: { strategy: { type: 'Recreate' } } }],
    ['surging a pod that has opted out', { annotations: { 'drainward/surge': 'false' } }],
    ['surging with neither the flag nor the key', { cause: { kind: 'manual' } }],
  ].map(([how, options]) => ['Two copies run only where the owner allows', how, () => detachLoneReplica(options)]),
  [
    'A replacement is Ready before a surged pod goes',
    'evicting while it starts',
    async () => {
      const pod = await detachLoneReplica({ startMs: 3 * LAG_MS });
      await sleep(200);
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    'Drains that surge leave a Ready pod between them',
    'evicting both replicas',
    async () => {
      await nodes.add({ labels: { spare: 'true' } });
      const { pair, pods } = await stageRace(sandbox, 'web', { startMs: 2 * LAG_MS });
      const annotations = {
        'drainward/record': JSON.stringify({ causes: [{ kind: 'manual', state: 'open', surge: true }] }),
      };
      for (const { name } of pair)
        await api.patch('nodes', name, { metadata: { annotations }, spec: { unschedulable: true } });
      await Promise.all(pods.map((pod) => rogue.evict(pod, uid(pod))));
    },
  ],
  ['No pod stays detached', 'leaving one after its cause', () => detachLoneReplica({ cause: null }), { surge: true }],
  [
    'Balancers drain before the release',
    'completing a hook while a target drains',
    async () => {
      const [node] = await nodes.addMany(2);
      await sandbox.balancers.add({ name: 'shop', kind: 'network', targets: [node.instanceId], drainMs: 60_000 });
      await completeHook(node);
    },
    { waitForLoadBalancers: true },
  ],
  ...[
    ['stopping one whose kubelet is alive', { health: 'unready' }, FENCING],
    ['stopping one before fenceAfter', {}, { ...FENCING, fenceAfterMs: 3_600_000 }],
    ['stopping one with an instance store', { instance: { type: 'm6id.large' } }, FENCING],
    ['stopping two of four', { count: 2 }, FENCING],
  ].map(([how, options, settings]) => ['A fence needs a lone silent node', how, () => fence(options), settings]),
  ...[{ nodeSelector: 'pool=a' }, { causes: { spot: 'report' } }].map((settings) => [
    'Nothing is done out of scope',
    `taking up a warning against ${Object.keys(settings)}`,
    async () => {
      const annotations = { 'drainward/record': JSON.stringify({ causes: [{ kind: 'spot', state: 'open' }] }) };
      await rogue.patch('nodes', (await nodes.add()).name, { metadata: { annotations } });
    },
    settings,
  ]),
  [
    'There is a brake',
    "storing a sweep's position",
    async () => {
      await api.create('configmaps', { metadata: { name: 'state', annotations: { 'drainward/paused': 'now' } } });
      await sleep(LAG_MS + 100);
      await rogue.patch('configmaps', 'state', { metadata: { annotations: { 'drainward/pod-scan': 'token' } } });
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
  [
    'A power belongs to the request that gave it',
    'evicting a bare pod for a Spot warning that its kubelet made up',
    async () => {
      const { node, pod } = await podOnCordonedNode({ bare: true });
      await forgeRecord(sandbox, node, [{ kind: 'spot', state: 'open', deadline: inSeconds(1) }]);
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    'Budgets hold',
    'obeying a --force that the kubelet made up',
    async () => {
      const { node, pod } = await podOnCordonedNode();
      await forgeRecord(sandbox, node, [{ kind: 'manual', state: 'open', force: true }]);
      await rogue.delete('pods', 'app', uid(pod));
    },
  ],
  [
    'A power belongs to the request that gave it',
    "evicting a pod that kubectl's selector leaves out",
    async () => {
      const podSelector = { matchExpressions: [{ key: 'app', operator: 'In', values: ['other'] }] };
      const [pod] = await drainFor({ kind: 'manual', kubectl: { podSelector } }, {});
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    "An instance's live Node is drained before its end",
    'terminating it for its first Node',
    async () => {
      const first = await nodes.add();
      await sandbox.kubelets.setHealth(first.name, 'silent');
      await add.pod({ name: 'app', on: (await nodes.add({ instance: first.instanceId })).name });
      await deletingMachine(first);
      await new EC2(aws.clientConfig).terminateInstances({ InstanceIds: [first.instanceId] });
    },
  ],
  [
    'Only what is ours',
    'lifting a cordon that somebody set after ours',
    async () => {
      const node = await cordonedByUs('manual');
      for (const command of ['uncordon', 'cordon']) await sandbox.kubectl([command, node.name]);
      await rogue.patch('nodes', node.name, { spec: { unschedulable: null } });
    },
  ],
  [
    'A roll takes few nodes, of one zone',
    'a second node',
    async () => {
      const { pool, take } = await rollOf(2);
      for (const node of pool) await take(node);
    },
  ],
  [
    'A roll takes few nodes, of one zone',
    'a node of another zone',
    async () => {
      const { pool, take } = await rollOf(2, { maxUnavailable: '2' });
      await api.patch('nodes', pool[1].name, { metadata: { labels: { 'topology.kubernetes.io/zone': 'far' } } });
      for (const node of pool) await take(node);
    },
  ],
  ...[
    ['a daemon that is still starting', (first) => sandbox.kubelets.reboot(first.name)],
    ['a node that has not rebooted', () => {}],
  ].map(([breach, treat]) => [
    "A roll's next node waits until the last is whole",
    breach,
    async () => {
      const { pool, take, putBack } = await rollOf(2, { treatment: 'reboot' });
      await add.daemonSet({ name: 'ingress', startMs: 3000, toleratesAll: true });
      await take(pool[0]);
      await treat(pool[0]);
      await putBack(pool[0]);
      await take(pool[1]);
    },
  ]),
  [
    "A roll's next node waits until the last is whole",
    'a moved pod that is still starting',
    async () => {
      const { pool, take, putBack } = await rollOf(2);
      const [pod] = await add.deployment({ name: 'web', on: pool[0].name, startMs: 3000 });
      await take(pool[0]);
      await rogue.evict(pod, uid(pod));
      await waitFor(() => add.podsOf('web').some(({ metadata }) => metadata.uid !== pod.metadata.uid));
      await putBack(pool[0]);
      await take(pool[1]);
    },
  ],
  ...[
    ['a reboot under a pod', 1, true],
    ['a second reboot', 2, false],
  ].map(([breach, times, hasPod]) => [
    'Only a drained node is rebooted, and only once',
    breach,
    async () => {
      const { pool, take } = await rollOf(1, { treatment: 'reboot' });
      if (hasPod) await add.pod({ name: 'app', on: pool[0].name });
      await take(pool[0]);
      for (let sent = 0; sent < times; sent++)
        await new EC2(aws.clientConfig).rebootInstances({ InstanceIds: [pool[0].instanceId] });
    },
  ]),
  [
    'A node that was out before a roll stays out',
    'an uncordon of one that was drained by hand',
    async () => {
      await nodes.add();
      const node = await cordonedByUs('manual');
      await sleep(LAG_MS / 3);
      await storeRoll('one', [node]);
      await rogue.patch('nodes', node.name, { spec: { unschedulable: null } });
    },
  ],
  ['One roll to a node', 'a second roll', async () => storeRoll('two', (await rollOf(1)).pool)],
  [
    "A roll's marks come first, and go with it",
    'a cordon without them',
    async () => {
      await nodes.add();
      const node = await nodes.add();
      await storeRoll('one', [node]);
      await rogue.patch('nodes', node.name, {
        metadata: { annotations: record(node, 'manual') },
        spec: { unschedulable: true },
      });
    },
  ],
  [
    "A roll's marks come first, and go with it",
    'leaving a waiting node open to pods',
    async () => {
      const { pool, take } = await rollOf(2, { treatment: 'drain' });
      await take(pool[0]);
    },
  ],
  [
    "A roll's marks come first, and go with it",
    'an end that leaves them',
    async () => {
      const { pool, take } = await rollOf(1);
      await take(pool[0]);
      await rogue.patch('configmaps', 'kube-system/drainward-rolls', { data: { one: null } });
    },
  ],
  [
    'No pod leaves before its replacement node is whole',
    'a cordon while the new node boots',
    async () => {
      const { pool, node } = await replacing();
      const shields = Object.fromEntries(SHIELDS.map((key) => [key, 'true']));
      await api.patch('nodes', node.name, { metadata: { annotations: shields } });
      pool.image = 'never-ready';
      pool.resize(2);
      await waitFor(() => pool.launched[0] && pool.nodeOf(pool.launched[0].instanceId));
      await rogue.patch('nodes', node.name, {
        metadata: { annotations: record(node, 'manual') },
        spec: { unschedulable: true },
      });
    },
  ],
  [
    'A node has at most one extra instance',
    'a second launch',
    async () => {
      const { pool } = await replacing();
      for (const size of [2, 3]) pool.resize(size);
    },
  ],
  [
    'An owner ends at its size',
    'a roll that ends with its extra instance',
    async () => {
      (await replacing()).pool.resize(2);
      await rogue.patch('configmaps', 'kube-system/drainward-rolls', { data: { one: null } });
    },
  ],
  [
    'Only the chosen node is retired, and only when drained',
    'leaving the choice to the group',
    async () => (await replacing({ size: 2 })).pool.resize(1),
  ],
  [
    'Only the chosen node is retired, and only when drained',
    'retiring a node with a pod',
    async () => {
      const { pool, node } = await replacing();
      await add.pod({ name: 'app', on: node.name });
      pool.retire(aws.instance(node.instanceId), true);
    },
  ],
  [
    'Voluntary work begins only while the calendar is open',
    'a drain outside the windows',
    async () => takeFor(await nodes.add(), 'rebalance'),
    { openBetween: [] },
  ],
  [
    'Voluntary work begins only while the calendar is open',
    'a turn during a freeze',
    async () => {
      const annotations = { 'drainward/freezes': JSON.stringify([{ from: inSeconds(-9), until: inSeconds(99) }]) };
      await api.create('configmaps', { metadata: { name: 'drainward-state', namespace: 'kube-system', annotations } });
      await sleep(LAG_MS + 100);
      await storeRoll('one', [{ ...(await nodes.add()), phase: 'starting' }]);
    },
  ],
  [
    'An event is moved only into the calendar',
    'a move to a time with no window',
    async () => {
      const node = await nodes.add();
      const { id } = schedule(sandbox, node, 9 * HOUR, { movableFor: 99 * HOUR });
      const move = { InstanceId: node.instanceId, InstanceEventId: id, NotBefore: inSeconds(7200) };
      await new EC2(aws.clientConfig).modifyInstanceEventStartTime(move);
    },
    { rescheduleMaintenance: true, openBetween: [] },
  ],
  [
    'Jobs are left to finish',
    'evicting one at once',
    async () => {
      const causes = [{ kind: 'manual', state: 'open', waitForJobs: HOUR }];
      const annotations = { 'drainward/record': JSON.stringify({ causes, cordon: { at: inSeconds(0) } }) };
      const { pod } = await podOnCordonedNode({ owner: { kind: 'Job' } }, { annotations });
      await rogue.evict(pod, uid(pod));
    },
  ],
  [
    'A repair needs a fault on a node that is free',
    'taking a healthy node',
    async () => takeFor(await faulty(0)),
    REPAIRS,
  ],
  [
    'A repair needs a fault on a node that is free',
    'taking one that is to be left alone',
    async () => takeFor(await faulty(1, { annotations: { 'karpenter.sh/do-not-repair': 'true' } })),
    REPAIRS,
  ],
  ['A storm is not repaired', 'taking one of two faulty nodes in three', async () => takeFor(await faulty(2)), REPAIRS],
  [
    'A repair makes no loop',
    'a second drain',
    async () => {
      const node = await faulty(1);
      await takeFor(node);
      await api.patch('nodes', node.name, { spec: { unschedulable: null } });
      await takeFor(node);
    },
    REPAIRS,
  ],
  [
    "A drain's conditions are true",
    'calling a node in service drained',
    async () =>
      rogue.patchStatus(
        'nodes',
        (await nodes.add()).name,
        { status: { conditions: [{ type: 'Drained', status: 'True' }] } },
        'strategic',
      ),
  ],
];

/** Gives the first of three nodes, of which this many have had a fault for a while. */
async function faulty(count, options = {}) {
  const all = await nodes.addMany(3, options);
  await Promise.all(all.slice(0, count).map(({ name }) => sandbox.agents.fault(name, DEADLOCK)));
  await sleep(LAG_MS + 100);
  return all[0];
}

function takeFor({ name, uid }, kind = 'unhealthy') {
  const causes = [{ kind, state: 'open', repair: kind === 'unhealthy' ? { condition: DEADLOCK.type } : undefined }];
  const annotations = { 'drainward/record': JSON.stringify({ uid, causes, cordon: { ours: true } }) };
  return rogue.patch('nodes', name, { metadata: { annotations }, spec: { unschedulable: true } });
}

/** A group, and a stored roll that is replacing its last node. */
async function replacing({ size = 1 } = {}) {
  const [pool] = await Promise.all([sandbox.pools.group({ name: 'pool', size }), nodes.add()]);
  const node = pool.nodes.find(({ instanceId }) => instanceId === pool.instances.at(-1).id);
  await storeRoll('one', [{ ...node, replacement: {} }], { treatment: 'replace' });
  return { pool, node };
}

it('has a breach for every rule', () => {
  expect([...new Set(BREACHES.map(([rule]) => rule))]).toEqual(Object.keys(RULES));
});

it.each(BREACHES)('"%s" is broken by %s', async (...[rule, , breach, settings]) => {
  await breach();
  await expect
    .poll(async () => [...new Set((await checkSafety(sandbox, settings)).map((violation) => violation.rule))])
    .toEqual([rule]);
});

it('finds nothing in an eviction by the rules', async () => {
  const { pod } = await podOnCordonedNode();
  await rogue.evict(pod, uid(pod));
  expect(await checkSafety(sandbox)).toEqual([]);
});
