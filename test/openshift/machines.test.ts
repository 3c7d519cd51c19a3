import { describe, expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { MCO_DAEMON } from '../../sandbox/openshift/operators.js';
import { SETTLE } from '../../shared/decide/facts/nodes.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, byHand: true });
const { sandbox, aws, api, add, nodes, openshift, cli, configure, writes, calls } = world;

const SKIP_DRAIN = 'machine.openshift.io/exclude-node-draining';
const HOOK = [{ name: 'Backup', owner: 'storage-operator' }];
const stateOf = ({ instanceId }) => aws.instance(instanceId).state;
const outcomes = ({ json }) =>
  Object.fromEntries(json.results.map(({ target, outcome, blockers }) => [target, blockers[0]?.kind ?? outcome]));

async function deleting(options) {
  const name = await openshift.addMachine(options);
  await openshift.deleteMachine(name);
  return name;
}

describe('a stuck Machine', () => {
  it('is taken over after takeOverAfter, and goes only after its instance, its volume and its Node', async () => {
    configure({ overdueAfter: '1s', takeOverAfter: '2s' });
    const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
    await add.pod({ name: 'db', on: node.name, wedged: true, grace: 1, claims: [await add.claim()] });
    const machine = await deleting({ node });
    const run = await cli(['finish', `machine/${machine}`]);

    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(
      /evicted.*handed machine.*waits for the machine controller.*terminated i-.*out of service.*detached.*deleted node.*finalizer/s,
    );
    expect([openshift.machine(machine), await world.read(node), stateOf(node)]).toEqual([
      undefined,
      undefined,
      'terminated',
    ]);
  });

  it('is finished by one sweep in each of its odd states, and one that is held stops no other', async () => {
    configure({ stuckAfter: '0s', takeOverAfter: '0s' });
    const [failed, drainHooked, endHooked, finalized, master, migrated, foreign] = await Promise.all([
      ...Array.from({ length: 6 }, () => nodes.add()),
      nodes.add({ instance: { tags: { 'kubernetes.io/cluster/other': 'owned' } } }),
      nodes.add(),
      openshift.describe(),
    ]);
    const unjoined = aws.addInstance({ tags: CLUSTER_TAGS });
    const unrecorded = aws.addInstance({ tags: { ...CLUSTER_TAGS, Name: 'unrecorded' } });
    aws.setState(failed.instanceId, 'terminated');
    await add.pod({ name: 'kept', on: drainHooked.name });
    await Promise.all([
      deleting({ name: 'no-node', instanceId: unjoined.id }),
      deleting({ name: 'no-instance', phase: 'Provisioning' }),
      deleting({ name: 'unrecorded', phase: 'Provisioning' }),
      deleting({ name: 'forgotten', instanceId: 'i-0000000000000dead', phase: 'Failed' }),
      deleting({ name: 'unlisted', instanceId: 'i-0000000000000beef' }),
      deleting({ name: 'failed', node: failed, phase: 'Failed' }),
      deleting({ name: 'drain-hooked', node: drainHooked, hooks: { preDrain: HOOK } }),
      deleting({ name: 'end-hooked', node: endHooked, hooks: { preTerminate: HOOK } }),
      deleting({ name: 'finalized', node: finalized, finalizers: ['example.com/audit'] }),
      deleting({ name: 'master', node: master, role: 'master' }),
      deleting({ name: 'foreign', node: foreign }),
      // Upstream's default schema drops the field, which only preview feature sets have.
      process.env.DRAINWARD_CRD_DIR ||
        deleting({ name: 'migrated', node: migrated, status: { authoritativeAPI: 'ClusterAPI' } }),
    ]);

    const finishable = ['no-node', 'no-instance', 'unrecorded', 'forgotten', 'failed'];
    await stopAt(
      world.start(['sweep']),
      ...finishable.map((name) => () => !openshift.machine(name)),
      ...['instance-unconfirmed', 'finalizers', 'foreign-instance'].map((kind) => blockedBy(kind)),
      blockedBy('machine-hook', 2),
    );
    // A new runner would wait for a cordon to settle, if that is less than two seconds old.
    await world.linger(SETTLE);
    // With no time to wait, a sweep looks once and reports what is left.
    const run = await cli(['sweep', '--timeout', '0s', '--json']);
    expect(run).toExitWith(3);
    expect(outcomes(run)).toEqual({
      unlisted: 'instance-unconfirmed',
      [drainHooked.name]: 'machine-hook',
      [endHooked.name]: 'machine-hook',
      finalized: 'finalizers',
      [foreign.name]: 'foreign-instance',
    });
    expect(run.json.findings.map(({ kind }) => kind).sort()).toEqual([
      ...(process.env.DRAINWARD_CRD_DIR ? [] : ['cluster-api']),
      'control-plane',
    ]);
    expect(
      calls('TerminateInstances')
        .map(({ targets }) => targets[0].id)
        .sort(),
    ).toEqual([unjoined.id, unrecorded.id, finalized.instanceId].sort());
    expect(openshift.machine('finalized').metadata.finalizers).toEqual(['example.com/audit']);
    expect(
      (await writes()).filter(({ name }) =>
        [drainHooked.name, 'drain-hooked', 'kept', master.name, 'master'].includes(name),
      ),
    ).toEqual([]);
  });

  it('is held by a budget until --force, and undo leaves it to its owners', async () => {
    configure({ stuckAfter: '0s' });
    const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
    await add.pod({ name: 'ledger', on: node.name });
    await add.budget({ name: 'ledger', minAvailable: 1 });
    const machine = await openshift.addMachine({ node });
    const early = await cli(['finish', machine]);
    expect(early).toExitWith(4);
    expect(early.stdout).toContain('finish never starts a deletion');

    await openshift.deleteMachine(machine);
    const held = await stopAt(world.start(['finish', node.instanceId, '--take-over']), blockedBy('budget'));
    expect(held.stdout).toContain(`drainward finish ${machine} --force`);
    expect(openshift.machine(machine).metadata.annotations[SKIP_DRAIN]).toBeUndefined();
    expect(await cli(['undo', machine])).toExitWith(0);
    expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');

    expect(await cli(['finish', machine, '--force', '--take-over'])).toExitWith(0);
    expect([openshift.machine(machine), stateOf(node)]).toEqual([undefined, 'terminated']);
  });

  it('pod-returns-to-cordoned-node: the replacement is named, not chased, and does not hold the deletion', async () => {
    const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
    await add.deployment({ name: 'tolerant', on: node.name, toleratesAll: true });
    const machine = await deleting({ node });
    const run = await cli(['finish', machine, '--take-over']);

    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(/pod\/default\/tolerant-\S+ landed on the cordoned node/);
    expect((await world.removals()).filter(({ subresource }) => subresource)).toHaveLength(1);
    expect((await world.removals()).length).toBeLessThanOrEqual(2);
    expect([openshift.machine(machine), stateOf(node)]).toEqual([undefined, 'terminated']);
  });
});

describe('the MCO affinity', () => {
  const admin = { as: 'kubectl' };
  const affinity = async () => (await api.get('daemonsets', MCO_DAEMON)).spec.template.spec.affinity;
  const required = (...terms) => ({
    nodeAffinity: {
      requiredDuringSchedulingIgnoredDuringExecution: {
        nodeSelectorTerms: terms.map((matchExpressions) => ({ matchExpressions })),
      },
    },
  });
  const ours = { key: 'drainward/deleting', operator: 'DoesNotExist' };
  const [linux, arm] = [
    { key: 'kubernetes.io/os', operator: 'Exists' },
    { key: 'arm', operator: 'Exists' },
  ];

  it('goes into every term, once, and leaves a healthy daemon on a deleting Machine to run', async () => {
    configure({ overdueAfter: '0s' });
    const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
    await openshift.addMco({ affinity: required([linux], [arm]) });
    expect((await cli(['install', '--yes'], admin)).stdout).toContain('every daemon pod will restart once');
    expect((await cli(['install', '--yes'], admin)).stdout).toContain('Nothing to change.');
    expect(await affinity()).toEqual(required([linux, ours], [arm, ours]));
    await expect.poll(() => openshift.mcoRollout()).toMatchObject({ passes: true });

    await deleting({ node });
    expect(await cli(['sweep'])).toExitWith(0);
    expect((await world.read(node)).metadata.labels['drainward/deleting']).toBeUndefined();
    expect((await cli(['status', '--json'])).json.status.cluster.mcoAffinity).toBe('present');
  });

  it('is refused during an upgrade', async () => {
    await Promise.all([nodes.addMany(2), openshift.describe({ upgrading: true })]);
    await openshift.addMco();
    expect(await cli(['install', '--yes'], admin)).toExitWith(4);
    expect(await cli(['uninstall', '--yes'], admin)).toExitWith(4);
    expect(await affinity()).toBeUndefined();
  });
});

describe('other kinds of cluster', () => {
  it('a managed one is only reported, and its hook is completed', async () => {
    configure({ stuckAfter: '0s' });
    world.expecting({ mode: 'report' });
    const [node, other] = await Promise.all([nodes.add(), nodes.add(), openshift.describe({ managed: true })]);
    await Promise.all([
      add.daemonSet({ name: 'agent' }),
      add.pod({ name: 'app', on: node.name }),
      deleting({ node: other }),
    ]);

    const swept = await cli(['sweep', '--json']);
    expect(swept.json).toMatchObject({
      exitCode: 0,
      findings: [{ kind: 'report-mode' }],
      notes: ['would protect 2 DaemonSet pods from the autoscaler'],
    });
    expect(await cli(['drain', node.name])).toExitWith(4);
    expect((await cli(['plan', node.name, '--json'])).json.plans[0].tiers).toHaveLength(1);
    expect(await world.handle([spotWarningEvent(node.instanceId), aws.scaleIn(node.instanceId)[0]])).toExitWith(0);
    expect(await writes()).toEqual([]);
    expect(aws.calls.map(({ action }) => action).filter((action) => !action.startsWith('Describe'))).toEqual([
      'CompleteLifecycleAction',
    ]);
  });

  it("a hosted one's only worker is drained when AWS takes it", async () => {
    world.expecting({ isHosted: true });
    const [node] = await Promise.all([nodes.add(), openshift.describe({ topology: 'External' })]);
    await add.pod({ name: 'app', on: node.name });
    expect((await cli(['status', '--json'])).json.status.cluster).toMatchObject({
      flavour: 'hosted-openshift',
      mcoAffinity: 'not-applicable',
    });
    expect(await world.handle(spotWarningEvent(node.instanceId))).toExitWith(0);
    expect(await world.podsOn(node)).toEqual([]);
  });

  it('bare metal keeps its guards with no call to AWS', async () => {
    await Promise.all([nodes.addMany(2, { instance: false }), openshift.describe()]);
    await add.daemonSet({ name: 'agent' });
    expect((await cli(['sweep', '--json'])).json).toMatchObject({
      exitCode: 0,
      changes: ['protected 2 DaemonSet pods from the autoscaler'],
    });
    expect([aws.calls, sandbox.kubelets.journal.filter(({ event }) => event !== 'started')]).toEqual([[], []]);
  });
});
