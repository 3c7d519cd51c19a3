import { describe, expect, it } from 'vitest';
import { hasCondition } from '../../sandbox/api/objects.js';
import { stateChangeEvent } from '../../sandbox/aws/events.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { names, useSandbox } from '../support/sandbox.js';
import { useKubeletTimes, useRealKubeletTimes, useRealTimings } from '../support/timings.js';

const world = await useSandbox();
const { sandbox, api, aws, add, nodes, cli, removals, timeOf } = world;
const { kubelets } = sandbox;

const NEVER = 600_000;
const HELPER = { name: 'helper', labels: { 'longhorn.io/component': 'instance-manager' } };

const storyOf = (pod) => kubelets.journal.filter((it) => it.pod === `default/${pod}`).map(({ event }) => event);
const until = (pod, event) => expect.poll(() => storyOf(pod)).toContain(event);
const deadlineOf = async (node) => Date.parse((await world.record(node)).causes[0].deadline);

async function nodeWithDatabase(options = {}) {
  const [node] = await nodes.addMany(2);
  const [claim] = await Promise.all([add.claim(), add.csiPlugin()]);
  await add.pod({ name: 'db', on: node.name, claims: [claim], ...options });
  return node;
}

describe('the simulated kubelet', () => {
  it('mounts after its report, and unstages and reports after the pod has gone', async () => {
    await nodeWithDatabase({ preStopMs: 50 });
    useKubeletTimes({ unstage: 1000 });
    await api.delete('pods', 'db');
    await expect.poll(() => sandbox.view.attachments.all()).toEqual([]);
    await expect
      .poll(() => kubelets.journal.filter(({ pod }) => !pod.includes('csi')).map(({ event }) => event))
      .toSatisfy((events) => events.length === 10);
    const events = kubelets.journal.filter(({ pod }) => !pod.includes('csi')).map(({ event }) => event);
    expect(events.filter((event) => event !== 'removed').join(' ')).toBe(
      'in-use started prestop sigterm stopped succeeded unpublished unstaged not-in-use',
    );
    expect(sandbox.history.changes('pods', 'db').at(-1).object.status.phase).toBe('Succeeded');
  });

  it('keeps the first grace, even after a forced deletion', async () => {
    await add.pod({ name: 'app', on: (await nodes.add()).name, grace: 2, stopMs: NEVER });
    const askedAt = Date.now();
    await api.delete('pods', 'app');
    await until('app', 'sigterm');
    await api.delete('pods', 'app', { gracePeriodSeconds: 0 });
    await until('app', 'killed');
    expect(timeOf('app', 'killed') - askedAt).toBeGreaterThanOrEqual(2000);
  });

  it('leaves a pod Succeeded until the CSI plugin is back', async () => {
    const node = await nodes.add();
    await add.pod({ name: 'db', on: node.name, claims: [await add.claim()] });
    await api.delete('pods', 'db');
    await until('db', 'error');
    expect((await api.get('pods', 'db')).status.phase).toBe('Succeeded');
    await add.csiPlugin();
    await expect.poll(() => storyOf('db').slice(-3)).toEqual(['error', 'unpublished', 'removed']);
  });

  it('shows a new boot id before the daemons run again, and is never unready in a short reboot', async () => {
    useRealKubeletTimes();
    const node = await nodes.add();
    const [{ metadata }] = await add.daemonSet({ name: 'agent' });
    await kubelets.reboot(node.name, { downMs: 100 });
    await expect.poll(() => storyOf(metadata.name)).toEqual(['started', 'unready', 'started']);
    const versions = sandbox.history.changes('nodes', node.name).map(({ object }) => object);
    expect(new Set(versions.map(({ status }) => status.nodeInfo.bootID)).size).toBe(2);
    expect(versions.every((version) => hasCondition(version, 'Ready'))).toBe(true);
    expect(timeOf(metadata.name, 'unready') - world.journal('rebooted')[0].at).toBeGreaterThanOrEqual(1000);
  });
});

describe('a drain', () => {
  it('stops a mount helper only after the unstage', async () => {
    const node = await nodeWithDatabase();
    await add.pod({ ...HELPER, on: node.name });
    useKubeletTimes({ unstage: 2000 });
    expect(await cli(['drain', node.name])).toExitWith(0);
    expect(timeOf('helper', 'sigterm')).toBeGreaterThanOrEqual(world.journal('not-in-use')[0].at);
  });

  it('stops a mount helper all the same if the unstage outlasts volumeDetachTimeout', async () => {
    world.configure({ volumeDetachTimeout: '2s' });
    const node = await nodeWithDatabase();
    await add.pod({ ...HELPER, on: node.name });
    useKubeletTimes({ unstage: NEVER });
    const run = await cli(['drain', node.name]);
    expect(run.text).toContain('pod/default/helper is a node service, and stays until');
    expect(timeOf('helper', 'sigterm') - timeOf('db', 'removed')).toBeGreaterThanOrEqual(1000);
  });

  it('says that a pod which was stopping already outlives the deadline, and keeps its helper to the last', async () => {
    const [node] = await nodes.addMany(2);
    await Promise.all([
      add.pod({ name: 'app', on: node.name, grace: 70, stopMs: NEVER }),
      add.pod({ ...HELPER, on: node.name }),
    ]);
    await api.delete('pods', 'app');
    const run = world.start(['drain', node.name, '--deadline', '5s']);
    await expect.poll(() => run.text).toMatch(/pod\/default\/app .*will outlive the deadline/);
    await expect.poll(async () => (await cli(['history'])).stdout, { interval: 3000 }).toContain('was still running');
    await api.delete('pods', 'app', { gracePeriodSeconds: 0 });
    expect(await run.done).toExitWith(0);

    expect(names(await removals())).toEqual(['helper']);
    expect(timeOf('helper', 'sigterm')).toBeGreaterThanOrEqual((await deadlineOf(node)) - 2000);
    expect(run.text).not.toContain('of its 70s');
  });

  it('lets a pod have its second grace after a kubelet restart, and only then stops its helper', async () => {
    world.configure({ overdueAfter: '0s' });
    useRealTimings();
    const [node] = await nodes.addMany(2);
    await Promise.all([
      add.pod({ name: 'app', on: node.name, grace: 4, preStopMs: 100, stopMs: NEVER }),
      add.pod({ ...HELPER, on: node.name }),
    ]);
    const run = world.start(['drain', node.name]);
    await until('app', 'sigterm');
    await world.linger(1500);
    kubelets.restart(node.name);
    expect(await run.done).toExitWith(0);

    expect(storyOf('app').filter((event) => event === 'prestop')).toHaveLength(2);
    expect(timeOf('app', 'killed') - world.journal('kubelet-restarted')[0].at).toBeGreaterThanOrEqual(4000);
    expect(timeOf('helper', 'sigterm')).toBeGreaterThanOrEqual(timeOf('app', 'removed'));
    expect(run.text).not.toContain('wedged');
  });

  it("ends every process and detaches every volume by the deadline, on a real kubelet's times", async () => {
    const node = await nodeWithDatabase({ stopMs: NEVER });
    const slow = { on: node.name, stopMs: NEVER };
    await Promise.all([
      add.pod({ name: 'hooked', ...slow, preStopMs: 25_000 }),
      isAtLeast(29) && add.pod({ name: 'meshed', ...slow, sidecarStopMs: NEVER }),
    ]);
    useRealKubeletTimes();
    const run = await cli(['drain', node.name, '--deadline', '20s', '--json']);
    expect(run).toExitWith(0);

    // The times are reckoned from each request, so that a slow machine cannot make them late.
    const deadline = await deadlineOf(node);
    const { db, ...others } = Object.fromEntries(
      (await removals()).map(({ name, body, receivedAt }) => [
        name,
        deadline - receivedAt - body.deleteOptions.gracePeriodSeconds * 1000,
      ]),
    );
    expect(db).toBeGreaterThan(10_000);
    expect(Math.min(...Object.values(others))).toBeGreaterThan(2000);
    expect(storyOf('hooked').slice(1, 4)).toEqual(['prestop', 'sigterm', 'killed']);
    expect(run.json.results[0].notes ?? []).toEqual([]);
  });

  it('frees the pods of a stopped instance whose Node is still Ready', async () => {
    const node = await nodeWithDatabase();
    useRealKubeletTimes();
    aws.setState(node.instanceId, 'stopped');
    world.startHandling(stateChangeEvent(node.instanceId, 'stopped'));
    await expect.poll(() => world.podsOn(node)).not.toContain('db');
    expect(hasCondition(await world.read(node), 'Ready')).toBe(true);
  });
});
