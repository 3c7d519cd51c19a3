import { describe, expect, it } from 'vitest';
import { hasCondition, keyOf } from '../../sandbox/api/objects.js';
import { MCO_DAEMON } from '../../sandbox/openshift/operators.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { names, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true });
const { sandbox, aws, api, add, nodes, openshift, cli, start, configure, writes } = world;

const admin = { as: 'kubectl' };
const TAINT = 'ToBeDeletedByClusterAutoscaler';

async function worker(options = {}) {
  const [node] = await Promise.all([nodes.add(), nodes.addMany(2), openshift.describe()]);
  return { node, machine: await openshift.addMachine({ node, ...options }) };
}

it('undo-after-drained: the node stays cordoned, and undo says why', async () => {
  const { node, machine } = await worker({ hooks: { preTerminate: [{ name: 'Backup', owner: 'them' }] } });
  openshift.machineController.start();
  expect(await cli(['drain', node.name])).toExitWith(0);
  await openshift.deleteMachine(machine);
  await expect.poll(() => hasCondition(openshift.machine(machine), 'Drained')).toBe(true);
  const run = await cli(['undo', node.name]);
  expect(run).toExitWith(0);
  expect(run.stdout).toContain('stays cordoned, because it is being deleted');
  expect(await cli(['sweep'])).toExitWith(0);
  expect(await world.isCordoned(node)).toBe(true);
});

it('skipped-pod-keeps-budget: rung 2 waits, names the budget, and goes on once there is room', async () => {
  configure({ stuckAfter: '0s' });
  const { node, machine } = await worker();
  await add.pod({ name: 'ledger', on: node.name, annotations: { 'drainward/skip': 'true' }, wedged: true, grace: 1 });
  await add.budget({ name: 'ledger', minAvailable: 1 });
  openshift.machineController.start();
  await openshift.deleteMachine(machine);
  const run = await stopAt(start(['sweep']), blockedBy('budget'));
  expect(run.stdout).toContain('held by PodDisruptionBudget default/ledger');
  expect(aws.instance(node.instanceId).state).toBe('running');

  await api.delete('poddisruptionbudgets', 'ledger');
  expect(await cli(['sweep'])).toExitWith(0);
  expect(aws.instance(node.instanceId).state).toBe('terminated');
});

describe('node-goes-first', () => {
  async function wedged() {
    configure({ overdueAfter: '1s' });
    const { node, machine } = await worker();
    await add.pod({ name: 'db', on: node.name, wedged: true, grace: 1, claims: [await add.claim()] });
    openshift.machineController.start();
    await openshift.deleteMachine(machine);
    return { node, machine };
  }
  const left = async (node) => [sandbox.view.attachments.all(), await world.read(node)];

  it('the volume is free when finish ends', async () => {
    const { node, machine } = await wedged();
    expect(await cli(['finish', machine])).toExitWith(0);
    expect(await left(node)).toEqual([[], undefined]);
  });

  it('and after the next sweep, if finish dies and the Machine goes meanwhile', async () => {
    const { node, machine } = await wedged();
    const run = start(['finish', machine]);
    await expect.poll(() => run.text, { interval: 5 }).toContain('handed machine');
    run.child.kill('SIGKILL');
    await expect.poll(() => openshift.machine(machine)).toBeUndefined();
    expect(await cli(['sweep'])).toExitWith(0);
    expect(await left(node)).toEqual([[], undefined]);
  });
});

it('marked-helper-guarded: the autoscaler leaves it under its user', async () => {
  const { node } = await worker();
  const annotations = { 'cluster-autoscaler.kubernetes.io/daemonset-pod': 'true' };
  await Promise.all([add.pod({ name: 'helper', on: node.name, annotations }), add.pod({ name: 'app', on: node.name })]);
  expect(await cli(['sweep'])).toExitWith(0);
  expect(await openshift.autoscaler.scaleDown(node.name)).toBe('ScaleDown');
  expect(await world.podsOn(node)).toEqual(['helper']);
});

describe('the autoscaler', () => {
  const state = async (node) => {
    const { spec } = await world.read(node);
    return [spec.unschedulable === true, spec.taints?.some(({ key }) => key === TAINT) === true];
  };

  it('autoscaler-restarts: our cordon does not wait for the taint, so a restart of 4.11 can clear that', async () => {
    const { node } = await worker();
    await add.pod({ name: 'app', on: node.name });
    await openshift.autoscaler.markForDeletion(node.name);
    expect(await cli(['sweep'])).toExitWith(0);
    await openshift.autoscaler.restart();
    expect(await state(node)).toEqual([true, true]);

    const { proxies, options } = await world.through(() => undefined);
    proxies.cluster.clockOffsetMs = 15_000;
    await expect.poll(() => cli(['sweep'], options).then(() => state(node))).toEqual([false, true]);
    proxies.cluster.clockOffsetMs = 14 * 60_000;
    expect((await cli(['sweep'], options)).stdout).toContain(`kubectl taint node ${node.name} ${TAINT}-`);
    await openshift.autoscaler.restart();
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await state(node), await world.record(node)]).toEqual([[false, false], null]);
  });

  it('of 4.22 keeps its own cordon, and lifts it as it backs out', async () => {
    const { node } = await worker();
    await add.pod({ name: 'app', on: node.name });
    openshift.autoscaler.release = '4.22';
    await openshift.autoscaler.markForDeletion(node.name);
    expect(await cli(['sweep'])).toExitWith(0);
    expect((await world.record(node)).cordon.ours).toBe(false);
    await openshift.autoscaler.backOut(node.name);
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await state(node), await world.record(node)]).toEqual([[false, false], null]);
  });
});

it('invalid-machine: finish, the sweep and status quote the webhook, and give a remedy', async () => {
  configure({ stuckAfter: '0s' });
  const { machine } = await worker({ isInvalid: true });
  await openshift.deleteMachine(machine);
  const finish = await cli(['finish', machine, '--take-over']);
  const sweep = await stopAt(start(['sweep']), blockedBy('machine-unwritable'));
  const status = await cli(['status']);
  expect([finish.status, status.status]).toEqual([3, 0]);
  for (const run of [finish, sweep, status]) {
    expect(run.stdout).toMatch(
      /providerSpec.instanceType: Required value.*kubectl edit machine.machine.openshift.io \S+ -n openshift-machine-api/s,
    );
  }
});

describe('the MCO', () => {
  async function stuckDaemon() {
    configure({ overdueAfter: '1s' });
    const { node, machine } = await worker();
    await openshift.addMco();
    const wedge = async () => {
      await sandbox.kubelets.setHealth(node.name, 'wedged');
      const [pod] = sandbox.view.podsOn(node.name);
      await Promise.all([api.delete('pods', keyOf(pod)), openshift.deleteMachine(machine)]);
      return pod.metadata.name;
    };
    return { machine, wedge };
  }
  async function hiddenNode() {
    const { machine, wedge } = await stuckDaemon();
    expect(await cli(['install', '--yes'], admin)).toExitWith(0);
    await expect.poll(() => openshift.mcoRollout()).toMatchObject({ passes: true });
    const pod = await wedge();
    await expect
      .poll(() => cli(['sweep']).then(() => openshift.mcoRollout()))
      .toEqual({ passes: true, desired: 2, ready: 2 });
    expect((await cli(['status', '--json'])).json.status.subjects[0].machine.isIgnoredByMco).toBe(true);
    return { machine, pod };
  }

  it('mco-rollout-stalled: status and doctor name the pod, and finishing the Machine clears it', async () => {
    const { machine, pod } = await hiddenNode();
    await openshift.updateDaemonImage();
    await expect.poll(async () => (await cli(['status'])).stdout).toContain('stalls the rollout');
    expect(await openshift.mcoRollout()).toMatchObject({ passes: false });
    const naming = new RegExp(`${pod} .*stalls the rollout.*drainward finish ${machine}`, 's');
    const [status, doctor] = await Promise.all([cli(['status']), cli(['doctor'], admin)]);
    expect([status.stdout, doctor.stdout]).toEqual([expect.stringMatching(naming), expect.stringMatching(naming)]);
    expect(status.stdout).not.toMatch(/ignored by the MCO/i);
    expect(doctor).toExitWith(1);

    expect(await cli(['finish', machine, '--take-over'])).toExitWith(0);
    await expect.poll(() => openshift.mcoRollout(), { timeout: 90_000 }).toMatchObject({ passes: true });
  }, 120_000);

  it('install warns before it starts such a rollout', async () => {
    const pod = await (await stuckDaemon()).wedge();
    expect((await cli(['install'], admin)).stdout).toMatch(new RegExp(`Warning: .*${pod} will stall`));
  });

  it('mco-affinity-lost: status no longer calls the Node ignored, and the sweep has a problem', async () => {
    await hiddenNode();
    await openshift.recreateDaemon();
    expect((await cli(['status', '--json'])).json.status).toMatchObject({
      cluster: { mcoAffinity: 'missing' },
      subjects: [{ machine: { isIgnoredByMco: false } }],
    });
    const run = await cli(['sweep']);
    expect(run).toExitWith(1);
    expect(run.text).toMatch(/affinity.*drainward install/s);
  });

  it('a failed read is not taken for "not applicable"', async () => {
    await stuckDaemon();
    await api.update('clusterroles', 'drainward', (role) => {
      role.rules = role.rules.filter(({ resources }) => resources[0] !== 'daemonsets');
    });
    await expect
      .poll(async () => (await cli(['status', '--json'])).json.status.cluster)
      .toMatchObject({ mcoAffinity: 'unknown', mcoProblem: expect.stringContaining(MCO_DAEMON.split('/')[1]) });
  });
});

describe('finish --dry-run', () => {
  it('shows each rung with its time and its cost, and writes nothing', async () => {
    const { node, machine } = await worker();
    await Promise.all([
      add.pod({ name: 'db', on: node.name, claims: [await add.claim()] }),
      add.pod({ name: 'cache', on: node.name, annotations: { 'drainward/skip': 'true' } }),
    ]);
    expect(await cli(['finish', machine, '--dry-run'])).toExitWith(4);
    await openshift.deleteMachine(machine);
    const run = await cli(['finish', machine, '--dry-run']);
    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(
      /Step 1.*1 pod would be moved.*Step 2.*cache would end with the instance.*Step 3.*terminate i-/s,
    );

    const times = async (...flags) =>
      (await cli(['finish', machine, '--dry-run', '--json', ...flags])).json.plans[0].rungs.map(
        ({ at }) => Date.parse(at) / 1000,
      );
    const [[first, second, third], takenOver] = await Promise.all([times(), times('--take-over')]);
    expect([second - first, third - second, takenOver[2] - takenOver[1]]).toEqual([30 + 60 + 300, 600, 0]);
    expect([names(await writes()), aws.calls]).toEqual([[], []]);
  });

  it('says what holds a rung, and what --force would cost', async () => {
    const { node, machine } = await worker({ hooks: { preTerminate: [{ name: 'Backup', owner: 'them' }] } });
    await add.pod({ name: 'ledger', on: node.name });
    await Promise.all([add.budget({ name: 'ledger', minAvailable: 1 }), openshift.deleteMachine(machine)]);
    const run = await cli(['finish', machine, '--dry-run', '--json']);
    expect(run).toExitWith(3);
    expect(run.json.plans[0].rungs.map(({ at, blockers }) => [at !== undefined, blockers[0]?.kind])).toEqual([
      [true, 'budget'],
      [false, undefined],
      [false, 'machine-hook'],
    ]);
    expect((await cli(['finish', machine, '--dry-run', '--force'])).stdout).toContain(
      'the budget of pod/default/ledger would be overridden',
    );
    expect(await writes()).toEqual([]);
  });
});
