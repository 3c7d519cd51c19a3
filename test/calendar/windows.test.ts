import { describe, expect, it } from 'vitest';
import { healthEvent, rebalanceEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { crashAt } from '../../sandbox/faults/index.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { calendarTools, HOUR, iso, MINUTE, schedule } from '../support/calendar.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { shellOf } from '../support/paste.js';
import { POOL, rollTools } from '../support/rolls.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ byHand: true });
const { sandbox, aws, api, add, nodes, cli, start, configure, isCordoned, record } = world;
const { useWindow, conditionsOf } = calendarTools(world);
const { addPool, stored } = rollTools(world);
const paste = shellOf(world);

const notice = ({ instanceId }, startsAt, more = {}) =>
  healthEvent([instanceId], { startTime: new Date(startsAt), ...more });
const statusOf = async (...args) => (await cli(['status', ...args, '--json'])).json.status;
const sweep = async () => {
  const run = await cli(['sweep', '--json']);
  expect(run).toExitWith(0);
  return run.json;
};

describe('a window', () => {
  it('holds a voluntary drain, says when it begins, and lets a sweep begin it then', async () => {
    const [node] = await nodes.addMany(3);
    const { from } = useWindow(20 * MINUTE, HOUR);
    const { json } = await world.handle(notice(node, Date.now() + 110 * MINUTE), '--json');
    expect([json.exitCode, json.results[0].outcome, await isCordoned(node)]).toEqual([0, 'scheduled', false]);
    const { calendar, subjects } = await statusOf();
    expect([calendar.isOpen, calendar.opensAt, subjects[0].causes[0].beginsAt]).toEqual([false, iso(from), iso(from)]);
    expect([subjects[0].blockers, subjects[0].notes.map(({ kind }) => kind)]).toEqual([[], ['outside-window']]);
    expect((await sweep()).results).toEqual([]);

    useWindow(0, HOUR);
    expect((await sweep()).results.map(({ outcome }) => outcome)).toEqual(['drained']);
  });

  it('holds nothing that must happen, and a drain by hand says that it is outside', async () => {
    const [spot, late, manual] = await nodes.addMany(4);
    await add.pod({ name: 'slow', on: late.name, grace: 1800 });
    const { from } = useWindow(5 * HOUR, HOUR);
    expect(await world.handle(spotWarningEvent(spot.instanceId))).toExitWith(0);
    // Only the pod's long grace makes this maintenance pressing, so the sweep must look at the pods.
    expect(await world.handle(notice(late, Date.now() + 25 * MINUTE))).toExitWith(0);
    await sweep();
    const planned = await cli(['plan', manual.name]);
    const drained = await cli(['drain', manual.name]);
    for (const { stdout } of [planned, drained])
      expect(stdout).toContain(`Work that can wait would begin at ${iso(from)}`);
    expect([...(await Promise.all([spot, late, manual].map(isCordoned))), await world.podsOn(late)]).toEqual([
      true,
      true,
      true,
      [],
    ]);
  });

  it('lets a drain that has begun go on after it has closed', async () => {
    const [node] = await nodes.addMany(3);
    await add.deployment({ name: 'app', on: node.name });
    await add.budget({ name: 'app', minAvailable: 1 });
    configure({ rebalance: 'drain' });
    useWindow(0, HOUR);
    await stopAt(world.startHandling(rebalanceEvent(node.instanceId)), blockedBy('budget'));
    useWindow(5 * HOUR, HOUR);
    await api.delete('poddisruptionbudgets', 'app');
    expect((await sweep()).results.map(({ outcome }) => outcome)).toEqual(['drained']);
  });

  it("holds a roll's next node, unless the roll says --now", async () => {
    const [pool] = await Promise.all([addPool(2), nodes.add()]);
    const { from } = useWindow(5 * HOUR, HOUR);
    expect((await cli(['roll', ...POOL, '--dry-run'])).stdout).toContain(`from ${iso(from)} on`);
    await stopAt(start(['roll', ...POOL]), blockedBy('outside-window'));
    expect([(await statusOf()).rolls[0].beginsAt, await isCordoned(pool[0])]).toEqual([iso(from), false]);

    // Whoever goes on with the roll may not have the file.
    configure({ windows: undefined });
    for (const flags of [[], ['--start-over']])
      await stopAt(start(['roll', ...POOL, ...flags]), blockedBy('outside-window'));
    expect([(await statusOf()).rolls[0].beginsAt, await isCordoned(pool[0])]).toEqual([iso(from), false]);
    expect(await cli(['roll', ...POOL, '--now'])).toExitWith(0);
    expect(await Promise.all(pool.map(isCordoned))).toEqual([true, true]);
  });
});

describe('a freeze', () => {
  it('holds the next node of a roll that is running, and its pasted remedy lets it go on', async () => {
    const [pool] = await Promise.all([addPool(2), nodes.add()]);
    await add.deployment({ name: 'app', on: pool[0].name });
    await add.budget({ name: 'app', minAvailable: 1 });
    const run = start(['roll', ...POOL]);
    await expect.poll(() => blockedBy('budget')(run)).toBe(true);
    expect(await cli(['freeze', '--until', '2h', '--reason', 'a sale'], { env: { USER: 'ana' } })).toExitWith(0);
    await api.delete('poddisruptionbudgets', 'app');
    await expect.poll(() => blockedBy('frozen')(run)).toBe(true);
    const { rolls, calendar } = await statusOf();
    expect([rolls[0].done, await isCordoned(pool[1])]).toEqual([1, false]);
    expect(calendar.freezes).toMatchObject([
      { reason: 'a sale', by: expect.stringContaining(isAtLeast(28) ? 'on-call' : 'ana') },
    ]);

    await paste(rolls[0].blockers[0].command);
    expect(await run.done).toExitWith(0);
    expect([await stored(), (await cli(['history', 'cluster'])).stdout]).toEqual([
      {},
      expect.stringContaining('a sale'),
    ]);
  });

  it('stands beside others, and thaw ends only those in force, or else the next', async () => {
    await nodes.addMany(2);
    const left = async () => (await statusOf()).calendar.freezes.map(({ reason }) => reason);
    const dates = [
      ['--from', '2099-12-20T00:00+01:00', '--until', '2100-01-04 08:00Z', '--reason', 'holidays'],
      ['--from', '30d', '--until', '31d', '--reason', 'launch'],
      ['--until', '1h', '--reason', 'incident'],
    ];
    for (const run of await Promise.all(dates.map((flags) => cli(['freeze', ...flags])))) expect(run).toExitWith(0);
    expect(await left()).toEqual(['incident', 'launch', 'holidays']);
    expect((await cli(['thaw'])).stdout).toContain('Another stands');
    expect(await left()).toEqual(['launch', 'holidays']);
    await cli(['thaw']);
    expect((await statusOf()).calendar).toMatchObject({ isOpen: true, closesAt: '2099-12-19T23:00:00Z' });
  });

  it.each([
    [['--until', '2099-01-04T08:00', '--reason', 'a'], '--until must be a time with its zone'],
    [['--until', '2099-02-30T08:00Z', '--reason', 'a'], '--until must be a time with its zone'],
    [['--until', '2020-01-04T08:00Z', '--reason', 'a'], 'which has passed'],
    [['--from', '2d', '--until', '1d', '--reason', 'a'], 'is not after --from'],
    [['--until', '1d'], 'freeze needs --reason'],
    [['--reason', 'a'], 'freeze needs --until'],
  ])('with %j is bad input', async (flags, message) => {
    const run = await cli(['freeze', ...flags]);
    expect([run.status, run.stderr, await world.writes()]).toEqual([2, expect.stringContaining(message), []]);
  });

  it('that cannot be read forbids work until thaw', async () => {
    const [node] = await nodes.addMany(3);
    configure({ rebalance: 'drain' });
    await api.patch('configmaps', 'kube-system/drainward-state', {
      metadata: { annotations: { 'drainward/freezes': 'yes' } },
    });
    expect((await world.handle(rebalanceEvent(node.instanceId))).stdout).toContain('the cause lapses before then');
    await cli(['thaw']);
    expect((await sweep()).results.map(({ outcome }) => outcome)).toEqual(['drained']);
  });

  it.each(['before', 'after'])('can be asked for again, or thawed again, after a crash %s its write', async (when) => {
    await nodes.addMany(2);
    for (const [args, isOpen] of [
      [['freeze', '--until', '2099-01-01T00:00Z', '--reason', 'a'], false],
      [['thaw'], true],
    ]) {
      const crash = crashAt(1, when);
      const run = start(args, (await world.through(crash.decide)).options);
      await crash.happened;
      run.child.kill('SIGKILL');
      await run.done;
      expect(await cli(args)).toExitWith(0);
      expect((await statusOf()).calendar.isOpen).toBe(isOpen);
    }
  });
});

describe("EC2's scheduled events", () => {
  const causesOf = async (node) =>
    (await record(node)).causes.map(({ state, deadline }) => [state, Date.parse(deadline)]);

  it('drain a node whose notice was lost, in one call for the whole cluster', async () => {
    const [due, later] = await nodes.addMany(4);
    schedule(sandbox, due, HOUR);
    schedule(sandbox, later, 72 * HOUR);
    schedule(sandbox, { instanceId: aws.addInstance().id }, HOUR);
    expect((await sweep()).results.map(({ outcome }) => outcome).sort()).toEqual(['drained', 'scheduled']);
    const before = world.calls('DescribeInstanceStatus').length;
    expect([(await sweep()).results, world.calls('DescribeInstanceStatus').length - before]).toEqual([[], 1]);
  });

  it.each(['notice', 'list'])(
    'and a notice are one cause, through a move and to its end, when the %s comes first',
    async (first) => {
      const [node] = await nodes.addMany(3);
      const event = schedule(sandbox, node, 72 * HOUR);
      const tell = (more) =>
        world.handle(notice(node, event.start.getTime(), { time: new Date(Date.now() + 1000), ...more }));
      for (const step of first === 'notice' ? [tell, sweep] : [sweep, tell]) await step();
      expect(await causesOf(node)).toEqual([['open', event.start.getTime()]]);

      event.start = new Date(event.start.getTime() + 24 * HOUR);
      await world.linger(1100);
      for (const step of first === 'notice' ? [sweep, tell] : [tell, sweep]) await step();
      expect(await causesOf(node)).toEqual([['open', event.start.getTime()]]);

      aws.instance(node.instanceId).events = [];
      await sweep();
      expect((await causesOf(node))[0][0]).toBe('open');
      aws.instance(node.instanceId).events = [{ ...event, description: '[Canceled] scheduled reboot' }];
      await world.linger(1100);
      await sweep();
      expect(await causesOf(node)).toEqual([['closed', event.start.getTime()]]);
    },
  );

  it('are only missed without the right, and doctor says so', async () => {
    await nodes.addMany(2);
    aws.failNext('DescribeInstanceStatus', 'deny', 100);
    expect((await sweep()).notes).toEqual([expect.stringContaining('ec2:DescribeInstanceStatus')]);
    const { checks } = (await cli(['doctor', '--json'])).json;
    expect(checks.find(({ name }) => name === 'scheduled events').status).toBe('warning');
  });

  it("move one control-plane node at a time, and keep a notice's cause with its event", async () => {
    const [first, second, [noticed]] = await Promise.all([
      nodes.add({ controlPlane: true }),
      nodes.add({ controlPlane: true }),
      nodes.addMany(4),
    ]);
    useWindow(3 * HOUR, 4 * HOUR);
    configure({ rescheduleMaintenance: true, maxVoluntaryDrains: 3 });
    aws.state.moveShowsAfterMs = 0;
    const events = [first, second, noticed].map((node) =>
      schedule(sandbox, node, 40 * HOUR, { movableFor: 100 * HOUR }),
    );
    await world.handle(notice(noticed, events[2].start.getTime()));
    await world.linger(1100);
    for (const _ of [1, 2]) await sweep();
    expect(events[1].start - events[0].start).toBe(24 * HOUR);
    expect([events[2].start, await causesOf(noticed)]).toEqual([
      events[0].start,
      [['open', events[0].start.getTime()]],
    ]);
  });

  it('move into windows only with the key, no more to one than the ration, and the rest are reported', async () => {
    const [first, second, fixed, tight] = await nodes.addMany(5);
    const { from } = useWindow(3 * HOUR, 4 * HOUR);
    const events = [
      schedule(sandbox, first, 40 * HOUR, { movableFor: 100 * HOUR }),
      schedule(sandbox, second, 40 * HOUR, { movableFor: 200 * HOUR }),
      schedule(sandbox, fixed, 40 * HOUR),
      schedule(sandbox, tight, 2.2 * HOUR, { movableFor: 2.8 * HOUR }),
    ];
    const starts = () => events.map(({ start }) => start.getTime());
    const [, , ...unmoved] = starts();
    await sweep();
    expect(world.calls('ModifyInstanceEventStartTime')).toEqual([]);

    configure({ rescheduleMaintenance: true, maxVoluntaryDrains: 1 });
    // EC2 goes on listing the old times for a while, and the sweeps meanwhile must choose the same new ones.
    aws.state.moveShowsAfterMs = HOUR;
    const wanted = [from + 2 * HOUR, from + 26 * HOUR, ...unmoved];
    for (const _ of [1, 2]) {
      const { findings } = await sweep();
      expect(starts()).toEqual(wanted);
      expect(
        findings
          .filter(({ kind }) => kind === 'not-rescheduled')
          .map(({ reason }) => reason.split('and ')[1])
          .sort(),
      ).toEqual(['AWS does not let that event be moved', 'no window comes before the latest start that AWS allows']);
    }
    for (const event of events) event.before = undefined;
    const calls = world.calls('ModifyInstanceEventStartTime').length;
    await sweep();
    expect([await causesOf(first), world.calls('ModifyInstanceEventStartTime').length]).toEqual([
      [['open', wanted[0]]],
      calls,
    ]);

    await paste((await statusOf(fixed.name)).subjects[0].notes[0].command);
    expect((await statusOf(fixed.name)).subjects[0].notes).toEqual([]);
  });
});

describe('the pods of Jobs', () => {
  async function stage() {
    const [node] = await nodes.addMany(3);
    const on = node.name;
    const [job] = await Promise.all([
      add.pod({ name: 'job', on, owner: { apiVersion: 'example.com/v1', kind: 'Job' } }),
      add.pod({ name: 'app', on }),
      add.pod({ name: 'critical', on, spec: { priorityClassName: 'system-cluster-critical' } }),
      add.pod({ name: 'service', on, annotations: { 'cluster-autoscaler.kubernetes.io/daemonset-pod': 'true' } }),
    ]);
    return { node, job };
  }
  const hasOnly = (node, names) => async () => (await world.podsOn(node)).join() === names;

  it('are left to finish while the others go, and a sweep keeps to that', async () => {
    const { node, job } = await stage();
    const flags = ['--wait-for-jobs', '2h'];
    const { plans } = (await cli(['plan', node.name, ...flags, '--json'])).json;
    expect(plans[0].tiers.map(({ name }) => name)).toEqual(['applications', 'critical', 'jobs', 'node-services']);
    expect(await cli(['check', node.name, ...flags])).toExitWith(0);
    await stopAt(start(['drain', node.name, ...flags]), blockedBy('job-running'), hasOnly(node, 'job,service'));
    const [blocker] = (await statusOf()).subjects[0].blockers;
    expect(Date.parse(blocker.givesWayAt) - Date.parse((await record(node)).cordon.at)).toBeCloseTo(2 * HOUR, -4);

    const run = start(['sweep']);
    await expect.poll(() => blockedBy('job-running')(run)).toBe(true);
    await api.patchStatus('pods', `default/${job.metadata.name}`, { status: { phase: 'Succeeded' } });
    expect(await run.done).toExitWith(0);
    expect(await world.podsOn(node)).toEqual(['job']);
  });

  it('keep a pod that has asked to outlast them', async () => {
    const { node } = await stage();
    await add.pod({ name: 'proxy', on: node.name, annotations: { 'drainward/order': '1500' } });
    await stopAt(start(['drain', node.name, '--wait-for-jobs', '2h']), hasOnly(node, 'job,proxy,service'));
    expect(await world.podsOn(node)).toEqual(['job', 'proxy', 'service']);
  });

  it('are evicted when their time is up, by a deadline, and by the pasted remedy', async () => {
    const { node } = await stage();
    expect(await cli(['drain', node.name, '--wait-for-jobs', '2s'])).toExitWith(0);

    const [spot, forced] = await nodes.addMany(2);
    const owner = { apiVersion: 'example.com/v1', kind: 'Job' };
    await Promise.all([spot, forced].map(({ name }) => add.pod({ name: `job-${name}`, on: name, owner, grace: 52 })));
    configure({ waitForJobs: '2h', rebalance: 'drain', maxVoluntaryDrains: 9 });
    const warned = await world.handle(spotWarningEvent(spot.instanceId, { time: new Date(Date.now() - 62_000) }));
    expect([warned.status, blockedBy('job-running')(warned)]).toEqual([0, true]);
    await stopAt(world.startHandling(rebalanceEvent(forced.instanceId)), blockedBy('job-running'));
    await paste((await statusOf(forced.name)).subjects[0].blockers[0].command);
    expect(await Promise.all([node, spot, forced].map(world.podsOn))).toEqual([[], [], []]);
  });
});

describe("upstream's conditions", () => {
  it('follow a drain from after its first eviction until its undo, and a sweep clears what an uncordon leaves', async () => {
    const [node] = await nodes.addMany(3);
    await add.deployment({ name: 'app', on: node.name });
    await Promise.all([add.budget({ name: 'app', minAvailable: 1 }), add.pod({ name: 'free', on: node.name })]);
    const run = start(['drain', node.name]);
    await expect.poll(() => conditionsOf(node)).toEqual(['DrainInProgress']);
    await api.delete('poddisruptionbudgets', 'app');
    expect(await run.done).toExitWith(0);
    expect(await conditionsOf(node)).toEqual(['Drained']);
    await cli(['undo', node.name]);
    expect(await conditionsOf(node)).toEqual([]);

    await cli(['drain', node.name]);
    await sandbox.kubectl(['uncordon', node.name]);
    await sweep();
    expect(await conditionsOf(node)).toEqual([]);
  });

  it("leave another drainer's alone", async () => {
    const [node] = await nodes.addMany(3);
    const conditions = [{ type: 'DrainInProgress', status: 'True', reason: 'Theirs' }];
    await api.patchStatus('nodes', node.name, { status: { conditions } }, 'strategic');
    await cli(['drain', node.name]);
    await cli(['undo', node.name]);
    expect((await world.read(node)).status.conditions.filter(({ type }) => type !== 'Ready')).toMatchObject(conditions);
  });

  it('are left out without the right, and doctor warns of that', async () => {
    const [node] = await nodes.addMany(3);
    await add.pod({ name: 'app', on: node.name });
    await world.withoutRight('patch', 'nodes/status');
    expect(await world.handle(spotWarningEvent(node.instanceId))).toExitWith(0);
    await sweep();
    const { checks } = (await cli(['doctor', '--json'])).json;
    expect([await conditionsOf(node), checks.find(({ name }) => name === 'permissions')]).toMatchObject([
      [],
      // An old release needs that right to free volumes too.
      { status: isAtLeast(26) ? 'warning' : 'failed', detail: expect.stringContaining('patch nodes/status') },
    ]);
  });
});
