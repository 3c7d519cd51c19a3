import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, expect, it } from 'vitest';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { stageMachineDeletion, watchMachineDeletion } from '../../sandbox/incidents/machine-deletion.js';
import { waitFor } from '../../sandbox/wait.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { sampleOf } from '../support/manual.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, installed: { machineHook: true } });
const { sandbox, aws, add, nodes, openshift, cli, start, configure, writes } = world;

const THEIRS = { name: 'Backup', owner: 'storage-operator' };
const hooksOf = async (name) =>
  (await world.api.find('machines', `openshift-machine-api/${name}`))?.spec.lifecycleHooks?.preDrain?.map(
    (it) => it.name,
  ) ?? [];
/** Asks about one node, because the controller manager may attach an earlier test's volume again for a minute. */
const attachmentsOn = ({ name }) => sandbox.view.attachments.all().filter(({ spec }) => spec.nodeName === name);
const hookCheck = async () =>
  (await cli(['doctor', '--json'], { as: 'kubectl' })).json.checks.find(({ name }) => name === 'Machine hook');

/** A hooked Machine whose only pod has a budget with no room. Its controller is at work. */
async function hookedAndBlocked(config = {}) {
  configure({ machineHook: true, ...config });
  const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
  const [machine] = await Promise.all([openshift.addMachine({ node }), add.pod({ name: 'ledger', on: node.name })]);
  await add.budget({ name: 'ledger', minAvailable: 1 });
  openshift.machineController.start();
  expect(await cli(['sweep'])).toExitWith(0);
  return { node, machine };
}

describe('an ordinary Machine deletion', () => {
  it('keeps no order without the hook, and ends the instance with its volume attached', async () => {
    const scene = await stageMachineDeletion(sandbox);
    await openshift.deleteMachine(scene.machine);
    expect(await watchMachineDeletion(sandbox, scene)).toEqual({ keptOrder: false, attachedAtTermination: 1 });
  });

  it('waits for the next sweep with the hook, and is then drained in safe order', async () => {
    configure({ machineHook: true });
    const scene = await stageMachineDeletion(sandbox);
    expect((await cli(['sweep'])).stdout).toContain("drainward's pre-drain hook on 1 Machine");
    await openshift.deleteMachine(scene.machine);
    await world.linger(700);
    expect(await world.isCordoned(scene.node)).toBe(false);
    expect((await cli(['status', '--json'])).json.status.subjects[0].machine).toMatchObject({
      hasOurHook: true,
      isStuck: false,
    });

    const run = await cli(['sweep']);
    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(/evicted pod\/default\/db-0.*detached volume.*removed drainward's pre-drain hook/s);
    expect(await watchMachineDeletion(sandbox, scene)).toEqual({ keptOrder: true, attachedAtTermination: 0 });
    expect([world.calls('TerminateInstances'), await world.read(scene.node)]).toEqual([[], undefined]);
  });

  async function deleteWithWedgedPod() {
    configure({ machineHook: true, overdueAfter: '1s' });
    const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
    await add.pod({ name: 'db', on: node.name, wedged: true, grace: 1, claims: [await add.claim()] });
    const machine = await openshift.addMachine({ node });
    expect(await cli(['sweep'])).toExitWith(0);
    await openshift.deleteMachine(machine);
    await sandbox.kubelets.setHealth(node.name, 'silent');
    return { node, machine };
  }

  it("frees a wedged pod's volume, though the controller deletes the Node between two sweeps", async () => {
    const { node } = await deleteWithWedgedPod();
    expect(await cli(['sweep'])).toExitWith(0);
    openshift.machineController.start();
    await expect.poll(async () => (await world.read(node)).metadata.deletionTimestamp).toBeDefined();
    expect(attachmentsOn(node)).toHaveLength(1);
    expect(await cli(['sweep'])).toExitWith(0);
    expect([attachmentsOn(node), await world.read(node)]).toEqual([[], undefined]);
  });

  it("frees a wedged pod's volume in one sweep, if the controller deletes the Node before that has ended", async () => {
    const { node, machine } = await deleteWithWedgedPod();
    openshift.machineController.start();
    const { proxies, options } = await world.through(() => undefined);
    proxies.cluster.beforeAnswer = async ({ method, path }) => {
      if (method !== 'PATCH' || !path.includes(`/machines/${machine}`) || (await hooksOf(machine)).length > 0) return;
      await waitFor(() => sandbox.view.nodes.get(node.name).metadata.deletionTimestamp);
      await world.linger(1000);
    };
    expect(await cli(['sweep'], options)).toExitWith(0);
    expect([attachmentsOn(node), await world.read(node)]).toEqual([[], undefined]);
  });
});

it('is put on every live worker Machine, beside the hooks of others, and doctor follows that', async () => {
  const [[a, b, c, master]] = await Promise.all([nodes.addMany(4), openshift.describe()]);
  const machines = await Promise.all([
    openshift.addMachine({ node: a }),
    openshift.addMachine({ node: b, hooks: { preDrain: [THEIRS] } }),
    openshift.addMachine({ node: c }),
    openshift.addMachine({ node: master, role: 'master' }),
  ]);
  await openshift.deleteMachine(machines[2]);
  expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');
  expect(await hookCheck()).toMatchObject({ status: 'skipped', detail: expect.stringContaining('recommended') });

  configure({ machineHook: true });
  expect(await hookCheck()).toMatchObject({ status: 'warning', detail: expect.stringContaining(machines[0]) });
  expect(await cli(['sweep'])).toExitWith(0);
  expect(await Promise.all(machines.map(hooksOf))).toEqual([['drainward'], ['Backup', 'drainward'], [], []]);
  expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');
  expect(await hookCheck()).toMatchObject({ status: 'ok' });

  configure({ machineHook: false });
  expect(await hookCheck()).toMatchObject({ status: 'failed' });
  expect(await cli(['sweep'])).toExitWith(0);
  expect(await Promise.all(machines.map(hooksOf))).toEqual([[], ['Backup'], [], []]);
});

it("waits for another owner's pre-drain hook", async () => {
  configure({ machineHook: true });
  const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
  await add.pod({ name: 'app', on: node.name });
  const machine = await openshift.addMachine({ node, hooks: { preDrain: [THEIRS] } });
  expect(await cli(['sweep'])).toExitWith(0);
  await openshift.deleteMachine(machine);
  const run = await stopAt(start(['sweep']), blockedBy('machine-hook'));
  expect(run.stdout).toContain('Backup (storage-operator)');
  expect([await world.isCordoned(node), await world.removals()]).toEqual([false, []]);
});

describe('the hook is never left behind', () => {
  it('by a budget: it goes after maxDrainTime, and the budget still holds', async () => {
    const { node, machine } = await hookedAndBlocked({ maxDrainTime: '5s' });
    await openshift.deleteMachine(machine);
    const run = start(['sweep']);
    await expect.poll(() => hooksOf(machine)).toEqual([]);
    expect(await run.done).toExitWith(0);
    await expect.poll(() => openshift.machineController.requeues.get(machine)).toBeGreaterThan(0);
    expect([await world.podsOn(node), await world.isCordoned(node)]).toEqual([['ledger'], true]);
    expect((await cli(['sweep'])).status).toBe(0);
    expect(await world.isCordoned(node)).toBe(true);
  });

  it.each([['pause'], ['undo']])('by %s: it goes after maxDrainTime, and nothing is evicted', async (command) => {
    const { machine } = await hookedAndBlocked({ maxDrainTime: '1h' });
    await openshift.deleteMachine(machine);
    expect(await cli(command === 'undo' ? ['undo', machine] : ['pause'])).toExitWith(0);
    await cli(['sweep']);
    expect(await hooksOf(machine)).toEqual(['drainward']);
    // The limit is lowered only now, because on a busy machine the two commands above could use it up.
    world.configure({ maxDrainTime: '5s' });
    await expect.poll(() => cli(['sweep']).then(() => hooksOf(machine))).toEqual([]);
    expect(await world.removals()).toEqual([]);
  });

  it.each([[{ machineHook: false }], [{ mode: 'report' }]])('by %j, even under the brake', async (change) => {
    const { machine } = await hookedAndBlocked();
    expect(await cli(['pause'])).toExitWith(0);
    await openshift.deleteMachine(machine);
    const before = (await writes()).length;
    configure(change);
    world.expecting({ mode: undefined, machineHook: false });
    await cli(['sweep']);
    expect(await hooksOf(machine)).toEqual([]);
    expect((await writes()).slice(before).map(({ resource }) => resource)).toEqual(['machines']);
  });

  it('by uninstall', async () => {
    const { machine } = await hookedAndBlocked();
    aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS });
    world.expecting({ isUninstalled: true });
    await openshift.deleteMachine(machine);
    expect(await cli(['uninstall', '--yes'], { as: 'drainward' })).toExitWith(0);
    expect(await hooksOf(machine)).toEqual([]);
  });

  it("when drainward is down: the manual's command removes it, and no other", async () => {
    configure({ machineHook: true });
    const [[a, b]] = await Promise.all([nodes.addMany(3), openshift.describe()]);
    const machines = await Promise.all([
      openshift.addMachine({ node: a }),
      openshift.addMachine({ node: b, hooks: { preDrain: [THEIRS] } }),
    ]);
    expect(await cli(['sweep'])).toExitWith(0);
    const command = sampleOf('docs/machines.md', 'oc get machines');
    const env = { PATH: process.env.PATH, ...sandbox.env('kubectl'), KUBECTL: sandbox.programs.kubectl };
    await promisify(execFile)('bash', ['-ec', `oc() { "$KUBECTL" "$@"; }\n${command}`], { env });
    expect(await Promise.all(machines.map(hooksOf))).toEqual([[], ['Backup']]);
  });
});
