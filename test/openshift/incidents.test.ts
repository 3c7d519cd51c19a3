import { describe, expect, it } from 'vitest';
import { healthEvent, rebalanceEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { playScaleDown, stageScaleDown } from '../../sandbox/incidents/autoscaler.js';
import { playSriovPolicy, stageSingleNode } from '../../sandbox/incidents/single-node.js';
import { stageStuckMachine } from '../../sandbox/incidents/stuck-machine.js';
import { SRIOV_CONFIG, SRIOV_NAMESPACE } from '../../sandbox/openshift/operators.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { names, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true });
const { sandbox, aws, api, add, nodes, openshift, cli, start, configure, writes } = world;

const GUARD = 'cluster-autoscaler.kubernetes.io/enable-ds-eviction';
const install = async () => expect(await cli(['install', '--yes'], { as: 'kubectl' })).toExitWith(0);

describe('the autoscaler incident', () => {
  it('happens without drainward: the CSI plugin goes first, and the database ends in Error', async () => {
    expect(await playScaleDown(sandbox, await stageScaleDown(sandbox))).toEqual({
      result: 'ScaleDownFailed',
      evictedDaemons: [expect.stringContaining('ebs-csi-node')],
      podsInError: ['default/db-0'],
    });
  });

  it('is ended by one sweep, and a second sweep writes nothing', async () => {
    const scene = await stageScaleDown(sandbox);
    const insists = await add.daemonSet({ name: 'dns', annotations: { [GUARD]: 'true' } });
    expect(await cli(['sweep'])).toExitWith(0);
    expect(names(await writes())).toEqual(Array(2).fill(expect.stringContaining('ebs-csi-node')));
    expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');
    expect(await writes()).toHaveLength(2);
    expect(world.journal('sigterm')).toEqual([]);

    const dns = insists.find(({ spec }) => spec.nodeName === scene.node.name).metadata.name;
    expect(await playScaleDown(sandbox, scene)).toEqual({
      result: 'ScaleDown',
      evictedDaemons: [`default/${dns}`],
      podsInError: [],
    });
  });

  it('drains a node with the hard taint, lets the replacement of an evicted plugin unmount, and restores on a back-out', async () => {
    const [node] = await nodes.addMany(2);
    const [claim, plugins] = await Promise.all([add.claim(), add.csiPlugin({ toleratesAll: true, stopMs: 30_000 })]);
    await add.pod({ name: 'db', on: node.name, claims: [claim] });
    await openshift.autoscaler.markForDeletion(node.name);
    const plugin = plugins.find(({ spec }) => spec.nodeName === node.name);
    await api.evict(plugin);

    // The plugin stays until the sweep has seen it. Between it and its replacement, there is no pod to report.
    const sweep = start(['sweep']);
    await expect.poll(() => sweep.text).toContain('evicted pod/default/db');
    await api.delete('pods', plugin.metadata.name, { gracePeriodSeconds: 0 });
    const run = await sweep.done;
    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(/is a CSI plugin that somebody else has evicted.*detached volume/s);
    expect([await world.isCordoned(node), names(await world.removals())]).toEqual([true, ['db']]);

    await openshift.autoscaler.backOut(node.name);
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await world.isCordoned(node), await world.record(node)]).toEqual([false, null]);
  });
});

describe('the stuck Machine incident', () => {
  it("happens without drainward: the Machine's drain and kubectl's both hang, and the MCO counts 25 of 26", async () => {
    const { node, machine } = await stageStuckMachine(sandbox);
    const kubectl = await sandbox.kubectl(['drain', node.name, '--ignore-daemonsets', '--force', '--timeout=4s']);
    expect(kubectl.status).toBe(1);
    expect(kubectl.stderr).toMatch(/error when waiting for pod "node-exporter-/);
    await expect.poll(() => openshift.machineController.requeues.get(machine)).toBeGreaterThan(1);
    expect(await openshift.mcoRollout()).toEqual({ passes: false, desired: 26, ready: 25 });
  });

  it('is ended: the MCO passes while a budget holds the Machine, and then Machine, Node and instance go', async () => {
    configure({ overdueAfter: '1s' });
    const { node, machine } = await stageStuckMachine(sandbox, { budgeted: true });
    expect((await cli(['status'])).stdout).toMatch(
      /affinity is missing.*not stuck yet.*next: step 1, drain in safe order, at 20/s,
    );
    await install();
    await stopAt(start(['sweep']), blockedBy('budget'));
    await expect.poll(() => openshift.mcoRollout()).toEqual({ passes: true, desired: 25, ready: 25 });
    const note = async () =>
      (await api.get('clusteroperators', 'machine-config')).metadata.annotations?.['drainward/ignored'];
    expect(await note()).toContain(machine);
    expect((await world.read(node)).metadata.annotations['drainward/ignored']).toContain(
      `Machine ${machine} is being deleted`,
    );

    configure({ stuckAfter: '1s' });
    const run = start(['sweep']);
    await expect.poll(() => run.text).toContain('held by PodDisruptionBudget default/ledger');
    expect((await cli(['status', machine, '--json'])).json.status.subjects[0].machine).toMatchObject({
      isStuck: true,
      isIgnoredByMco: true,
      why: expect.stringContaining('pod/default/ledger is held'),
      next: { rung: 2 },
    });
    await api.delete('poddisruptionbudgets', 'ledger');

    expect(await run.done).toExitWith(0);
    expect([openshift.machine(machine), await world.read(node), aws.instance(node.instanceId).state]).toEqual([
      undefined,
      undefined,
      'terminated',
    ]);
    expect([await note(), world.calls('TerminateInstances')]).toEqual([undefined, []]);
  });
});

describe('the single-node incident', () => {
  const flag = async () => (await api.get('sriovoperatorconfigs', SRIOV_CONFIG)).spec.disableDrain;

  it('happens without drainward: every pod restarts', async () => {
    expect(await playSriovPolicy(sandbox, await stageSingleNode(sandbox))).toHaveLength(3);
  });

  it('is ended by the guard, which waits for an update and is lifted when a second node joins', async () => {
    const node = await stageSingleNode(sandbox);
    const state = `${SRIOV_NAMESPACE}/${node.name}`;
    await api.create('sriovnetworknodestates', { metadata: { name: node.name, namespace: SRIOV_NAMESPACE } });
    await api.patchStatus('sriovnetworknodestates', state, { status: { syncStatus: 'InProgress' } });
    expect((await cli(['sweep'])).stdout).toContain('once the update in progress has ended');
    expect(await flag()).toBe(false);

    await api.patchStatus('sriovnetworknodestates', state, { status: { syncStatus: 'Succeeded' } });
    expect(await cli(['sweep'])).toExitWith(0);
    expect(await playSriovPolicy(sandbox, node)).toEqual([]);

    await nodes.add();
    expect(await cli(['sweep'])).toExitWith(0);
    const { metadata, spec } = await api.get('sriovoperatorconfigs', SRIOV_CONFIG);
    expect([spec.disableDrain, metadata.annotations]).toEqual([false, undefined]);
  });

  it('only reports from 4.19 on', async () => {
    await stageSingleNode(sandbox, '4.19.2');
    expect((await cli(['sweep'])).stdout).toContain('4.19.2 evicts only SR-IOV pods');
    expect(await writes()).toEqual([]);
  });

  it('refuses every cause, and still completes the hook', async () => {
    configure({ rebalance: 'drain', stuckAfter: '0s' });
    const node = await stageSingleNode(sandbox, '4.19.2');
    const id = node.instanceId;
    const machine = await openshift.addMachine({ node });
    await Promise.all([openshift.deleteMachine(machine), openshift.autoscaler.markForDeletion(node.name)]);

    expect(await cli(['drain', node.name, '--force'])).toExitWith(4);
    expect(await cli(['finish', machine, '--take-over'])).toExitWith(4);
    expect((await cli(['sweep', '--json'])).json.findings).toMatchObject([{ kind: 'single-node' }]);
    const events = [
      spotWarningEvent(id),
      rebalanceEvent(id),
      healthEvent([id], { startTime: new Date() }),
      aws.scaleIn(id)[0],
    ];
    expect((await world.handle(events, '--json')).json.results).toMatchObject(Array(4).fill({ outcome: 'refused' }));
    expect([await writes(), world.calls('CompleteLifecycleAction').length]).toEqual([[], 1]);
  });
});
