import { spawn } from 'node:child_process';
import { once } from 'node:events';
import pLimit from 'p-limit';
import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { crashAt } from '../../sandbox/faults/index.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { pathWithPrograms } from '../support/cli.js';
import { accountWith, EXCLUSION, names, useSandbox } from '../support/sandbox.js';
import { timingsEnv, useTimings } from '../support/timings.js';

const world = await useSandbox({ byHand: true });
const { sandbox, add, nodes, api, podsOn, isCordoned, person } = world;

const PATH = pathWithPrograms(sandbox.plane.workspace.path('bin'));
const env = () => ({ ...timingsEnv(), PATH });
const safeDrain = (args, as = person) =>
  sandbox
    .kubectl(['safe-drain', ...args], { as, env: env() })
    .then((run) => ({ ...run, text: run.stdout + run.stderr }));
const startSafeDrain = (args, as = person) => {
  const child = spawn(sandbox.programs.kubectl, ['safe-drain', ...args], { env: { ...sandbox.env(as), ...env() } });
  world.onCleanup(() => child.kill('SIGKILL'));
  return { child, done: once(child, 'close') };
};

async function withKubectlsRights() {
  const rule = (group, resource, verbs) => ({ apiGroups: [group], resources: [resource], verbs });
  await api.create('clusterroles', {
    metadata: { name: 'least' },
    rules: [
      rule('', 'nodes', ['get', 'patch']),
      rule('', 'pods', ['get', 'list', 'delete']),
      rule('', 'pods/eviction', ['create']),
      rule('apps', 'daemonsets', ['get']),
    ],
  });
  return accountWith(sandbox, 'least', 'least');
}

const EMPTY_DIR = { spec: { volumes: [{ name: 'cache', emptyDir: {} }] } };
/** Each stages a pod of one kind on a node, under a name of its own. */
const KINDS = {
  app: (name, on) => add.pod({ name, on }),
  other: (name, on) => add.pod({ name, on, labels: { tier: 'other' } }),
  bare: (name, on) => add.pod({ name, on, bare: true }),
  cache: (name, on) => add.pod({ name, on, ...EMPTY_DIR }),
  barecache: (name, on) => add.pod({ name, on, bare: true, ...EMPTY_DIR }),
  mirror: (name, on) => add.pod({ name, on, bare: true, annotations: { 'kubernetes.io/config.mirror': 'hash' } }),
  optout: (name, on) => add.pod({ name, on, annotations: { 'karpenter.sh/do-not-disrupt': 'true' } }),
  slow: (name, on) => add.pod({ name, on, stopMs: 600_000, grace: 600 }),
  async daemon(name, on) {
    const template = {
      metadata: { labels: { app: name } },
      spec: { nodeSelector: { 'kubernetes.io/hostname': on }, containers: [{ name: 'main', image: 'none' }] },
    };
    await api.create('daemonsets', {
      metadata: { name },
      spec: { selector: { matchLabels: { app: name } }, template },
    });
    await expect.poll(() => add.podsOf(name)[0]?.status.phase).toBe('Running');
  },
  async held(name, on) {
    await add.pod({ name, on });
    await add.budget({ name, minAvailable: 1 });
  },
  async twice(name, on) {
    await add.pod({ name, on });
    await Promise.all([1, 2].map((index) => add.budget({ name: `${name}-${index}`, app: name, minAvailable: 0 })));
  },
  stuck: (name, on) => add.pod({ name, on, wedged: true }),
  async stopping(name, on) {
    await add.pod({ name, on, wedged: true, grace: 600 });
    await api.delete('pods', `default/${name}`);
  },
  async wedged(name, on) {
    await add.pod({ name, on, wedged: true, grace: 1 });
    await api.delete('pods', `default/${name}`);
    const { deletionTimestamp } = (await api.get('pods', name)).metadata;
    await world.linger(Date.parse(deletionTimestamp) + 2100 - Date.now());
  },
};

/** The pods, the flags, and what standard error must say from both programs. */
const TABLE = [
  [[], `--timeout=1ms ${isAtLeast(34) ? '--kuberc /dev/null' : ''}`],
  [['app', 'mirror', 'optout'], '--chunk-size=1 -n ignored -v=0'],
  [
    ['app', 'bare'],
    '',
    'cannot delete .*Pods that declare no controller \\(use --force to override\\): default/N-bare',
  ],
  [['app', 'bare'], '--force', 'Warning: deleting Pods that declare no controller: default/N-bare'],
  [['bare'], '--force=false', 'There are pending nodes to be drained:\n N\n'],
  [
    ['app', 'cache'],
    '--force',
    'cannot delete Pods with local storage \\(use --delete-emptydir-data to override\\): default/N-cache',
  ],
  [['cache'], '--delete-emptydir-data', '^(?![^]*local storage)'],
  [
    ['barecache'],
    '--delete-emptydir-data',
    'unable to drain node "N" due to error: cannot delete .*no controller.*, continuing command',
  ],
  [
    ['app', 'daemon'],
    '',
    'cannot delete DaemonSet-managed Pods \\(use --ignore-daemonsets to ignore\\): default/N-daemon',
  ],
  [['app', 'daemon'], '--ignore_daemonsets', 'Warning: ignoring DaemonSet-managed Pods: default/N-daemon'],
  [
    ['app', 'held'],
    '--force --timeout 6s',
    'error when evicting pods/"N-held" -n "default" \\(will retry after 5s\\): Cannot evict pod as it would violate the pod.s disruption budget.\n[^]*global timeout reached: 6s',
  ],
  [['app', 'held'], '--disable-eviction'],
  [['app', 'twice'], '', 'error when evicting pods/"N-twice" -n "default": '],
  [
    ['slow'],
    '--timeout=4s',
    'pending pods in node "N" .*error when waiting for pod "N-slow" .*context deadline exceeded\npod/N-slow\n',
  ],
  [['slow'], '--grace-period 1'],
  [['app', 'other', 'bare'], '--pod-selector=tier=other'],
  [['app', 'wedged'], '--skip-wait-for-delete-timeout=1'],
  [['stopping', 'stuck'], '--grace_period 1 --skip-wait-for-delete-timeout=1'],
  [['app', 'held'], '--dry-run=client'],
  [['bare'], '--dry-run', 'cannot delete'],
  [['app'], '--dry-run=server'],
  [['held'], '--dry-run=server --timeout=2s', 'global timeout reached: 2s'],
  [['app'], '--timeout=5', 'invalid argument "5" for "--timeout" flag'],
  [['app'], '--forse', 'unknown flag: --forse'],
  [['app'], '-l a=b', 'cannot specify both a node name and a --selector option'],
];

it.each(['its own', "kubectl drain's"])(
  'does what kubectl drain does, with %s rights',
  async (rights) => {
    const as = rights === 'its own' ? person : await withKubectlsRights();
    await nodes.add();
    const outcome = async (kinds, flags, drain) => {
      const node = await nodes.add();
      await Promise.all(kinds.map((kind) => KINDS[kind](`${node.name}-${kind}`, node.name)));
      const { status, stdout, stderr } = await drain([`node/${node.name}`, ...flags.split(' ').filter(Boolean)]);
      const plain = (text) => text.replaceAll(node.name, 'N').replace(/N-daemon-\w+/g, 'N-daemon');
      const { metadata, spec } = await world.read(node);
      const left = plain((await podsOn(node)).join());
      const lines = [...new Set(plain(stdout).split('\n'))].sort();
      return {
        stderr: plain(stderr),
        same: { status, lines, left, cordon: spec.unschedulable, label: metadata.labels[EXCLUSION] },
      };
    };
    await pLimit(4).map(TABLE, async ([kinds, flags, says = '']) => {
      const [theirs, ours] = await Promise.all([
        outcome(kinds, flags, (args) => sandbox.kubectl(['drain', ...args])),
        outcome(kinds, flags, (args) => safeDrain(args, as)),
      ]);
      // With a budget in sight, a request that the server would only refuse is not sent.
      if (kinds.includes('twice'))
        for (const { same } of [theirs, ours]) same.lines = same.lines.filter((line) => !line.includes('N-twice'));
      expect.soft(ours.same, `${kinds} ${flags}\n${ours.stderr}`).toEqual(theirs.same);
      // safe-drain has the wording of the newest kubectl.
      for (const { stderr } of isAtLeast(34) ? [theirs, ours] : [ours])
        expect.soft(stderr, `${kinds} ${flags}`).toMatch(new RegExp(says));
    });
  },
  300_000,
);

it('cordons every node first, goes on past one that fails, and changes nothing for an unknown name', async () => {
  const [a, b] = await nodes.addMany(2, { labels: { pool: 'a' } });
  await nodes.add();
  await Promise.all([KINDS.bare('bare', a.name), KINDS.app('app', b.name)]);
  const unknown = await safeDrain([a.name, 'nowhere']);
  expect([unknown.status, unknown.stderr]).toEqual([1, 'Error from server (NotFound): nodes "nowhere" not found\n']);
  expect(await safeDrain(['-l', 'pool=none'])).toExitWith(0);
  expect(await world.writes()).toEqual([]);

  const run = await safeDrain([a.name, b.name]);
  expect([run.status, run.stdout.split('\n')]).toEqual([
    1,
    [
      `node/${a.name} cordoned`,
      `node/${b.name} cordoned`,
      'evicting pod default/app',
      'pod/app evicted',
      `node/${b.name} drained`,
      '',
    ],
  ]);
  expect((await safeDrain(['-l=pool=a', '--force'])).stdout).toContain(`node/${a.name} already cordoned`);
  expect(await world.cli(['undo', b.name])).toExitWith(0);
  expect(await isCordoned(b)).toBe(false);
});

it.each(['its own', "kubectl drain's"])(
  'keeps the safe order and waits for volumes, with %s rights',
  async (rights) => {
    const as = rights === 'its own' ? person : await withKubectlsRights();
    const [node] = await nodes.addMany(2);
    await add.csiPlugin();
    await add.statefulSet({ name: 'db', on: node.name, claims: [await add.claim()], stopMs: 500 });
    await add.deployment({ name: 'web', replicas: 3, on: node.name });
    await add.budget({ name: 'web', maxUnavailable: 1 });
    await add.pod({ name: 'dns', on: node.name, spec: { priorityClassName: 'system-cluster-critical' } });

    expect(await safeDrain([node.name, '--ignore-daemonsets'], as)).toExitWith(0);
    expect(names(await world.removals()).at(-1)).toBe('dns');
    expect((await world.read(node)).status.volumesAttached ?? []).toEqual([]);
  },
);

it('lets the safety rules win', async () => {
  const [node, other] = await nodes.addMany(2);
  const master = await nodes.add({ controlPlane: true, cordoned: true });
  expect((await safeDrain([node.name, other.name])).stderr).toMatch(/^error: unable to drain node .*other node/);
  expect(await safeDrain([master.name])).toExitWith(1);
  await world.cli(['pause', node.name]);
  expect((await safeDrain([node.name])).stderr).toContain('is paused');
  await world.cli(['resume', node.name]);
  expect(await isCordoned(node)).toBe(false);

  await add.pod({ name: 'app', on: node.name });
  await add.pod({ name: 'kept', on: node.name, annotations: { 'drainward/skip': 'true' } });
  await add.pod({ name: 'orphan', on: node.name, owner: { kind: 'DaemonSet', name: 'gone' } });
  expect((await safeDrain([node.name, '--ignore-daemonsets'])).stderr).toContain('daemonsets.apps "gone" not found');
  expect(await safeDrain([node.name, '--force', '--grace-period=0'])).toExitWith(0);
  expect(await podsOn(node)).toEqual(['kept', 'orphan']);
  expect((await world.removals()).map(({ body }) => body.deleteOptions.gracePeriodSeconds)).toEqual([1]);
});

it('evicts nothing from a node that it cannot cordon', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  await sandbox.webhooks.add({
    name: 'nodes.example.com',
    on: 'node updates',
    judge: () => ({ code: 403, message: 'no' }),
  });
  const run = await safeDrain([node.name]);
  expect(run).toExitWith(1);
  expect(run.stderr).toContain(`error: unable to cordon node "${node.name}"`);
  expect(await podsOn(node)).toEqual(['app']);
});

it.each([
  ['eviction', []],
  ['deletion', ['--disable-eviction']],
])("gives up on a refused %s when the other pods have left, with kubectl drain's rights", async (_, flags) => {
  const [[node], as] = await Promise.all([nodes.addMany(2), withKubectlsRights()]);
  await Promise.all([
    KINDS.app('locked', node.name),
    KINDS.app('app', node.name),
    add.pod({ name: 'dns', on: node.name, stopMs: 500, spec: { priorityClassName: 'system-cluster-critical' } }),
  ]);
  await sandbox.webhooks.add({
    name: 'guard.example.com',
    on: flags.length > 0 ? 'pod deletions' : 'evictions',
    judge: ({ name }) => (name === 'locked' ? { code: 403, message: 'not today' } : 'allow'),
  });
  useTimings({ deadlockAfter: 2000, firstPauseAfterRefusal: 500 });
  const error =
    'error when evicting pods/"locked" -n "default": admission webhook "guard.example.com" denied the request: not today';
  for (const more of [['--dry-run=server'], []]) {
    const run = await safeDrain([node.name, ...flags, ...more], as);
    expect([run.status, run.stderr]).toEqual([1, expect.stringContaining(`due to error: ${error}, continuing`)]);
  }
  expect([await podsOn(node), await world.record(node)]).toEqual([['locked'], null]);
  expect(names(await world.removals()).filter((name) => name === 'locked').length).toBeGreaterThan(1);
});

it('points to fence where kubectl would drop the pods of a silent node, and skips them when told to', async () => {
  const [[node], as] = await Promise.all([nodes.addMany(2), withKubectlsRights()]);
  await KINDS.app('app', node.name);
  await sandbox.kubelets.setHealth(node.name, 'silent');
  await world.outwaitNodeController(node);
  const run = await safeDrain([node.name, '--force', '--grace-period=0'], as);
  expect([run.status, run.stderr]).toEqual([1, expect.stringContaining(`drainward fence ${node.name}`)]);
  expect([await podsOn(node), await world.record(node)]).toEqual([['app'], null]);
  expect(await safeDrain([node.name, '--grace-period=0', '--skip-wait-for-delete-timeout=1'], as)).toExitWith(0);
});

it('gives up when it is paused for long', async () => {
  const [node] = await nodes.addMany(2);
  await KINDS.held('held', node.name);
  useTimings({ deadlockAfter: 500 });
  const draining = safeDrain([node.name]);
  await expect.poll(world.removals).not.toEqual([]);
  expect(await world.cli(['pause', node.name])).toExitWith(0);
  const run = await draining;
  expect([run.status, run.stderr]).toEqual([1, expect.stringMatching(/due to error: node\S+ is paused/)]);
});

it('surges', async () => {
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'lone', on: node.name });
  await add.budget({ name: 'lone', minAvailable: 1 });
  expect(await safeDrain([node.name, '--surge'])).toExitWith(0);
});

it('leaves a plain cordon after Ctrl-C, so that no sweep carries the drain on', async () => {
  const [node] = await nodes.addMany(2);
  await KINDS.held('held', node.name);
  const run = startSafeDrain([node.name]);
  await expect.poll(world.removals).not.toEqual([]);
  run.child.kill('SIGINT');
  expect(await run.done).toEqual([130, null]);
  expect([await isCordoned(node), await world.record(node)]).toEqual([true, null]);
});

it('keeps to its flags when it is killed at any write and a sweep takes over, but not against a Spot warning', async () => {
  await nodes.add();
  const points = [1, 2, 3, 4, 5].flatMap((nth) => ['before', 'after'].map((when) => [nth, when]));
  const killed = await pLimit(3).map(points, async (point) => {
    const node = await nodes.add();
    await Promise.all(['app', 'other'].map((kind) => KINDS[kind](`${node.name}-${kind}`, node.name)));
    const crash = crashAt(...point);
    const { proxies, options } = await world.through(crash.decide);
    const run = startSafeDrain([node.name, '--pod-selector=tier=other'], { ...options.as, ...person });
    await Promise.race([crash.happened, run.done]);
    run.child.kill('SIGKILL');
    await proxies.stop();
    return { node, isRecorded: (await world.record(node)) !== null };
  });
  expect(await world.cli(['sweep'])).toExitWith(0);
  for (const { node, isRecorded } of killed) {
    expect(await podsOn(node)).toEqual([`${node.name}-app`, ...(isRecorded ? [] : [`${node.name}-other`])]);
    expect((await world.read(node)).metadata.labels).not.toHaveProperty([EXCLUSION]);
  }
  expect(new Set(killed.map(({ isRecorded }) => isRecorded)).size).toBe(2);

  const { node } = killed.at(-1);
  expect(await world.handle(spotWarningEvent(node.instanceId))).toExitWith(0);
  expect(await podsOn(node)).toEqual([]);
});

it("takes kubectl's flags for reaching the cluster", async () => {
  const [node] = await nodes.addMany(2);
  const { server, tokens, workspace } = sandbox.plane;
  const flags = [
    '--server',
    server,
    '--certificate-authority',
    workspace.path('certs/apiserver.crt'),
    '--token',
    tokens.drainward,
  ];
  const drain = (...more) =>
    sandbox.kubectl(['safe-drain', node.name, ...flags, ...more], { env: { ...env(), KUBECONFIG: '/nonexistent' } });
  expect((await drain('--as', 'nobody')).stderr).toContain('User "nobody" cannot');
  expect((await drain('--as=nobody', '--as-group=a', '--as-group=system:masters', '--request-timeout=30')).status).toBe(
    0,
  );
});
