import pLimit from 'p-limit';
import { expect, it } from 'vitest';
import { rebalanceEvent, spotWarningEvent, stateChangeEvent } from '../../sandbox/aws/events.js';
import { Handlers } from '../../sandbox/deployment/handlers.js';
import { ROOT } from '../../scripts/bundles.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { END_STATES, endState, FLOWS, prepareFlows, stageNode } from '../support/flows.js';
import { names, useSandbox } from '../support/sandbox.js';
import { timingsEnv } from '../support/timings.js';

// In a cluster of more than 20 nodes, a drain reads only a part. Every rule must hold on that part.
const world = await useSandbox({ installed: { surge: true } });
const { sandbox, aws, api, add, nodes, cli, handle } = world;

const RESERVED = { taints: [{ key: 'gpu', effect: 'NoSchedule' }] };
let count = 0;

/** Nodes are listed by name, so the first that are added make the sample. The VPC has its own domain, unknown to EC2. */
function addNode(options = {}) {
  const host = `ip-10-0-${100 + Math.floor(++count / 100)}-${100 + (count % 100)}`;
  return nodes.add({ name: `${host}.example.com`, instance: { privateDnsName: `${host}.ec2.internal` }, ...options });
}
const addNodes = (length, options = {}) => pLimit(8).map(Array.from({ length }), () => addNode(options));

/** The lists that grow with the cluster. */
async function wholeLists() {
  const isWhole = /^\/apis?\/(.*\/)?v1\/(nodes|pods|poddisruptionbudgets|volumeattachments)\?limit=250$/;
  return (await world.requests()).filter(({ uri }) => isWhole.test(uri)).map(({ resource }) => resource);
}

async function addDatabase({ name: on }) {
  const [claim] = await Promise.all([add.claim(), add.namespace('shop')]);
  await add.pod({ name: 'plugin', on, owner: { kind: 'DaemonSet' }, annotations: { 'sandbox/csi-plugin': 'true' } });
  await add.pod({ name: 'db', on, claims: [claim] });
  await add.deployment({ name: 'web', namespace: 'shop', on, replicas: 2, startMs: 300 });
  await add.budget({ name: 'web', namespace: 'shop', maxUnavailable: 1 });
}
const attachmentsOn = ({ name }) => sandbox.view.attachments.all().filter(({ spec }) => spec.nodeName === name);

it.each([
  ['by hand', (node) => cli(['drain', node.name]).then((run) => expect(run).toExitWith(0))],
  [
    'for a Spot warning in the functions',
    async (node) => {
      const handlers = new Handlers(sandbox, `${ROOT}/dist`, { env: timingsEnv() });
      world.onCleanup(() => handlers.stop());
      await handlers.intake.invoke(spotWarningEvent(node.instanceId));
      await handlers.settle();
    },
  ],
])('drains %s without any list of the whole cluster, and still heeds budgets and volumes', async (_, drain) => {
  const node = (await addNodes(30)).at(-1);
  await addDatabase(node);
  sandbox.attacher.detachMs = 3000;
  await drain(node);
  expect([await world.podsOn(node), attachmentsOn(node)]).toEqual([['plugin'], []]);
  expect(await wholeLists()).toEqual([]);
});

it.each(['hook', 'dead-instance', 'surge'])('the %s flow ends as it does in a small cluster', async (flow) => {
  world.configure({ surge: true, clusterName: 'sandbox' });
  await Promise.all([addNodes(25), prepareFlows({ ...sandbox, openshift: { machineController: { start() {} } } })]);
  const node = await stageNode(sandbox, flow);
  expect(await handle(await FLOWS[flow](sandbox, node))).toExitWith(0);
  await expect.poll(() => endState(sandbox, node)).toEqual(END_STATES[flow]);
});

it('waits for an attachment that neither a pod nor the Node knows of', async () => {
  world.configure({ volumeDetachTimeout: '2s' });
  const node = (await addNodes(25)).at(-1);
  const spec = { attacher: 'ebs.csi.aws.com', nodeName: node.name, source: { persistentVolumeName: 'orphan' } };
  await api.create('volumeattachments', { metadata: { name: 'leaked' }, spec });
  expect((await cli(['drain', node.name, '--json'])).json.results).toMatchObject([
    { outcome: 'drained', notes: [{ kind: 'volume-left', object: 'volumeattachment/leaked' }] },
  ]);
});

it('finds a Node that is named after its instance without asking EC2', async () => {
  const named = () => {
    const { id } = aws.addInstance();
    return nodes.add({ name: `${id}.ec2.internal`, instance: id });
  };
  const all = await pLimit(8).map(Array.from({ length: 25 }), named);
  const node = all.toSorted((a, b) => (a.name < b.name ? -1 : 1)).at(-1);
  expect(await handle(spotWarningEvent(node.instanceId))).toExitWith(0);
  expect([await world.isCordoned(node), await wholeLists(), world.calls('DescribeInstances')]).toEqual([true, [], []]);
});

it.each([
  ["its likely name is another instance's Node", () => {}],
  ['EC2 does not answer', () => aws.failNext('DescribeInstances', 'hang', 100)],
])('goes by providerID when %s', async (_, spoil) => {
  const namesake = (await addNodes(25)).at(-1);
  const node = await nodes.add({ instance: { privateDnsName: namesake.name } });
  spoil();
  expect(await handle(spotWarningEvent(node.instanceId))).toExitWith(0);
  expect([await world.isCordoned(node), await world.isCordoned(namesake)]).toEqual([true, false]);
});

it('drains the Node whose kubelet is alive, though a silent one has the likely name', async () => {
  const stale = (await addNodes(25)).at(-1);
  await sandbox.kubelets.setHealth(stale.name, 'silent');
  const live = await nodes.add({ instance: stale.instanceId });
  await add.pod({ name: 'app', on: live.name });
  expect(await handle(spotWarningEvent(stale.instanceId))).toExitWith(0);
  expect(names(await world.removals())).toEqual(['app']);
});

it("lists the Nodes to rule out another cluster's warning, but not for the start of an instance", async () => {
  world.configure({ clusterName: 'sandbox' });
  await addNodes(25);
  const { id } = aws.addInstance({
    tags: { 'kubernetes.io/cluster/other': 'owned' },
    privateDnsName: 'ip-10-9-9-9.ec2.internal',
  });
  const results = async (event) => (await handle(event, '--json')).json.results;
  expect([await results(stateChangeEvent(id, 'running')), await wholeLists()]).toMatchObject([
    [{ outcome: 'ignored' }],
    [],
  ]);
  expect([await results(spotWarningEvent(id)), await wholeLists()]).toMatchObject([
    [{ outcome: 'ignored' }],
    ['nodes'],
  ]);
});

it('calls no node the last one because of the sample, and still protects the one that is', async () => {
  await addNodes(22, RESERVED);
  const [first, second] = await addNodes(2);
  expect(await cli(['drain', first.name])).toExitWith(0);
  expect(await cli(['drain', second.name])).toExitWith(4);
  expect(await world.isCordoned(second)).toBe(false);
});

it('takes the share of voluntary drains from the whole cluster, and keeps it exactly when events race', async () => {
  world.configure({ rebalance: 'drain', maxVoluntaryDrains: '10%' });
  const racing = (await addNodes(40)).slice(-6);
  const runs = racing.map(({ instanceId }) => world.startHandling(rebalanceEvent(instanceId)));
  await expect.poll(() => runs.map(({ status }) => status).sort()).toEqual([0, 0, 0, 0, undefined, undefined]);
  await Promise.all(runs.filter(({ status }) => status !== 0).map((run) => stopAt(run, blockedBy('no-place'))));
  expect((await Promise.all(racing.map(world.isCordoned))).filter(Boolean)).toHaveLength(4);
});

it('sees a hibernation that the sample does not show', async () => {
  const asleep = (await addNodes(45)).slice(20);
  await add.pod({ name: 'app', on: asleep[0].name });
  for (const { instanceId } of asleep) aws.setState(instanceId, 'stopped');
  expect((await handle(stateChangeEvent(asleep[0].instanceId, 'stopped'), '--json')).json.results).toMatchObject([
    { outcome: 'reported' },
  ]);
  expect(await world.removals()).toEqual([]);
});
