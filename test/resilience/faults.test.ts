import { describe, expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { waitFor } from '../../sandbox/wait.js';
import { names, secondsAgo, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true });
const { sandbox, aws, api, add, nodes, openshift, cli, start, configure, podsOn, removals, writes } = world;

const { through } = world;

it('obeys Retry-After, repeats a write whose reply was lost, and lists afresh after a 410', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name, finalizers: ['example.com/hold'] });
  const plan = {
    [`PATCH /api/v1/nodes/${node.name}`]: ['lose-reply'],
    eviction: ['429', 'lose-reply'],
    watch: ['410'],
  };
  const times = [];
  const { options } = await through(({ summary, kind }) => {
    if (summary.endsWith('/eviction')) return times.push(Date.now()) && plan.eviction.shift();
    return (kind === 'watch' && summary.endsWith('/pods') ? plan.watch : plan[summary])?.shift();
  });
  const run = start(['drain', node.name], options);
  await expect.poll(() => Object.values(plan).flat()).toEqual([]);
  await expect.poll(() => world.timeOf('app', 'stopped')).toBeDefined();
  await api.patch('pods', 'app', { metadata: { finalizers: null } });
  expect(await run.done).toExitWith(0);
  expect(times[1] - times[0]).toBeGreaterThanOrEqual(995);
  expect((await world.record(node)).cordon.ours).toBe(true);
});

it('writes the cordon again after a conflict, however long it takes to read the Node anew', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  const path = `/api/v1/nodes/${node.name}`;
  let stage = 'writing';
  const { options } = await through(async ({ summary }) => {
    if (summary === `PATCH ${path}` && stage === 'writing') {
      stage = 'reading';
      await api.patch('nodes', node.name, { metadata: { labels: { changed: 'meanwhile' } } });
    } else if (summary === `GET ${path}` && stage === 'reading') {
      stage = 'over';
      // This is longer than a drain with a deadline waits for its write.
      await world.linger(5500);
    }
  });
  const run = start(['handle', world.file(spotWarningEvent(node.instanceId))], options);
  await expect.poll(() => world.isCordoned(node)).toBe(true);
  expect(await run.done).toExitWith(0);
  expect(stage).toBe('over');
});

it("completes under the server's own priority and fairness", async () => {
  const [node] = await nodes.addMany(2);
  await Promise.all(Array.from({ length: 60 }, (_, index) => add.pod({ name: `app-${index}`, on: node.name })));
  const shares = isAtLeast(29)
    ? { nominalConcurrencyShares: 1, borrowingLimitPercent: 0 }
    : { assuredConcurrencyShares: 1 };
  const limited = { ...shares, limitResponse: { type: 'Reject' } };
  const level = await api.create('prioritylevelconfigurations', {
    metadata: { name: 'starved' },
    spec: { type: 'Limited', limited },
  });
  const subjects = [{ kind: 'ServiceAccount', serviceAccount: { namespace: 'drainward', name: 'drainward' } }];
  const resourceRules = [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'], clusterScope: true }];
  const spec = {
    matchingPrecedence: 2,
    priorityLevelConfiguration: { name: level.metadata.name },
    rules: [{ subjects, resourceRules }],
  };
  await api.create('flowschemas', { metadata: { name: 'starved' }, spec });
  await expect.poll(async () => (await api.get('flowschemas', 'starved')).status?.conditions?.[0].status).toBe('False');

  expect(await cli(['drain', node.name])).toExitWith(0);
  expect(await podsOn(node)).toEqual([]);
  expect((await world.requests()).filter(({ code }) => code === 429).length).toBeGreaterThan(0);
});

it('goes on through a restart of the API server, with heartbeats meanwhile', async () => {
  aws.groups.get('workers').hooks[0].heartbeatTimeout = 6;
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'first', on: node.name, finalizers: ['example.com/hold'] });
  await add.pod({ name: 'second', on: node.name, annotations: { 'drainward/order': 'last' } });
  const run = world.start(['handle', world.file(aws.scaleIn(node.instanceId)[0])], { as: 'drainward' });
  await expect.poll(() => run.text).toContain('evicted pod/default/first');
  const beats = world.calls('RecordLifecycleActionHeartbeat').length;
  await sandbox.plane.restartApiServer(() =>
    expect.poll(() => world.calls('RecordLifecycleActionHeartbeat').length).toBeGreaterThan(beats + 1),
  );
  await api.patch('pods', 'first', { metadata: { finalizers: null } });

  expect(await run.done).toExitWith(0);
  expect(run.text).toContain('trying again: Cannot reach the cluster');
  expect(await podsOn(node)).toEqual([]);
});

it('sends five tiers of 32 evictions over the connections that it opened for the first', async () => {
  const [node] = await nodes.addMany(2);
  const inTier = (index) => ({ name: `app-${index}`, annotations: { 'drainward/order': String(1 + (index % 5)) } });
  await Promise.all(Array.from({ length: 160 }, (_, index) => add.pod({ ...inTier(index), on: node.name })));
  let evictions = 0;
  const { proxies, options } = await through(async ({ summary }) => {
    if (summary.endsWith('/eviction') && ++evictions < 32) await waitFor(() => evictions >= 32);
  });
  expect(await cli(['drain', node.name], options)).toExitWith(0);
  // Each watch keeps a connection, and a few other requests may be under way beside the evictions.
  const watches = proxies.cluster.requests.filter(({ kind }) => kind === 'watch').length;
  expect(evictions).toBe(160);
  expect(proxies.cluster.connections).toSatisfy((count) => count >= 32 && count <= 32 + watches + 8);
});

it("guards the autoscaler's candidates first, across pages, and the next sweep goes on where a slow one stopped", async () => {
  const [plain, candidate] = await Promise.all([nodes.add({ name: 'a-plain' }), nodes.add({ name: 'z-candidate' })]);
  const labels = { 'pod-template-generation': '1' };
  const daemons = ({ name: on }, length) =>
    Array.from({ length }, (_, index) => add.pod({ name: `${on}-${index}`, on, labels, owner: { kind: 'DaemonSet' } }));
  await Promise.all([
    ...daemons(plain, 250),
    ...daemons(candidate, 12),
    openshift.autoscaler.markCandidate(candidate.name),
  ]);
  const { options } = await through(({ kind }) => (kind === 'write' ? world.linger(1000) : undefined));

  expect((await cli(['sweep', '--timeout', '3s'], options)).stdout).toContain('left for the next sweep');
  expect(await cli(['sweep'])).toExitWith(0);
  const guarded = names((await writes()).filter(({ resource }) => resource === 'pods'));
  expect(guarded.slice(0, 12)).toEqual(Array(12).fill(expect.stringContaining('z-candidate')));
  expect(guarded).toHaveLength(262);
});

it('ends a hang at the timeout, and names the server', async () => {
  const { proxies, options } = await through(() => 'hang');
  const run = await cli(['status', '--timeout', '0s'], options);
  expect(run).toExitWith(1);
  expect(run.stderr).toContain(`${proxies.cluster.url}: no answer in time`);
});

it.each([600, -600])("goes by the cluster's clock when its own is off by %i s", async (skew) => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'ledger', on: node.name, grace: 30 });
  await add.budget({ name: 'ledger', minAvailable: 1 });
  const shift = world.file(`const real = Date.now; Date.now = () => real() + ${skew * 1000};`);
  const event = spotWarningEvent(node.instanceId, { time: secondsAgo(84) });
  expect(await cli(['handle', world.file(event)], { env: { NODE_OPTIONS: `--require ${shift}` } })).toExitWith(0);
  expect((await removals()).at(-1).receivedAt).toBeGreaterThan(Date.parse(event.time) + 86_000);
});

describe('what the cluster says', () => {
  const forge = (node, record) =>
    api.patch('nodes', node.name, {
      metadata: { annotations: { 'drainward/record': typeof record === 'string' ? record : JSON.stringify(record) } },
    });
  const cause = (kind, more = {}) => ({ kind, occurrence: 'x', state: 'open', since: secondsAgo(900), ...more });

  it('is reported when a record is corrupt, copied or newer; it stops no sweep, and a newer one is never overwritten', async () => {
    const [corrupt, copied, newer, sound] = await nodes.addMany(5);
    await Promise.all([
      forge(corrupt, '{"version":1,"causes":"\u001b[2J'),
      forge(copied, { version: 1, uid: sound.uid, causes: [cause('manual', { force: true })] }),
      forge(newer, { version: 2, anything: true }),
      openshift.autoscaler.markForDeletion(sound.name),
    ]);
    const { json } = await cli(['sweep', '--json']);
    expect(json).toMatchObject({ exitCode: 0, results: [{ target: sound.name, outcome: 'drained' }] });
    expect(json.findings.map(({ reason }) => reason).sort()).toEqual([
      'has a record from a newer drainward',
      'has a record that cannot be read',
      'has a record that was written for another object',
    ]);
    expect(await cli(['drain', newer.name])).toExitWith(4);
    expect(await cli(['undo', newer.name])).toExitWith(4);
    expect(await cli(['undo', corrupt.name, copied.name])).toExitWith(0);
    expect([await world.record(corrupt), await world.record(copied), await world.record(newer)]).toEqual([
      null,
      null,
      { version: 2, anything: true },
    ]);
  });

  it('stops no sweep when a policy refuses to have some pods guarded', async () => {
    const [node] = await nodes.addMany(2);
    const daemon = (name) => add.pod({ name, on: node.name, owner: { kind: 'DaemonSet' } });
    await Promise.all([...Array.from({ length: 60 }, (_, index) => daemon(`locked-${index}`)), daemon('zebra')]);
    const { options } = await through(({ summary }) => (summary.includes('/pods/locked-') ? '403' : undefined));
    const { json } = await cli(['sweep', '--json'], options);
    expect([json.exitCode, json.problems.at(-1), names(await writes())]).toEqual([
      1,
      'Cannot protect 50 more',
      ['zebra'],
    ]);
  });

  it('gets no instance terminated, no hook completed and no pod touched by a forged record', async () => {
    const [forger, victim] = await Promise.all([nodes.add(), nodes.add(), nodes.add(), openshift.describe()]);
    const machine = await openshift.addMachine({ node: victim });
    await Promise.all([forger, victim].map(({ name }) => add.pod({ name: `on-${name}`, on: name })));
    const aim = {
      instanceId: victim.instanceId,
      node: victim.name,
      force: true,
      takeOver: true,
      deadline: secondsAgo(60),
      group: 'workers',
    };
    const occurrence = openshift.machine(machine).metadata.uid;
    const causes = ['hook', 'dead-instance', 'stuck-machine', 'autoscaler'].map((kind) =>
      cause(kind, { ...aim, occurrence }),
    );
    await forge(forger, { version: 1, uid: forger.uid, causes, ...aim });

    expect(await cli(['sweep'])).toExitWith(0);
    expect(names(await writes())).toEqual([forger.name]);
    expect([await world.record(forger), aws.calls.filter(({ action }) => /Terminate|Complete/.test(action))]).toEqual([
      null,
      [],
    ]);
  });

  it('never reaches a terminal as a control character', async () => {
    configure({ stuckAfter: '0s' });
    const hostile = '\u001b]0;owned\u0007\u009b2J\r\u202e';
    const [node, hooked] = await Promise.all([nodes.add(), nodes.add(), nodes.add(), openshift.describe()]);
    await add.pod({ name: 'odd', on: node.name, bare: true, annotations: { 'drainward/order': hostile } });
    await openshift.deleteMachine(
      await openshift.addMachine({ node: hooked, hooks: { preDrain: [{ name: 'Hook', owner: hostile }] } }),
    );
    const commands = [
      ['plan', node.name],
      ['status'],
      ['status', '--json'],
      ['sweep', '--timeout', '1s'],
      ['drain', hostile],
      [`--${hostile}`],
    ];
    for (const { text } of await Promise.all(commands.map((args) => start(args).done))) {
      expect(text).toContain('\\u009b');
      expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
    }
  });
});
