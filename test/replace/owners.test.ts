import { describe, expect, it } from 'vitest';
import { isReady, keyOf } from '../../sandbox/api/objects.js';
import { blockedBy, stopAt } from '../support/cli.js';
import {
  asBefore,
  expectNoMarks,
  KINDS,
  OWNERS_CONFIG,
  OWNERS_SANDBOX,
  replaced,
  stagePool,
  ZONES,
} from '../support/pools.js';
import { rollTools } from '../support/rolls.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ ...OWNERS_SANDBOX, installed: OWNERS_CONFIG, byHand: true });
const { sandbox, aws, api, add, nodes, cli, start, calls, isCordoned } = world;
const { stored } = rollTools(world);

const stage = (kind, options = {}) => {
  world.configure(OWNERS_CONFIG);
  return stagePool(sandbox, kind, options);
};
const evictions = async () => (await world.removals()).filter(({ code }) => code < 300).length;
const zonesOf = (pool) => pool.instances.map(({ zone }) => zone).sort();
const NO_AWS = { env: { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' } };

describe.each(KINDS)('a %s', (kind) => {
  it('has its outdated nodes replaced though it is full, with each pod moved once, and then has none', async () => {
    const pool = await stage(kind, { startMs: 400 });
    pool.removesEmptyAfterMs = 5000;
    await pool.changeTemplate();
    const run = await cli(pool.roll('--replace', '--outdated', '--json'));
    expect(run).toExitWith(0);
    expect(run.json.results.map(({ outcome }) => outcome)).toEqual(['replaced', 'replaced']);
    await expect.poll(pool.state).toEqual(replaced(2));
    expect([await evictions(), pool.launched.length, await stored()]).toEqual([2, 2, {}]);
    await expectNoMarks(pool);
    expect(pool.nodes.flatMap(({ instanceId }) => aws.instance(instanceId).openActions)).toEqual([]);

    const again = await cli(pool.roll('--replace', '--outdated'));
    expect(again).toExitWith(0);
    expect([again.stdout, pool.launched.length]).toEqual([
      expect.stringContaining('No node is known to be outdated.'),
      2,
    ]);
  });

  it('pays for an image that never joins with one instance and no pod', async () => {
    const pool = await stage(kind);
    pool.image = 'never-joins';
    world.configure({ replaceTimeout: '3s' });
    const run = await cli(pool.roll('--replace', '--max-unavailable', '2'));
    expect(run).toExitWith(1);
    expect(run.stdout).toMatch(
      /it stays in service, because it got no whole replacement within 3s: \S+ still lacks a Node/,
    );
    await expect.poll(pool.state).toEqual(asBefore(2));
    expect([pool.launched.length, await evictions()]).toEqual([1, 0]);
    expect(await cli(pool.roll('--cancel'))).toExitWith(0);
    await expectNoMarks(pool);
  });

  it('keeps the old node after a cancellation, and loses the extra one once that is drained', async () => {
    const pool = await stage(kind, { size: 1 });
    await Promise.all([nodes.add(), add.pod({ name: 'bare', on: pool.nodes[0].name, bare: true })]);
    await stopAt(start(pool.roll('--replace')), blockedBy('bare-pod'), () => pool.state().ready === 1);
    expect(await cli(pool.roll('--cancel'))).toExitWith(0);
    await expect.poll(pool.state).toEqual(asBefore(1));
    expect([await evictions(), await stored()]).toEqual([2, {}]);
    await expectNoMarks(pool);
  });
});

describe('a group', () => {
  it("launches in each node's zone, and never two at once where that would make it rebalance", async () => {
    const pool = await stage('group', { size: 4, zones: ZONES.slice(0, 2) });
    expect(await cli(pool.roll('--replace', '--max-unavailable', '2'))).toExitWith(0);
    expect([pool.state(), pool.rebalanced, calls('SetDesiredCapacity')]).toEqual([replaced(4), [], []]);
    expect(zonesOf(pool)).toEqual([ZONES[0], ZONES[0], ZONES[1], ZONES[1]]);
  });

  it('chooses the zone itself where a launch beside the old node would make it rebalance', async () => {
    const pool = await stage('group', { size: 3, zones: ZONES.slice(0, 2) });
    expect(await cli(['roll', pool.nodes[0].name, '--replace'])).toExitWith(0);
    expect([zonesOf(pool), pool.rebalanced, pool.launched.length]).toEqual([[ZONES[0], ZONES[1], ZONES[1]], [], 1]);
  });

  it('has its old node put back, and goes on with another, if the replacement is lost in the middle of the drain', async () => {
    const pool = await stage('group');
    const [old] = pool.nodes;
    await add.pod({ name: 'bare', on: old.name, bare: true });
    const run = start(['roll', old.name, '--replace']);
    await expect.poll(() => blockedBy('bare-pod')(run)).toBe(true);
    pool.isDown = true;
    const { instanceId } = pool.launched[0];
    await sandbox.kubelets.setHealth(pool.nodeOf(instanceId).metadata.name, 'silent');
    await expect.poll(() => isCordoned(old)).toBe(false);
    aws.terminate(instanceId);
    await Promise.all([api.delete('pods', 'bare'), api.delete('nodes', pool.nodeOf(instanceId).metadata.name)]);
    for (const pod of add
      .podsOf(pool.name)
      .filter(({ spec }) => !pool.nodes.some(({ name }) => name === spec.nodeName)))
      await api.delete('pods', keyOf(pod), { gracePeriodSeconds: 0 });
    pool.isDown = false;
    expect(await run.done).toExitWith(0);
    expect([pool.state(), pool.launched.length]).toEqual([{ size: 2, old: 1, fresh: 1, ready: 2 }, 2]);
  });

  it('has several nodes replaced at once, but only after the first replacement is whole', async () => {
    const pool = await stage('group', { size: 3, bootMs: 1500, startMs: 1500, kind: 'mixed' });
    expect(await cli(pool.roll('--replace', '--max-unavailable', '3'))).toExitWith(0);
    const [first, second] = pool.launched;
    expect([pool.state(), calls('LaunchInstances')]).toEqual([replaced(3), []]);
    // Its Node registers after a second, and its daemon then takes 1.5 s.
    expect(second.at - first.at).toBeGreaterThan(2500);
    expect(pool.resizes.slice(0, 2).map(({ change }) => change)).toEqual([1, 1]);
  });

  it('is raised by hand if a launch has left its size alone', async () => {
    const pool = await stage('group', { size: 1, launchLeavesSize: true, hasHook: false });
    await nodes.add();
    pool.isDown = true;
    expect(await cli(pool.roll('--replace'))).toExitWith(0);
    expect([pool.state(), pool.resizes.map(({ change }) => change)]).toEqual([replaced(1), [1, -1]]);
  });

  it('waits at its maximum and through an instance refresh, as a dry run foretells', async () => {
    const pool = await stage('group', { max: 2 });
    const dry = await cli(pool.roll('--replace', '--dry-run'));
    expect(dry).toExitWith(3);
    expect(dry.stdout).toContain(`group/${pool.name}  launch in us-east-1a, then terminate it with a decrement`);
    expect(dry.stdout).toMatch(/is at its maximum of 2.*2 of 2 nodes could be drained now/s);
    expect([await world.writes(), pool.resizes]).toEqual([[], []]);

    const run = start(pool.roll('--replace'));
    await expect.poll(() => run.text).toContain('is at its maximum of 2');
    Object.assign(pool, { max: 3, refresh: 'InProgress' });
    await expect.poll(() => run.text).toContain('an instance refresh is under way');
    expect(pool.launched).toEqual([]);
    pool.refresh = 'Successful';
    expect(await run.done).toExitWith(0);
    expect(pool.state()).toEqual(replaced(2));
  });

  it.each([undefined, 'warm-pool'])(
    "with no capacity is left as it was, and AWS's reason is quoted (%s)",
    async (kind) => {
      const pool = await stage('group', { kind });
      pool.zonesWithoutCapacity.add(ZONES[0]);
      world.configure({ replaceTimeout: '3s' });
      const run = await cli(pool.roll('--replace'));
      expect(run).toExitWith(1);
      expect(run.stdout).toContain('do not have sufficient capacity in us-east-1a');
      expect([pool.state(), await evictions()]).toEqual([asBefore(2), 0]);
    },
  );

  it("evicts nothing if it has chosen a zone that a pod's volume is not in, and undo takes the extra node back", async () => {
    const pool = await stage('group', { size: 1, zones: ZONES.slice(0, 2), kind: 'launch-configuration' });
    const [{ name }] = pool.nodes;
    await Promise.all([nodes.add({ instance: { zone: ZONES[2] } }), add.csiPlugin({ nodeCount: 1 })]);
    await add.statefulSet({ name: 'db', claims: [await add.claim('data', { zone: ZONES[0] })] });
    const run = start(pool.roll('--replace'));
    await expect
      .poll(() => run.text)
      .toMatch(/pod\/default\/db-0 would have no node.*no other node can reach its volume/);
    expect(await cli(['undo', name])).toExitWith(0);
    expect(await run.done).toExitWith(1);
    expect([pool.state(), await evictions(), await isCordoned({ name })]).toEqual([asBefore(1), 0, false]);
  });

  it('keeps the replacement if Spot takes the old node, and loses the substitute that it starts by itself', async () => {
    const pool = await stage('group');
    const [old] = pool.nodes;
    await add.pod({ name: 'bare', on: old.name, bare: true });
    const run = start(['roll', old.name, '--replace']);
    await expect.poll(() => blockedBy('bare-pod')(run)).toBe(true);
    aws.terminate(old.instanceId);
    expect(await run.done).toExitWith(0);
    expect(run.stdout).toContain(`${old.name} is gone`);
    expect(pool.state()).toEqual({ size: 2, old: 1, fresh: 1, ready: 2 });
    expect(pool.retired.map(({ instanceId }) => instanceId)).toEqual([pool.launched[1].instanceId]);
  });

  it('of an abandoned roll has its extra instance named, and launches again if the autoscaler has removed that', async () => {
    const pool = await stage('group', { bootMs: 4500 });
    const [old] = pool.nodes;
    const args = ['roll', old.name, '--replace'];
    await stopAt(start(args), 'launched i-');
    const { instanceId } = pool.launched[0];
    const runs = await Promise.all([
      cli(['status']),
      cli(['doctor']),
      cli(['sweep']),
      cli(['uninstall', '--yes', '--skip-hook-check'], { as: 'drainward' }),
    ]);
    for (const { text } of runs)
      expect(text).toMatch(new RegExp(`${instanceId} is extra in group/|extra in group/\\S+ ${instanceId}`));
    expect(runs[3]).toExitWith(4);

    // Its Node stays Ready while its hook holds it, and must not be taken for a replacement.
    await expect.poll(() => pool.nodeOf(instanceId) && isReady(pool.nodeOf(instanceId))).toBe(true);
    pool.removesEmptyAfterMs = 0;
    await expect.poll(() => pool.size).toBe(2);
    pool.removesEmptyAfterMs = Number.POSITIVE_INFINITY;
    expect(await cli(args)).toExitWith(0);
    expect([pool.state(), pool.launched.length]).toEqual([{ size: 2, old: 1, fresh: 1, ready: 2 }, 2]);
  });

  it('has its node restored, and the extra instance named, by a person with no AWS credentials', async () => {
    const pool = await stage('group');
    const [old] = pool.nodes;
    await add.pod({ name: 'bare', on: old.name, bare: true });
    await stopAt(start(pool.roll('--replace')), blockedBy('bare-pod'));
    const extra = `${pool.launched[0].instanceId} is extra in group/${pool.name}`;
    const undo = await cli(['undo', old.name], NO_AWS);
    expect([undo.status, undo.stdout, await isCordoned(old)]).toEqual([0, expect.stringContaining(extra), false]);
    const cancel = await cli(pool.roll('--cancel', '--json'), NO_AWS);
    expect(cancel).toExitWith(3);
    const { command } = cancel.json.results[0].blockers.find(({ kind }) => kind === 'extra-instance');
    expect(await cli(command.split(' ').slice(1, 4))).toExitWith(0);
    await expect.poll(pool.state).toEqual(asBefore(2));
  });

  it('that the caller may not change says so in a dry run, and stops the roll with nothing changed', async () => {
    const pool = await stage('group');
    aws.intercept(({ action }) => (/LaunchInstances|SetDesired/.test(action) ? 'deny' : undefined));
    for (const [flags, status] of [
      [['--dry-run'], 3],
      [[], 1],
    ]) {
      const run = await cli(pool.roll('--replace', ...flags));
      expect([run.status, run.stdout]).toEqual([
        status,
        expect.stringContaining('Missing AWS permission autoscaling:SetDesiredCapacity'),
      ]);
    }
    expect([pool.state(), await evictions()]).toEqual([asBefore(2), 0]);
  });
});

describe('an owner of Machines', () => {
  it("quotes a Machine's failure at once", async () => {
    const pool = await stage('machineSet');
    pool.failure = 'the AMI does not exist';
    const run = await cli(pool.roll('--replace'));
    expect([run.status, run.stdout]).toEqual([1, expect.stringContaining('the AMI does not exist')]);
    await expect.poll(() => sandbox.view.machines.all()).toHaveLength(2);
    expect(pool.state()).toEqual(asBefore(2));
  });

  it('is not made smaller while it could choose another Machine', async () => {
    const pool = await stage('machineSet');
    const [old, other] = pool.nodes;
    const annotate = (value) =>
      api.patch('machines', keyOf(pool.machineOf(other.instanceId)), {
        metadata: { annotations: { 'machine.openshift.io/delete-machine': value } },
      });
    await annotate('theirs');
    await stopAt(start(['roll', old.name, '--replace']), blockedBy('another-chosen'));
    expect(pool.size).toBe(2);

    await Promise.all([annotate(null), add.pod({ name: 'bare', on: old.name, bare: true })]);
    const run = start(['roll', old.name, '--replace']);
    await expect.poll(() => blockedBy('bare-pod')(run)).toBe(true);
    await annotate('theirs');
    await api.delete('pods', 'bare');
    await expect.poll(() => blockedBy('another-chosen')(run)).toBe(true);
    expect(pool.size).toBe(3);
    await annotate(null);
    expect(await run.done).toExitWith(0);
    expect(pool.retired.map(({ instanceId }) => instanceId)).toEqual([old.instanceId]);
  });

  it('gets back to its size when the Machines of two rolls have both failed', async () => {
    const pool = await stage('machineSet');
    Object.assign(pool, { failure: 'the quota is used up', isDown: true });
    const runs = pool.nodes.map(({ name }) => start(['roll', name, '--replace']));
    await expect.poll(() => pool.size).toBe(4);
    pool.isDown = false;
    for (const run of runs) expect(await run.done).toExitWith(1);
    await expect.poll(() => [pool.size, sandbox.view.machines.all().length]).toEqual([2, 2]);
  });

  it('with OnDelete says to put the template back after a bad image, and can then be cancelled', async () => {
    const pool = await stage('machineDeployment');
    await pool.changeTemplate();
    pool.image = 'never-joins';
    world.configure({ replaceTimeout: '2s' });
    const run = await cli(pool.roll('--replace', '--outdated'));
    expect([run.status, run.stdout]).toEqual([
      1,
      expect.stringContaining('Put the template back, and cancel the roll'),
    ]);
    await pool.changeTemplate('OnDelete', -1);
    expect(await cli(pool.roll('--cancel'))).toExitWith(0);
    await expect.poll(pool.state).toEqual(asBefore(2));
  });

  it('is left alone during its own rollout', async () => {
    const pool = await stage('machineDeployment');
    await pool.changeTemplate('RollingUpdate');
    await stopAt(start(pool.roll('--replace')), 'a rollout is under way');
    expect(pool.resizes).toEqual([]);
  });
});

it('refuses the nodes that no owner would replace, each with its own way, and changes nothing', async () => {
  const [claimed, auto, alone, lone] = await Promise.all([
    nodes.add(),
    nodes.add({ labels: { 'eks.amazonaws.com/compute-type': 'auto' } }),
    nodes.add({ instance: { group: undefined } }),
    nodes.add(),
    nodes.add(),
  ]);
  await Promise.all([sandbox.machines.addNodeClaim(claimed), sandbox.openshift.addMachine({ node: lone })]);
  const run = await cli(['roll', claimed.name, auto.name, alone.name, lone.name, '--replace', '--json']);
  expect(run).toExitWith(4);
  const reasons = Object.fromEntries(run.json.results.map(({ target, blockers }) => [target, blockers[0].reason]));
  expect(reasons).toEqual({
    [claimed.name]: expect.stringContaining('Karpenter owns it. Change its EC2NodeClass'),
    [auto.name]: expect.stringContaining('EKS Auto Mode owns it'),
    [alone.name]: expect.stringContaining('is in no Auto Scaling group'),
    [lone.name]: expect.stringContaining('is in no MachineSet'),
  });
  expect(await world.writes()).toEqual([]);
});
