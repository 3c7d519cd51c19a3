import { expect, it } from 'vitest';
import { Api } from '../../sandbox/api/client.js';
import { PRE_DRAIN, SKIP_DRAIN } from '../../sandbox/machines/cluster-api.js';
import { TERMINATION_TIME } from '../../sandbox/machines/karpenter.js';
import { OUR_HOOK } from '../../sandbox/safety/machine-rules.js';
import { installAccount, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, otherMachines: 'v1beta2', installed: false });
const { sandbox, nodes, openshift, api } = world;
const { machines } = sandbox;

const OPENSHIFT = '/apis/machine.openshift.io/v1beta1/namespaces/openshift-machine-api/machines';
const CLUSTER_API = '/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machines';
const CLAIMS = '/apis/karpenter.sh/v1/nodeclaims';
const OURS = { name: 'drainward', owner: 'drainward' };
const annotate = (key, value = 'x') => ({ metadata: { annotations: { [key]: value } } });
const hooks = (...preDrain) => ({ spec: { lifecycleHooks: { preDrain } } });
const finalizers = (...names) => ({ metadata: { finalizers: names } });

/** Each write, and the keys without which the account may not make it. With none, it never may. */
const WRITES = [
  ['add our hook', `${OPENSHIFT}/plain`, hooks(OURS), ['machineHook']],
  ['remove our hook', `${OPENSHIFT}/hooked`, hooks(), []],
  ['add another hook', `${OPENSHIFT}/plain`, hooks({ name: 'Other', owner: 'drainward' })],
  ['change the providerID', `${OPENSHIFT}/plain`, { spec: { providerID: 'aws:///a/i-1' } }],
  ['keep a Node', '/api/v1/nodes/bare', finalizers('drainward/volumes'), []],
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
  ['set any other annotation on a claim', `${CLAIMS}/claim`, annotate('karpenter.sh/do-not-disrupt')],
];

it.each([[[]], [['machineHook']], [['cluster-api']], [['karpenter']], [['machineHook', 'cluster-api', 'karpenter']]])(
  'install with %j grants those powers and no other',
  async (keys) => {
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
    ]);
    const config = {
      machineHook: keys.includes('machineHook'),
      machineKinds: ['openshift', ...keys.filter((key) => key !== 'machineHook')],
    };
    const account = new Api({
      server: sandbox.plane.server,
      ca: sandbox.plane.ca,
      ...(await installAccount(sandbox, config)),
    });
    world.onCleanup(() => account.close());
    const answer = async ([what, path, patch]) =>
      `${what}: ${(await account.send('PATCH', `${path}?dryRun=All`, patch, 'application/merge-patch+json')).status}`;
    await expect
      .poll(() => Promise.all(WRITES.map(answer)))
      .toEqual(WRITES.map(([what, , , needs]) => `${what}: ${needs?.every((key) => keys.includes(key)) ? 200 : 403}`));
  },
);
