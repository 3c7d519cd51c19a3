import { describe, expect, it } from 'vitest';
import { stateChangeEvent } from '../../sandbox/aws/events.js';
import { crashAt } from '../../sandbox/faults/index.js';
import { TERMINATION_TIME } from '../../sandbox/machines/karpenter.js';
import { OUR_HOOK } from '../../sandbox/safety/machine-rules.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { names, useSandbox } from '../support/sandbox.js';
import { ALL_KINDS } from './cluster-api-cases.js';

const world = await useSandbox({ openshift: true, otherMachines: 'v1beta2', installed: ALL_KINDS });
const { sandbox, aws, api, add, nodes, openshift, cli, start, configure, calls, withoutRight } = world;
const { machines } = sandbox;

const stateOf = ({ instanceId }) => aws.instance(instanceId).state;
const subjectOf = async () => (await cli(['status', '--json'])).json.status.subjects[0];
/** Asks about one node, because the controller manager may attach an earlier test's volume again for a minute. */
const attachmentsOn = async ({ name }) =>
  (await api.list('volumeattachments')).filter(({ spec }) => spec.nodeName === name).length;

describe("OpenShift's Machine with our hook", () => {
  async function hooked() {
    configure({ machineHook: true });
    const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
    const hooks = { preDrain: [{ name: 'drainward', owner: 'drainward' }] };
    openshift.machineController.start();
    return { node, machine: await openshift.addMachine({ node, hooks }) };
  }

  it('is let go at once if its kubelet is silent, and status says why', async () => {
    const { node, machine } = await hooked();
    await add.pod({ name: 'slow', on: node.name, grace: 3600 });
    await sandbox.kubelets.setHealth(node.name, 'silent');
    await openshift.deleteMachine(machine);
    const subject = await subjectOf();
    const run = start(['sweep']);
    await expect.poll(() => stateOf(node)).toBe('terminated');
    expect(await run.done).toExitWith(0);
    expect(subject.machine.why).toContain('is silent');
    expect(await world.removals()).toEqual([]);
  });

  it('is warned of once it no longer validates, and is ended when it is drained, within its budgets', async () => {
    const { node, machine } = await hooked();
    await add.pod({ name: 'ledger', on: node.name, annotations: { 'drainward/skip': 'true' } });
    await Promise.all([add.budget({ name: 'ledger', minAvailable: 1 }), add.pod({ name: 'app', on: node.name })]);
    openshift.retiredTypes.add('m6i.xlarge');
    const [sweep, doctor] = await Promise.all([cli(['sweep']), cli(['doctor', '--json'])]);
    const warning = new RegExp(`${machine} no longer validates.*instanceType: Unsupported value`);
    expect(sweep.stdout).toMatch(warning);
    expect(doctor.json.checks.find(({ name }) => name === 'Machine hook')).toMatchObject({
      status: 'warning',
      detail: expect.stringMatching(warning),
    });

    await openshift.deleteMachine(machine);
    await stopAt(start(['sweep']), blockedBy('budget'));
    expect([await world.podsOn(node), stateOf(node)]).toEqual([['ledger'], 'running']);
    await api.delete('poddisruptionbudgets', 'ledger');
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await api.list('machines'), await world.read(node), stateOf(node)]).toEqual([[], undefined, 'terminated']);
  });

  it('is ended past a budget by finish --force, though the request cannot be stored on it', async () => {
    const { node, machine } = await hooked();
    await add.pod({ name: 'ledger', on: node.name });
    await add.budget({ name: 'ledger', minAvailable: 1 });
    openshift.retiredTypes.add('m6i.xlarge');
    await openshift.deleteMachine(machine);
    const run = await cli(['finish', machine, '--force']);
    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(/deleted pod\/default\/ledger.*terminated i-.*is finished/s);
  });
});

describe('Karpenter', () => {
  async function claimed(options = {}) {
    configure({ machineKinds: ['karpenter'], stuckAfter: '0s' });
    const [node, spare] = await nodes.addMany(2);
    machines.karpenter.start();
    return { node, spare, claim: await machines.addNodeClaim(node, options) };
  }

  it('waits for a do-not-disrupt pod on purpose, and so does drainward, until --force', async () => {
    const { node, claim } = await claimed({ graceSeconds: 48 * 3600 });
    await add.pod({ name: 'training', on: node.name, annotations: { 'karpenter.sh/do-not-disrupt': 'true' } });
    await machines.delete(claim);
    await expect.poll(() => machines.find(claim).metadata.annotations?.[TERMINATION_TIME]).toBeDefined();
    const lastMoment = new Date(Date.parse(machines.find(claim).metadata.annotations[TERMINATION_TIME]) - 30_000);
    const run = await stopAt(start(['sweep']), blockedBy('do-not-disrupt'));
    expect(run.stdout).toContain(`Karpenter waits for it until ${lastMoment.toISOString().slice(0, 19)}`);
    expect([await world.removals(), (await subjectOf()).machine.isStuck]).toEqual([[], false]);

    expect(await cli(['finish', claim, '--force'])).toExitWith(0);
    expect([names(await world.removals()), stateOf(node)]).toEqual([['training'], 'terminated']);
  });

  it('gives a DaemonSet pod its whole grace, though finish has set the termination time', async () => {
    const { node, claim } = await claimed();
    machines.karpenter.stop();
    await add.pod({ name: 'shipper', on: node.name, owner: { kind: 'DaemonSet' }, stopMs: 4000 });
    await machines.delete(claim);
    const run = start(['finish', claim]);
    await expect.poll(() => machines.find(claim).metadata.annotations?.[TERMINATION_TIME]).toBeDefined();
    machines.karpenter.start();
    expect(await run.done).toExitWith(0);
    const graces = sandbox.history
      .changes('pods', 'shipper')
      .map(({ object }) => object.metadata.deletionGracePeriodSeconds);
    expect([...new Set(graces.filter(Boolean))]).toEqual([30]);
    expect(world.timeOf('shipper', 'stopped')).toBeLessThanOrEqual(sandbox.instanceChanges[0].at);
  });

  it.each(['before', 'after'])(
    'has its time brought forward, though a sweep is stopped %s that write',
    async (when) => {
      const { claim } = await claimed();
      machines.karpenter.stop();
      const record = { version: 1, uid: machines.find(claim).metadata.uid, handedOverAt: new Date() };
      const annotations = { 'drainward/record': JSON.stringify(record), [TERMINATION_TIME]: '2100-01-01T00:00:00Z' };
      await api.patch('nodeclaims', claim, { metadata: { annotations } });
      await machines.delete(claim);
      const crash = crashAt(1, when);
      const { options } = await world.through((it) =>
        it.path.includes('/nodeclaims/') ? crash.decide(it) : undefined,
      );
      const stopped = start(['sweep'], options);
      await crash.happened;
      stopped.child.kill('SIGKILL');
      await stopAt(start(['sweep']), blockedBy('machine-controller'));
      const { metadata } = await api.get('nodeclaims', claim);
      expect(Date.parse(metadata.annotations[TERMINATION_TIME])).toBeLessThanOrEqual(Date.now());
    },
  );

  /** Karpenter has ended the instance under a wedged pod with a volume, and has removed the Node. */
  async function lostWithVolume() {
    const { node, spare, claim } = await claimed();
    const claims = [await add.claim()];
    await add.pod({ name: 'db', on: node.name, wedged: true, grace: 1, claims });
    await expect.poll(() => sandbox.view.nodes.get(node.name).status.volumesInUse).toHaveLength(1);
    await machines.delete(claim);
    await expect.poll(() => machines.find(claim)).toBeUndefined();
    expect([await world.read(node), await attachmentsOn(node)]).toEqual([undefined, 1]);
    return { node, spare, claims };
  }

  it("has removed the Node before EC2's event comes, and the volume is freed for another node", async () => {
    const { node, spare, claims } = await lostWithVolume();
    const run = await world.handle(stateChangeEvent(node.instanceId, 'terminated'));
    expect(run).toExitWith(0);
    expect([await attachmentsOn(node), await world.read(node)]).toEqual([0, undefined]);
    await add.pod({ name: 'next', on: spare.name, claims });
    expect(await attachmentsOn(spare)).toBe(1);
  });

  it('under an earlier install leaves such a volume alone, and says what is missing', async () => {
    const { node } = await lostWithVolume();
    await withoutRight('create', 'nodes');
    const run = await cli(['sweep']);
    expect(run).toExitWith(1);
    expect(run.text).toMatch(/Missing permission to create nodes/);
    expect([await world.read(node), await attachmentsOn(node), await world.removals()]).toEqual([undefined, 1, []]);
  });
});

it('leaves the volumes of a deleted Node alone while its instance runs', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'db', on: node.name, claims: [await add.claim()] });
  await api.delete('nodes', node.name);
  expect(await world.handle(stateChangeEvent(node.instanceId, 'terminated'))).toExitWith(0);
  expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');
  expect([await world.writes(), await attachmentsOn(node)]).toEqual([[], 1]);
});

it('under an earlier install, which cannot read MachineDrainRules, leaves the drain to Cluster API', async () => {
  configure({ ...ALL_KINDS, stuckAfter: '0s', takeOverAfter: '0s' });
  const [node] = await nodes.addMany(2);
  await Promise.all([
    add.pod({ name: 'batch', on: node.name }),
    machines.addDrainRule('jobs', { drain: { behavior: 'WaitCompleted' } }),
    withoutRight('list', 'machinedrainrules'),
  ]);
  const machine = await machines.addClusterApiMachine(node, { annotations: { [OUR_HOOK]: 'drainward' } });
  await machines.delete(machine);
  const run = await stopAt(start(['sweep']), blockedBy('drain-rules-unread'));
  expect(run.stdout).toMatch(/machinedrainrules.*must run install/);
  expect(Object.keys(machines.find(machine).metadata.annotations ?? {})).toEqual([]);
  expect([await world.removals(), calls('TerminateInstances')]).toEqual([[], []]);
});
