import { describe, expect, it } from 'vitest';
import { healthEvent } from '../../sandbox/aws/events.js';
import { crashAt } from '../../sandbox/faults/index.js';
import {
  calendarTools,
  DEADLOCK,
  deadlockRule,
  GPU_FAULT,
  gpuRule,
  HOUR,
  MINUTE,
  schedule,
} from '../support/calendar.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { hintFor } from '../support/flows.js';
import { forgeRecord } from '../support/kubelet.js';
import { shellOf } from '../support/paste.js';
import { replaced, stagePool } from '../support/pools.js';
import { POOL, rollTools } from '../support/rolls.js';
import { inProcess, startProxies } from '../support/runner.js';
import { useSandbox } from '../support/sandbox.js';
import { useStacks } from '../support/stack.js';
import { useTimings } from '../support/timings.js';

const world = await useSandbox({ installed: { repair: [gpuRule('replace'), deadlockRule('reboot')] } });
const { sandbox, api, add, nodes, cli, start, configure, isCordoned, record } = world;
const { agents } = sandbox;
const { useWindow, awaitCondition } = calendarTools(world);
const { addPool, stored, rebooted } = rollTools(world);
const deploy = await useStacks(world);
const paste = shellOf(world);

const sweep = async () => (await cli(['sweep', '--json'])).json;
const outcomes = async () => (await sweep()).results.map(({ outcome }) => outcome);
const notesOn = async ({ name }) => (await cli(['status', name, '--json'])).json.status.subjects[0].notes;
const noteOn = async (node, wanted) => (await notesOn(node)).find(({ kind }) => kind === wanted);

describe('then: drain', () => {
  it('waits for the rule, for no window, and for a freeze, and leaves the node to a person whatever the condition does', async () => {
    const [node] = await nodes.addMany(3);
    await add.pod({ name: 'app', on: node.name });
    configure({ repair: [gpuRule('drain', { reasons: [GPU_FAULT.reason] })] });
    useWindow(5 * HOUR, HOUR);
    for (const fault of [{ agoMs: MINUTE }, { reason: 'DCGMError' }]) {
      await agents.fault(node.name, { ...GPU_FAULT, ...fault });
      expect(await outcomes()).toEqual([]);
    }
    await agents.fault(node.name, GPU_FAULT);
    await cli(['freeze', '--until', '1h', '--reason', 'a sale']);
    expect([await outcomes(), await isCordoned(node)]).toEqual([['scheduled'], false]);
    await cli(['thaw']);
    expect([await outcomes(), await world.podsOn(node)]).toEqual([['drained'], []]);

    await agents.restart(node.name);
    expect([await outcomes(), await isCordoned(node)]).toEqual([[], true]);
    await paste((await noteOn(node, 'left-for-repair')).command);
    await agents.fault(node.name, { ...GPU_FAULT, agoMs: 20 * MINUTE });
    await sweep();
    expect(await isCordoned(node)).toBe(false);
  });

  it('overrides no budget, and takes no more nodes than the ration', async () => {
    const all = await nodes.addMany(10);
    await add.deployment({ name: 'app', on: all[0].name });
    await add.budget({ name: 'app', minAvailable: 1 });
    configure({ repair: [deadlockRule('drain')], maxVoluntaryDrains: 1 });
    await agents.fault(all[0].name, DEADLOCK);
    await stopAt(start(['sweep']), blockedBy('budget'));
    await agents.fault(all[1].name, DEADLOCK);
    await stopAt(start(['sweep']), blockedBy('no-place'));
    expect([(await world.podsOn(all[0])).length, await isCordoned(all[1])]).toEqual([1, false]);
  });

  it.each([
    ['is marked for Karpenter', { annotations: { 'karpenter.sh/do-not-repair': 'true' } }, 'not-repaired'],
    ['medik8s has taken', { taints: [{ key: 'medik8s.io/remediation', effect: 'NoSchedule' }] }, 'not-repaired'],
    ['somebody has cordoned', { cordoned: true }, 'not-repaired'],
    ['is of the control plane', { controlPlane: true }, 'control-plane'],
  ])('leaves alone a node that %s', async (_, options, kind) => {
    const [node] = await Promise.all([nodes.add(options), nodes.addMany(2)]);
    configure({ repair: [deadlockRule('reboot')] });
    await agents.fault(node.name, DEADLOCK);
    expect([(await sweep()).findings.map((each) => each.kind), await record(node)]).toEqual([[kind], null]);
  });

  it('only reports a storm, and afterwards takes the nodes one at a time', async () => {
    const all = await nodes.addMany(10);
    const [first, second] = all;
    await Promise.all([first, second].map(({ name }) => add.pod({ name: `on-${name}`, on: name, stopMs: 1000 })));
    configure({ repair: [gpuRule('drain')], maxVoluntaryDrains: 5 });
    await Promise.all(all.slice(0, 5).map(({ name }) => agents.fault(name, GPU_FAULT)));
    const { findings, exitCode } = await sweep();
    expect([exitCode, findings.map(({ reason }) => reason)]).toEqual([
      0,
      [expect.stringContaining('5 of the 10 workers')],
    ]);
    expect((await world.writes()).filter(({ resource }) => resource === 'nodes')).toEqual([]);
    await paste((await noteOn(all[4], 'storm')).command);

    await Promise.all(all.slice(2, 5).map(({ name }) => agents.restart(name)));
    expect(await outcomes()).toEqual(['drained', 'drained']);
    const steps = (await world.writes())
      .filter(({ name, subresource }) => [first.name, second.name].includes(name) && !subresource)
      .flatMap(({ body }) => (body.spec?.unschedulable ? 'cordon' : (/drained/.exec(JSON.stringify(body)) ?? [])));
    expect(steps).toEqual(['cordon', 'drained', 'cordon', 'drained']);
  });

  it('is not begun by a kubelet that only writes the record', async () => {
    const [node] = await nodes.addMany(3);
    configure({ repair: [deadlockRule('reboot')] });
    const repair = { condition: DEADLOCK.type, status: 'True', reason: '', remedy: 'reboot', count: 1 };
    await forgeRecord(sandbox, node, [
      {
        kind: 'unhealthy',
        occurrence: 'forged',
        state: 'open',
        since: new Date().toISOString(),
        repair,
        isTaken: true,
      },
    ]);
    await sweep();
    expect([await stored(), rebooted(), await isCordoned(node), await record(node)]).toEqual([{}, [], false, null]);
  });
});

it('names a well-known fault with no rule, and does nothing', async () => {
  const [node] = await nodes.addMany(3);
  await agents.fault(node.name, GPU_FAULT);
  for (const command of ['status', 'check', 'doctor'])
    expect((await cli([command])).stdout).toContain('AcceleratedHardwareReady=False (NvidiaXID79Error)');
  expect([await outcomes(), await record(node)]).toEqual([[], null]);
});

describe('then: reboot', () => {
  async function stage(count = 3) {
    const [node] = await nodes.addMany(count);
    await Promise.all([add.daemonSet({ name: 'agent', startMs: 500 }), add.deployment({ name: 'app', on: node.name })]);
    configure({ repair: [deadlockRule('reboot', { for: '0s' })] });
    return node;
  }

  it('puts the node back once it is whole and clear, and only drains it for a second fault', async () => {
    const node = await stage();
    await agents.fault(node.name, { ...DEADLOCK, returnsAfterMs: 6000 });
    expect([await outcomes(), await isCordoned(node), rebooted()]).toEqual([
      ['drained', 'rolled'],
      false,
      [node.instanceId],
    ]);
    const uncordon = (await world.writes()).findLast(({ body }) => body?.spec?.unschedulable === null);
    const { conditions } = sandbox.history
      .changes('nodes', node.name)
      .find(({ object }) => object.metadata.resourceVersion === uncordon.body.metadata.resourceVersion).object.status;
    expect(conditions.find(({ type }) => type === DEADLOCK.type).status).toBe('False');

    await awaitCondition(node, DEADLOCK.type);
    expect([await outcomes(), await isCordoned(node), rebooted().length]).toEqual([['drained'], true, 1]);
    expect((await record(node)).causes.at(-1).repair).toMatchObject({ remedy: 'drain', count: 2 });
  });

  it('makes no loop of a condition that flaps', async () => {
    const node = await stage();
    await agents.flap(node.name, DEADLOCK, { faultyMs: 2500, healthyMs: 1500 });
    const isLeft = async () => (await sweep()).findings.some(({ kind }) => kind === 'left-for-repair');
    await expect.poll(isLeft, { timeout: 90_000 }).toBe(true);
    await cli(['undo', node.name]);
    for (const status of ['False', 'True']) await awaitCondition(node, DEADLOCK.type, status);
    await sweep();
    expect([await isCordoned(node), rebooted().length]).toEqual([false, 1]);
  });

  it('leaves the node cordoned if the fault outlasts the reboot, until it is undone', async () => {
    const node = await stage();
    useTimings({ faultClearsWithin: 1500 });
    // The fault is in a condition that nothing resets.
    await api.patchStatus(
      'nodes',
      node.name,
      { status: { conditions: [{ type: DEADLOCK.type, status: 'True' }] } },
      'strategic',
    );
    const { exitCode, results } = await sweep();
    expect([exitCode, results[1].message]).toEqual([
      1,
      expect.stringContaining('still has KernelDeadlock=True after its reboot'),
    ]);
    expect([await outcomes(), await isCordoned(node)]).toEqual([[], true]);
    await cli(['undo', node.name]);
    await sweep();
    expect([await stored(), await isCordoned(node), rebooted().length]).toEqual([{}, false, 1]);
  });

  it('ends the same when it is stopped at any write, and later sweeps take over', async () => {
    const POINTS = 12;
    const all = await nodes.addMany(POINTS, { labels: { pool: 'a' } });
    await nodes.addMany(4 * POINTS);
    await Promise.all(all.map(({ name }) => add.deployment({ name: `on-${name}`, on: name })));
    const config = configure({ repair: [deadlockRule('reboot')], maxVoluntaryDrains: '100%' });
    await Promise.all(all.map(({ name }) => agents.fault(name, DEADLOCK)));
    const crashes = await Promise.all(
      all.map(async ({ name }, index) => {
        // The first writes are a repair's own. The later ones are those of any roll, and are sampled.
        const crash = crashAt(index < 6 ? index + 1 : 4 * index - 14, index % 2 ? 'before' : 'after');
        const proxies = await startProxies(sandbox, crash.decide);
        const own = { ...config, nodeSelector: `kubernetes.io/hostname=${name}` };
        const runner = inProcess(sandbox, { ...world.identity, config: own, proxies });
        const done = runner.handle(hintFor(all[index], 'unhealthy'));
        const hasCrashed = await Promise.race([crash.happened.then(() => true), done.then(() => false)]);
        await Promise.all([runner.kill(), proxies.stop(), done]);
        return hasCrashed;
      }),
    );
    expect(crashes.filter(Boolean).length).toBeGreaterThan(POINTS / 2);
    const state = async () => [(await sweep()).exitCode, await stored(), await Promise.all(all.map(isCordoned))];
    await expect.poll(state, { timeout: 150_000 }).toEqual([0, {}, all.map(() => false)]);
    expect(rebooted().sort()).toEqual(all.map(({ instanceId }) => instanceId).sort());
  }, 240_000);
});

describe('then: replace', () => {
  it('takes no node with a fault for a replacement, and only drains one that gets the same fault later', async () => {
    const [pool] = await Promise.all([stagePool(sandbox, 'group', { size: 1 }), nodes.addMany(9)]);
    configure({ repair: [gpuRule('replace')], maxVoluntaryDrains: 3 });
    await agents.fault(pool.nodes[0].name, GPU_FAULT);
    const fresh = () => pool.launched[0] && pool.nodeOf(pool.launched[0].instanceId)?.metadata.name;
    pool.image = 'never-ready';
    const run = start(['sweep']);
    await expect.poll(fresh).toBeDefined();
    await agents.fault(fresh(), { ...GPU_FAULT, agoMs: 0 });
    await sandbox.kubelets.setHealth(fresh(), 'healthy');
    await stopAt(run, 'still lacks the end of AcceleratedHardwareReady=False');
    expect(await isCordoned(pool.nodes[0])).toBe(false);

    await agents.restart(fresh());
    await sweep();
    await expect.poll(pool.state).toEqual(replaced(1));
    await agents.fault(fresh(), GPU_FAULT);
    await sweep();
    const note = await noteOn({ name: fresh() }, 'left-for-repair');
    expect([pool.launched.length, note.reason]).toEqual([1, expect.stringContaining('has not helped')]);
  });
});

describe('the functions', () => {
  const remote = (...args) =>
    cli([...args, '--remote', '--cluster', 'sandbox'], { env: { KUBECONFIG: '/nonexistent' } });
  const running = () => world.aws.executions.filter(({ status }) => status === 'RUNNING');
  async function tick(stack) {
    await stack.tick();
    await stack.settle();
  }

  it('replace and reboot unhealthy nodes with only their own rights, and announce a storm once', async () => {
    const stack = deploy({ repair: [gpuRule('replace'), deadlockRule('reboot')], maxVoluntaryDrains: 2 });
    const [pool, others] = await Promise.all([stagePool(sandbox, 'group'), nodes.addMany(8)]);
    await Promise.all([
      agents.fault(pool.nodes[0].name, GPU_FAULT),
      ...others.slice(0, 4).map(({ name }) => agents.fault(name, DEADLOCK)),
    ]);
    await tick(stack);
    await tick(stack);
    expect(stack.outcomes().map(({ outcome, notes }) => [outcome, notes[0].kind])).toEqual([['reported', 'storm']]);

    await Promise.all(others.slice(1, 4).map(({ name }) => agents.restart(name)));
    await tick(stack);
    await expect.poll(pool.state).toEqual({ size: 2, old: 1, fresh: 1, ready: 2 });
    expect([rebooted(), await isCordoned(others[0]), await stored()]).toEqual([[others[0].instanceId], false, {}]);
  }, 240_000);

  it('keep no execution and tell nobody while work waits for the calendar, and move an event', async () => {
    const stack = deploy({ remoteRolls: true, rescheduleMaintenance: true });
    const [pool, [held, moved]] = await Promise.all([addPool(1), nodes.addMany(3)]);
    expect(await remote('freeze', '--until', '30m', '--reason', 'a sale')).toExitWith(0);
    expect(await remote('freeze', '--from', '20h', '--until', '40h', '--reason', 'a launch')).toExitWith(0);
    stack.send(healthEvent([held.instanceId], { startTime: new Date(Date.now() + 110 * MINUTE) }));
    const event = schedule(sandbox, moved, 30 * HOUR, { movableFor: 100 * HOUR });
    await stopAt(start(['roll', ...POOL, '--remote', '--cluster', 'sandbox']), 'is held by a freeze');
    await tick(stack);
    const count = world.aws.executions.length;
    await tick(stack);
    expect([running(), world.aws.executions.length, stack.outcomes().map(({ outcome }) => outcome)]).toEqual([
      [],
      count,
      ['started'],
    ]);
    expect(event.start.getTime()).toBeLessThan(Date.now() + 3 * HOUR);

    expect(await remote('thaw')).toExitWith(0);
    await tick(stack);
    expect([await isCordoned(pool[0]), await isCordoned(held), await stored()]).toEqual([true, true, {}]);
  }, 240_000);
});
