import { expect, it } from 'vitest';
import { Api } from '../../sandbox/api/client.js';
import { PRE_DRAIN, SKIP_DRAIN } from '../../sandbox/machines/cluster-api.js';
import { TERMINATION_TIME } from '../../sandbox/machines/karpenter.js';
import { OUR_HOOK } from '../../sandbox/safety/machine-rules.js';
import { AWAITS_TURN, SHIELDS } from '../../sandbox/safety/roll-rules.js';
import { HAS_POLICIES, installAccount, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, otherMachines: 'v1beta2', owners: true, installed: false });
const { sandbox, nodes, openshift, api } = world;
const { machines } = sandbox;

const OPENSHIFT = '/apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machines';
const CLUSTER_API = '/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machines';
const SET = '/apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machinesets/set';
const DEPLOYMENT = '/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machinedeployments/deployment';
const DELETE_FIRST = 'machine.openshift.io/delete-machine';
const CLAIMS = '/apis/karpenter.sh/v1/nodeclaims';
const STATUS = '/api/v1/nodes/bare/status';
const ROLLS = '/api/v1/namespaces/kube-system/configmaps/drainward-rolls';
const CLUSTER_API_LISTS = [
  '/apis/cluster.x-k8s.io/v1beta2/machinedrainrules',
  '/apis/cluster.x-k8s.io/v1beta2/clusters',
  '/apis/infrastructure.cluster.x-k8s.io/v1beta2/awsmachines',
  '/api/v1/namespaces',
];
const OURS = { name: 'drainward', owner: 'drainward' };
const annotate = (key, value = 'x') => ({ metadata: { annotations: { [key]: value } } });
const hooks = (...preDrain) => ({ spec: { lifecycleHooks: { preDrain } } });
const awaiting = (effect) => ({ spec: { taints: [{ key: AWAITS_TURN, value: 'a', effect }] } });
const finalizers = (...names) => ({ metadata: { finalizers: names } });

/** Each write, and the keys without which the account may not make it. With none, it never may. */
const WRITES = [
  ['add our hook', `${OPENSHIFT}/plain`, hooks(OURS), ['machineHook']],
  ['remove our hook', `${OPENSHIFT}/hooked`, hooks(), []],
  ['add another hook', `${OPENSHIFT}/plain`, hooks({ name: 'Other', owner: 'drainward' })],
  ['change the providerID', `${OPENSHIFT}/plain`, { spec: { providerID: 'aws:///a/i-1' } }],
  ['keep a Node', '/api/v1/nodes/bare', finalizers('drainward/volumes'), []],
  ['say that a Node is drained', STATUS, { status: { conditions: [{ type: 'Drained', status: 'True' }] } }, []],
  ['say that it is not Ready', STATUS, { status: { conditions: [{ type: 'Ready', status: 'False' }] } }],
  ['change its capacity', STATUS, { status: { capacity: { cpu: '1' } } }],
  ['label it through its status', STATUS, { metadata: { labels: { a: 'b' } } }],
  ['put any other finalizer on a Node', '/api/v1/nodes/bare', finalizers('example.com/keep')],
  ["add Cluster API's hook", `${CLUSTER_API}/leaving`, annotate(OUR_HOOK), ['machineHook', 'cluster-api']],
  ["remove Cluster API's hook", `${CLUSTER_API}/live`, annotate(OUR_HOOK, null), []],
  ["remove another owner's", `${CLUSTER_API}/live`, annotate(`${PRE_DRAIN}/backup`, null)],
  ["skip Cluster API's drain", `${CLUSTER_API}/leaving`, annotate(SKIP_DRAIN), ['cluster-api']],
  ["remove a deleting Machine's finalizer", `${CLUSTER_API}/leaving`, finalizers(), ['cluster-api']],
  ["remove a live Machine's finalizer", `${CLUSTER_API}/live`, finalizers()],
  ["set Karpenter's time", `${CLAIMS}/claim`, annotate(TERMINATION_TIME), ['karpenter']],
  ["remove a deleting claim's finalizer", `${CLAIMS}/claim`, finalizers(), ['karpenter']],
  ["remove Karpenter's from a deleting Node", '/api/v1/nodes/going', finalizers(), ['karpenter']],
  ["remove Karpenter's from a live Node", '/api/v1/nodes/staying', finalizers()],
  ['keep the autoscaler off a Node', '/api/v1/nodes/bare', annotate(SHIELDS[0], 'true'), ['remoteRolls']],
  [
    'keep repairers off a Node',
    '/api/v1/nodes/bare',
    { metadata: { labels: { [SHIELDS[2]]: 'true' } } },
    ['remoteRolls'],
  ],
  [
    'keep them off a Machine',
    `${CLUSTER_API}/live`,
    annotate('cluster.x-k8s.io/skip-remediation', 'drainward/a'),
    ['remoteRolls', 'cluster-api'],
  ],
  ['mark a Node as awaiting its turn', '/api/v1/nodes/bare', awaiting('PreferNoSchedule'), ['remoteRolls']],
  ['give that taint a harsher effect', '/api/v1/nodes/bare', awaiting('NoExecute')],
  ['mark a Machine to be deleted first', `${OPENSHIFT}/plain`, annotate(DELETE_FIRST, 'drainward/a'), ['remoteRolls']],
  ['take that mark off', `${OPENSHIFT}/set-1`, annotate(DELETE_FIRST, null), []],
  ["take the autoscaler's off", `${OPENSHIFT}/set-2`, annotate(DELETE_FIRST, null)],
  ['give a MachineSet one more', SET, { spec: { replicas: 3 } }, ['remoteRolls']],
  ['give it two fewer', SET, { spec: { replicas: 0 } }],
  ['change its template', SET, { spec: { template: { metadata: { labels: { a: 'b' } } } } }],
  ['give a MachineDeployment one more', DEPLOYMENT, { spec: { replicas: 1 } }, ['remoteRolls', 'cluster-api']],
  ['pause it', DEPLOYMENT, { spec: { paused: true } }],
  ["store a roll's progress", ROLLS, { data: { a: '{}' } }, ['remoteRolls']],
  ['set any other annotation on a claim', `${CLAIMS}/claim`, annotate('karpenter.sh/do-not-disrupt')],
];

async function accountWith(config) {
  const { server, ca } = sandbox.plane;
  const account = new Api({ server, ca, ...(await installAccount(sandbox, config)) });
  world.onCleanup(() => account.close());
  return account;
}

async function expectPowers(account, writes, keys) {
  const answer = async ([what, path, patch]) =>
    `${what}: ${(await account.send('PATCH', `${path}?dryRun=All`, patch, `application/${path === STATUS ? 'strategic-' : ''}merge-patch+json`)).status}`;
  await expect
    .poll(() => Promise.all(writes.map(answer)))
    .toEqual(writes.map(([what, , , needs]) => `${what}: ${needs?.every((key) => keys.includes(key)) ? 200 : 403}`));
}

it
  .runIf(HAS_POLICIES)
  .each([
    [[]],
    [['machineHook']],
    [['cluster-api']],
    [['karpenter']],
    [['machineHook', 'remoteRolls', 'cluster-api', 'karpenter']],
  ])('install with %j grants those powers and no other', async (keys) => {
  const [bare, going, staying] = await Promise.all(['bare', 'going', 'staying'].map((name) => nodes.add({ name })));
  await Promise.all([
    openshift.addMachine({ name: 'plain' }),
    openshift.addMachine({ name: 'hooked', hooks: { preDrain: [OURS] } }),
    machines.addClusterApiMachine(bare, {
      name: 'live',
      annotations: { [OUR_HOOK]: 'drainward', [`${PRE_DRAIN}/backup`]: 'them' },
    }),
    machines.addClusterApiMachine(going, { name: 'leaving' }).then(() => machines.delete('leaving')),
    machines
      .addNodeClaim(going, { name: 'claim' })
      .then(() => Promise.all([machines.delete('claim'), api.delete('nodes', 'going')])),
    machines.addNodeClaim(staying),
    sandbox.pools.machineSet({ name: 'set', size: 2 }),
    sandbox.pools.machineDeployment({ name: 'deployment', size: 0 }),
  ]);
  await api.patch('machines', 'openshift-machine-api/set-1', annotate(DELETE_FIRST, 'drainward/a'));
  await api.patch('machines', 'openshift-machine-api/set-2', annotate(DELETE_FIRST, 'true'));
  const config = {
    machineHook: keys.includes('machineHook'),
    remoteRolls: keys.includes('remoteRolls'),
    machineKinds: ['openshift', ...keys.filter((key) => !['machineHook', 'remoteRolls'].includes(key))],
  };
  const account = await accountWith(config);
  await expectPowers(account, WRITES, keys);
  const lists = await Promise.all(CLUSTER_API_LISTS.map(async (path) => (await account.send('GET', path)).status));
  expect(lists).toEqual(CLUSTER_API_LISTS.map(() => (keys.includes('cluster-api') ? 200 : 403)));
});

it.runIf(HAS_POLICIES)('the account may create only an empty Node that is out of service', async () => {
  const account = await accountWith({});
  const taints = [{ key: 'node.kubernetes.io/out-of-service', value: 'drainward', effect: 'NoSchedule' }];
  const empty = { metadata: { name: 'lost' }, spec: { providerID: 'aws:////i-1', unschedulable: true, taints } };
  const others = [
    { spec: { ...empty.spec, unschedulable: false } },
    { spec: { ...empty.spec, taints: [] } },
    { spec: { ...empty.spec, podCIDR: '10.0.0.0/24' } },
    { metadata: { name: 'lost', labels: { 'node-role.kubernetes.io/control-plane': '' } } },
    { status: { conditions: [{ type: 'Ready', status: 'True' }] } },
  ];
  const answers = await Promise.all(
    [{}, ...others].map((changes) => account.send('POST', '/api/v1/nodes?dryRun=All', { ...empty, ...changes })),
  );
  expect(answers.map(({ status }) => status)).toEqual([201, ...others.map(() => 403)]);
});

it.runIf(HAS_POLICIES).each([[[]], [['surge']]])('install with %j allows only those changes to a pod', async (keys) => {
  const on = (await nodes.add()).name;
  const [owner, stranger] = [1, 2].map((number) => ({
    apiVersion: 'example.com/v1',
    kind: 'ReplicaSet',
    name: 'web',
    uid: `uid-${number}`,
  }));
  await Promise.all([
    world.add.pod({ name: 'attached', on, labels: { 'pod-template-hash': 'abc' }, owner }),
    world.add.pod({
      name: 'detached',
      on,
      annotations: { 'drainward/hash': 'abc' },
      owner: { ...owner, controller: false },
    }),
  ]);
  const [attached, detached] = ['attached', 'detached'].map((name) => `/api/v1/namespaces/default/pods/${name}`);
  const surge = (label, annotation, reference = owner, labels = {}) => ({
    metadata: {
      labels: { 'pod-template-hash': label, ...labels },
      annotations: { 'drainward/hash': annotation },
      ownerReferences: [{ ...reference, controller: label !== null }],
    },
  });
  const account = await accountWith({ surge: keys.includes('surge') });
  await expectPowers(
    account,
    [
      ['detach', attached, surge(null, 'abc'), ['surge']],
      ['put back', detached, surge('abc', null), []],
      ['detach, and lose the hash', attached, surge(null, null)],
      ['detach, and keep another hash', attached, surge(null, 'xyz')],
      ['detach, and change a label', attached, surge(null, 'abc', owner, { app: 'other' })],
      ['put back with another hash', detached, surge('xyz', null)],
      ['put back to another owner', detached, surge('abc', null, stranger)],
      ['change the stored hash', detached, annotate('drainward/hash')],
      ['drop the owner', attached, { metadata: { ownerReferences: [] } }],
    ],
    keys,
  );
  const listed = async (path) => (await account.send('GET', path)).status === 200;
  const lists = ['/api/v1/persistentvolumeclaims', '/apis/networking.k8s.io/v1/networkpolicies'];
  expect(await Promise.all(lists.map(listed))).toEqual(lists.map(() => keys.includes('surge')));
});
