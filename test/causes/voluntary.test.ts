import { describe, expect, it } from 'vitest';
import { rebalanceEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';

// Nothing is installed here: places and the brake must work without it.
const world = await useSandbox({ installed: false });
const { sandbox, aws, api, add, nodes, cli, handle, startHandling, configure, writes, isCordoned } = world;

const cordonedOf = (all) => all.filter(({ name }) => sandbox.view.nodes.get(name)?.spec.unschedulable);
const mco = (node, state) =>
  api.patch('nodes', node.name, { metadata: { annotations: { 'machineconfiguration.openshift.io/state': state } } });

describe('voluntary drains', () => {
  it('are rationed exactly among racing processes, and the waiting ones start when a place is given back', async () => {
    configure({ rebalance: 'drain', maxVoluntaryDrains: 2 });
    const [imposed, , ...racing] = await nodes.addMany(7);
    const runs = racing.map(({ instanceId }) => startHandling(rebalanceEvent(instanceId)));
    await expect.poll(() => runs.filter(({ text }) => text.includes('waits for its turn')).length).toBe(3);
    await expect.poll(() => runs.filter(({ status }) => status === 0).length).toBe(2);
    const [uncordoned, deleted, ...none] = cordonedOf(racing);
    expect(none).toEqual([]);
    expect((await cli(['status', '--json'])).json.status.subjects.flatMap(({ blockers }) => blockers)).toMatchObject(
      Array(3).fill({ kind: 'no-place' }),
    );
    expect(await handle(spotWarningEvent(imposed.instanceId))).toExitWith(0);

    await Promise.all([sandbox.kubectl(['uncordon', uncordoned.name]), api.delete('nodes', deleted.name)]);
    await expect.poll(() => runs.filter(({ status }) => status === 0).length).toBe(4);
    expect(cordonedOf(racing)).toHaveLength(2);
  });

  it("rebalance-without-termination: our cordon is lifted after the hold, the operator's stays, and a repeat starts nothing", async () => {
    const [ours, theirs] = await Promise.all([nodes.add(), nodes.add({ cordoned: true }), nodes.add()]);
    const events = [ours, theirs].map(({ instanceId }) => rebalanceEvent(instanceId));
    expect((await handle(events[0])).stdout).toContain('rebalance is set to ignore');
    configure({ rebalance: 'drain', maxVoluntaryDrains: '100%' });
    expect(await handle(events)).toExitWith(0);
    expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');

    configure({ rebalanceHold: '2s' });
    await expect.poll(async () => [(await cli(['sweep'])).status, await isCordoned(ours)]).toEqual([0, false]);
    expect(await handle(events)).toExitWith(0);
    expect([await isCordoned(ours), await isCordoned(theirs)]).toEqual([false, true]);
  });

  it('wait while the MCO updates the node, and so does their undo, which is then not taken up again', async () => {
    configure({ rebalance: 'drain' });
    const [node] = await nodes.addMany(2);
    const event = rebalanceEvent(node.instanceId);
    await mco(node, 'Working');
    const run = startHandling(event);
    await expect.poll(() => run.text).toContain('is being updated by the Machine Config Operator');
    expect(await isCordoned(node)).toBe(false);
    await mco(node, 'Done');
    expect(await run.done).toExitWith(0);

    await mco(node, 'Working');
    await stopAt(world.start(['undo', node.name]), blockedBy('node-updating'));
    await mco(node, 'Done');
    expect(await cli(['sweep'])).toExitWith(0);
    expect(await handle(event)).toExitWith(0);
    expect(await isCordoned(node)).toBe(false);
  });
});

describe('the brake', () => {
  it('holds a running drain, refuses a new one, and lets both go on after resume', async () => {
    const [node, other] = await nodes.addMany(3);
    await add.pod({ name: 'first', on: node.name, finalizers: ['example.com/hold'] });
    await add.pod({ name: 'second', on: node.name, annotations: { 'drainward/order': '1' } });
    const run = world.start(['drain', node.name]);
    await expect.poll(() => run.text).toContain('evicted pod/default/first');
    expect(await cli(['pause'])).toExitWith(0);
    await expect.poll(() => run.text).toContain('the cluster is paused');
    const written = (await writes()).length;

    await Promise.all([
      api.patch('pods', 'first', { metadata: { finalizers: null } }),
      add.daemonSet({ name: 'agent' }),
    ]);
    const spot = startHandling(spotWarningEvent(other.instanceId));
    expect(await cli(['drain', other.name])).toExitWith(4);
    expect((await cli(['sweep'])).stdout).toContain('would protect 3 DaemonSet pods');
    expect(await writes()).toHaveLength(written);

    expect(await cli(['resume'])).toExitWith(0);
    expect(await run.done).toExitWith(0);
    expect(await spot.done).toExitWith(0);
    expect(await isCordoned(other)).toBe(true);
  });

  it("holds a paused node's hook to its deadline, and writes nothing", async () => {
    configure({ maxDrainTime: '4s' });
    const [node] = await nodes.addMany(2);
    await add.pod({ name: 'app', on: node.name });
    expect(await cli(['pause', node.name])).toExitWith(0);
    const [event] = aws.scaleIn(node.instanceId);
    expect(await handle(event)).toExitWith(0);
    expect(world.calls('CompleteLifecycleAction')[0].time).toBeGreaterThanOrEqual(Date.parse(event.time) + 4000);
    expect(await writes()).toHaveLength(1);
  });

  it('keeps the hook of an undone drain until its deadline', async () => {
    configure({ maxDrainTime: '1h' });
    const [node] = await nodes.addMany(2);
    await add.pod({ name: 'job', on: node.name, labels: { 'cluster.x-k8s.io/drain': 'wait-completed' } });
    const run = startHandling(aws.scaleIn(node.instanceId)[0]);
    await expect.poll(() => run.text).toContain('has asked to run to completion');
    expect((await cli(['undo', node.name])).stdout).toContain('its instance will still be terminated');
    await stopAt(run, blockedBy('hook-held'));
    expect([await isCordoned(node), world.calls('CompleteLifecycleAction')]).toEqual([false, []]);
  });
});

it('a sweep makes up for lost hook events, with or without a Node, through pages of one', async () => {
  aws.limits.pageSize = 1;
  const [node] = await nodes.addMany(3);
  await add.pod({ name: 'app', on: node.name });
  const unjoined = aws.addInstance({ tags: CLUSTER_TAGS, group: 'workers', state: 'stopped' });
  const foreign = aws.addInstance({ tags: { 'kubernetes.io/cluster/other': 'owned' }, group: 'workers' });
  for (const id of [node.instanceId, unjoined.id, foreign.id]) aws.scaleIn(id);

  expect(await cli(['sweep'])).toExitWith(0);
  expect(world.calls('CompleteLifecycleAction').map(({ input }) => input.InstanceId)).toEqual([
    unjoined.id,
    node.instanceId,
  ]);
  expect(await world.podsOn(node)).toEqual([]);
});
