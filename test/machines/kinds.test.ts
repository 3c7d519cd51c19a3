import { describe, expect, it } from 'vitest';
import { TERMINATION_TIME } from '../../sandbox/machines/karpenter.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { EXCLUSION, names, useSandbox } from '../support/sandbox.js';
import { ALL_KINDS, testClusterApi } from './cluster-api-cases.js';

const world = await useSandbox({ openshift: true, otherMachines: 'v1beta2', installed: ALL_KINDS });
const { sandbox, aws, api, add, nodes, openshift, cli, start, configure, writes, calls } = world;
const { machines } = sandbox;

const stateOf = ({ instanceId }) => aws.instance(instanceId).state;
const subjectOf = async (...targets) => (await cli(['status', ...targets, '--json'])).json.status.subjects[0];
const kinds = (blockers) => blockers.map(({ kind }) => kind);

describe('Cluster API', () => {
  testClusterApi(world);

  it('a Machine in a management cluster is out of reach, not gone', async () => {
    const [node] = await Promise.all([nodes.add({ annotations: { 'cluster.x-k8s.io/machine': 'far' } }), nodes.add()]);
    const run = await cli(['finish', node.name]);
    expect(run).toExitWith(4);
    expect(run.stdout).toContain('belongs to machine.cluster.x-k8s.io/far, which cannot be seen from here');
    expect(kinds((await subjectOf(node.name)).notes)).toEqual(['machine-out-of-reach']);
    expect(await writes()).toEqual([]);
  });

  it("a management cluster leaves other clusters' Machines alone, though they have no Node here", async () => {
    configure({ ...ALL_KINDS, machineHook: false, stuckAfter: '0s', takeOverAfter: '0s' });
    const [own] = await nodes.addMany(2);
    const { id } = aws.addInstance({ tags: { 'kubernetes.io/cluster/tenant': 'owned' } });
    await machines.addClusterApiMachine(own);
    await machines.addClusterApiMachine(
      { providerId: `aws:///us-east-1a/${id}` },
      { name: 'tenant-0', clusterName: 'tenant' },
    );
    await machines.delete('tenant-0');
    expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');
    const run = await cli(['finish', 'tenant-0']);
    expect(run).toExitWith(4);
    expect(run.text).toContain('belongs to another cluster');
    expect(await writes()).toEqual([]);
  });

  it('of two twins, only the one in charge is written', async () => {
    configure({ ...ALL_KINDS, machineHook: false, stuckAfter: '0s' });
    const [node] = await Promise.all([nodes.add(), nodes.add(), add.namespace('openshift-cluster-api')]);
    await machines.addClusterApiMachine(node, { name: 'twin', namespace: 'openshift-cluster-api' });
    await machines.delete('twin');
    await openshift.deleteMachine(await openshift.addMachine({ node, name: 'twin' }));
    const run = start(['sweep']);
    await expect.poll(() => run.text).toContain('waits for the machine controller');
    expect(
      (await writes()).filter(({ resource }) => resource === 'machines').map(({ namespace }) => namespace),
    ).toEqual(['openshift-machine-api']);
  });
});

describe('Karpenter', () => {
  async function claimed(options = {}) {
    configure({ machineKinds: ['karpenter'], overdueAfter: '1s', stuckAfter: '0s' });
    const [node] = await Promise.all([nodes.add(options), nodes.add()]);
    return { node, claim: await machines.addNodeClaim(node) };
  }

  it('a volume that never detaches gets the termination time, and Karpenter does the rest', async () => {
    const { node, claim } = await claimed();
    configure({ volumeDetachTimeout: '2s' });
    const [data] = await Promise.all([add.claim(), add.csiPlugin({ toleratesAll: true })]);
    await add.pod({ name: 'db', on: node.name, claims: [data] });
    sandbox.attacher.failDetach(sandbox.view.attachments.all()[0].spec.source.persistentVolumeName);
    machines.karpenter.start();
    await api.delete('nodes', node.name);
    await expect.poll(() => world.podsOn(node)).not.toContain('db');
    await world.linger(1000);
    expect(stateOf(node)).toBe('running');

    expect(await cli(['sweep'])).toExitWith(0);
    await expect
      .poll(async () => [machines.find(claim), await world.read(node), stateOf(node)])
      .toEqual([undefined, undefined, 'terminated']);
    expect(JSON.stringify(await writes())).toContain(TERMINATION_TIME);
    expect(calls('TerminateInstances')).toEqual([]);
  });

  it('a budget holds the lever, which would override it; status and the blockers name Karpenter, and undo leaves its marks', async () => {
    const { node, claim } = await claimed();
    await add.pod({ name: 'ledger', on: node.name });
    await add.budget({ name: 'ledger', minAvailable: 1 });
    machines.karpenter.start();
    await machines.delete(claim);
    await expect.poll(async () => (await world.read(node)).metadata.labels[EXCLUSION]).toBe('karpenter');
    const run = await stopAt(start(['sweep']), blockedBy('budget'));
    expect(run.stdout).toMatch(/also being drained by Karpenter/);
    const subject = await subjectOf();
    expect([subject.machine.machineKind, kinds(subject.blockers), kinds(subject.notes)]).toEqual([
      'karpenter',
      ['budget'],
      ['other-drainer'],
    ]);

    expect(await cli(['undo', `nodeclaim/${claim}`])).toExitWith(0);
    const { metadata, spec } = await world.read(node);
    expect([metadata.labels[EXCLUSION], spec.taints.map(({ key }) => key)]).toEqual([
      'karpenter',
      expect.arrayContaining(['karpenter.sh/disrupted']),
    ]);
    expect(machines.find(claim).metadata.annotations[TERMINATION_TIME]).toBeUndefined();
  });

  it('with Karpenter down, the instance ends first, and then the Node and the claim', async () => {
    const { node, claim } = await claimed();
    await add.pod({ name: 'app', on: node.name });
    await machines.delete(claim);
    const run = await cli(['finish', claim, '--take-over']);
    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(
      /evicted.*terminated i-.*deleted node.*karpenter.sh\/termination.*finalizer from nodeclaim/s,
    );
    expect([machines.find(claim), await world.read(node)]).toEqual([undefined, undefined]);
  });

  it("a stopped instance's Node is not deleted, since that would terminate it", async () => {
    const { node } = await claimed();
    await nodes.add();
    machines.karpenter.start();
    await add.pod({ name: 'app', on: node.name });
    aws.setState(node.instanceId, 'stopped');
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await world.podsOn(node), stateOf(node), (await world.read(node)).metadata.deletionTimestamp]).toEqual([
      [],
      'stopped',
      undefined,
    ]);
  });

  it("Auto Mode's instance is never terminated", async () => {
    const { claim } = await claimed({
      labels: { 'eks.amazonaws.com/compute-type': 'auto' },
      instance: { isManaged: true },
    });
    await machines.delete(claim);
    await stopAt(start(['finish', claim, '--take-over']), /blockers.md#(managed-instance|instance-unconfirmed)/);
    expect(calls('TerminateInstances')).toEqual([]);
  });

  it('a kind that is not in machineKinds is only reported, until a person asks; then a sweep carries on', async () => {
    const { node, claim } = await claimed();
    configure({ machineKinds: ['openshift'] });
    await add.pod({ name: 'app', on: node.name, stopMs: 1500 });
    await machines.delete(claim);
    expect(kinds((await cli(['sweep', '--json'])).json.findings)).toContain('machine-kind-off');
    expect((await cli(['plan', claim, '--json'])).json.plans[0].tiers).toHaveLength(1);
    expect(await writes()).toEqual([]);

    const run = start(['finish', claim, '--take-over']);
    await expect.poll(() => run.text).toContain('evicted');
    run.child.kill('SIGKILL');
    expect(await cli(['sweep'])).toExitWith(0);
    expect([machines.find(claim), stateOf(node)]).toEqual([undefined, 'terminated']);
  });
});

it("a managed node group's update is named, and its cordon outlives our undo", async () => {
  const [node] = await Promise.all([nodes.add({ labels: { 'eks.amazonaws.com/nodegroup': 'apps' } }), nodes.add()]);
  await add.pod({ name: 'ledger', on: node.name });
  await add.budget({ name: 'ledger', minAvailable: 1 });
  await stopAt(start(['drain', node.name]), blockedBy('budget'));
  await api.patch('nodes', node.name, { metadata: { labels: { [EXCLUSION]: 'true' } }, spec: { unschedulable: true } });
  await stopAt(start(['drain', node.name]), 'probably its managed node group');
  expect(kinds((await subjectOf()).notes)).toEqual(['other-drainer']);

  expect(await cli(['undo', node.name])).toExitWith(0);
  const { metadata, spec } = await world.read(node);
  expect([
    spec.unschedulable,
    metadata.labels[EXCLUSION],
    names(sandbox.view.podsOn(node.name).map((pod) => pod.metadata)),
  ]).toEqual([true, 'true', ['ledger']]);
});
