import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { crashAt } from '../../sandbox/faults/index.js';
import { measureOutages, stageLoneReplicas } from '../../sandbox/incidents/lone-replicas.js';
import { waitFor } from '../../sandbox/wait.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';

// OpenShift has this plugin on, and it guards every change to a pod's owners.
const apiServerFlags = ['--enable-admission-plugins=OwnerReferencesPermissionEnforcement'];
const world = await useSandbox({ installed: { surge: true }, apiServerFlags });
const { sandbox, aws, api, add, nodes, cli, start, configure, podsOn, writes } = world;

const detached = () =>
  sandbox.view.pods
    .all()
    .filter(({ metadata }) => metadata.annotations?.['drainward/hash'] && !metadata.deletionTimestamp);
const patches = async () => (await writes()).filter(({ resource, verb }) => resource === 'pods' && verb === 'patch');
const replicas = (app = 'web') => add.podsOf(app).filter(({ metadata }) => !metadata.deletionTimestamp);
const outagesDuring = async (work) => Object.fromEntries(await measureOutages(sandbox, work));

/** A lone replica whose replacement has no room on the other node. */
async function cornered(options = {}) {
  const [node] = await Promise.all([nodes.add(), nodes.add({ allocatable: { cpu: '1' } })]);
  const [pod] = await add.deployment({ name: 'web', on: node.name, requests: { cpu: '2' }, ...options });
  return { node, pod };
}

/** The same, in the middle of a surge by hand. */
async function midSurge(options = {}) {
  const scene = await cornered(options);
  const run = start(['drain', scene.node.name, '--surge']);
  await expect.poll(() => run.text).toContain('cannot start');
  return { ...scene, run };
}

async function expectPutBack({ metadata }) {
  await expect.poll(() => replicas().map((pod) => pod.metadata.uid)).toEqual([metadata.uid]);
  const { labels, annotations, ownerReferences } = replicas()[0].metadata;
  expect([labels, annotations, ownerReferences]).toEqual([
    metadata.labels,
    metadata.annotations,
    metadata.ownerReferences,
  ]);
}

describe('a lone replica', () => {
  it('is out after a plain drain, which says so first', async () => {
    const node = await stageLoneReplicas(sandbox, { count: 1, startMs: 1000, stopMs: 100 });
    const outages = await outagesDuring(async () => {
      const run = await cli(['drain', node.name]);
      expect(run.stdout).toMatch(
        /outage: deployment\/default\/shop-0 would be left with no Ready pod\. --surge would prevent that.*cordoned.*evicted/s,
      );
    });
    expect(outages['shop-0']).toBeGreaterThan(0.5);
    expect(await patches()).toEqual([]);
  });

  it('is not reported as held by a budget that is merely slow to count its replacement', async () => {
    const node = await stageLoneReplicas(sandbox, { count: 1, startMs: 100, stopMs: 100 });
    await add.budget({ name: 'shop-0', minAvailable: 1 });
    await sandbox.webhooks.add({ name: 'slow.example.com', on: 'budget statuses', judge: () => sleep(400, 'allow') });
    const run = await cli(['drain', node.name, '--surge']);
    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(/surging pod.*evicted pod/s);
    expect(run.stdout).not.toContain('--force');
  });

  it('is reported as held by a budget that still has no room once its replacement has been counted', async () => {
    const node = await stageLoneReplicas(sandbox, { count: 1, startMs: 100, stopMs: 100 });
    await add.budget({ name: 'shop-0', minAvailable: 2 });
    const run = start(['drain', node.name, '--surge']);
    await expect.poll(() => run.text).toMatch(/surging pod.*is held by PodDisruptionBudget default\/shop-0/s);
    await api.delete('poddisruptionbudgets', 'shop-0');
    expect(await run.done).toExitWith(0);
  });

  it('is never out with --surge, and the surges run side by side', async () => {
    const node = await stageLoneReplicas(sandbox, { count: 4, startMs: 3000, stopMs: 100 });
    await add.budget({ name: 'shop-0', minAvailable: 1 });
    const [plan] = (await cli(['plan', node.name, '--surge', '--json'])).json.plans;
    expect([plan.outages, plan.blockers, plan.tiers[0].pods.map(({ action }) => action)]).toEqual([
      [],
      [],
      Array(4).fill('surge'),
    ]);

    const outages = await outagesDuring(async () => {
      const run = await cli(['drain', node.name, '--surge']);
      expect(run).toExitWith(0);
      expect(run.stdout).toMatch(/^(?:(?:(?!evicted).)*?surging pod){4}/s);
    });
    expect([Object.values(outages), await podsOn(node), detached()]).toEqual([[0, 0, 0, 0], [], []]);
    expect(sandbox.view.deployments.all().map(({ metadata }) => metadata.generation)).toEqual([1, 1, 1, 1]);
  });

  it('counts as replaced only after minReadySeconds', async () => {
    const [node] = await nodes.addMany(2);
    const [pod] = await add.deployment({ name: 'web', on: node.name, rollout: { minReadySeconds: 3 } });
    expect(await cli(['drain', node.name, '--surge'])).toExitWith(0);
    expect(
      world.timeOf(pod.metadata.name, 'sigterm') - world.timeOf(replicas()[0].metadata.name, 'started'),
    ).toBeGreaterThan(2900);
  });

  it('keeps to minReadySeconds if it sees the replacement before it hears that the pod is detached', async () => {
    const [node] = await nodes.addMany(2);
    const [pod] = await add.deployment({ name: 'web', on: node.name, rollout: { minReadySeconds: 3 } });
    const replacement = () => replicas().find(({ metadata }) => metadata.uid !== pod.metadata.uid);
    const late = waitFor(() => replacement()?.status.phase === 'Running').then(() => world.linger(500));
    const { proxies, options } = await world.through(({ kind, path }) =>
      kind === 'watch' && path.includes('spec.nodeName') ? late : undefined,
    );
    proxies.cluster.beforeAnswer = async ({ method, path }) => {
      if (method === 'PATCH' && path.includes('/pods/')) await late;
    };
    expect(await cli(['drain', node.name, '--surge'], options)).toExitWith(0);
    expect(
      world.timeOf(pod.metadata.name, 'sigterm') - world.timeOf(replacement().metadata.name, 'started'),
    ).toBeGreaterThan(2900);
  });
});

it('plan names each outage, and says why a surge would not prevent it; the drain then runs no second copy', async () => {
  const [node, other] = await nodes.addMany(2);
  const on = node.name;
  const [own, shared] = await Promise.all([
    add.claim(),
    add.claim('shared', { mode: 'ReadWriteMany' }),
    add.csiPlugin(),
  ]);
  const lone = {
    plain: {},
    'on-efs': { claims: [shared] },
    'on-ebs': { claims: [own] },
    recreated: { rollout: { strategy: { type: 'Recreate' } } },
    tight: { rollout: { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } } },
    'opted-out': { annotations: { 'drainward/surge': 'false' } },
    tolerant: { toleratesAll: true },
    paused: {},
    canary: {},
    walled: {},
    pinned: {},
  };
  await Promise.all([
    ...Object.entries(lone).map(([name, options]) => add.deployment({ name, on, ...options })),
    add.statefulSet({ name: 'db', on }),
    add.deployment({ name: 'paced', on, replicas: 2 }),
    add.pod({ name: 'batch', on, spec: { restartPolicy: 'Never' } }),
    ...[on, other.name].map((where) => add.pod({ name: `spread-${where}`, on: where, owner: { name: 'spread' } })),
  ]);
  const hashOf = (app) => ({ 'pod-template-hash': add.podsOf(app)[0].metadata.labels['pod-template-hash'] });
  await Promise.all([
    api.patch('deployments', 'paused', { spec: { paused: true } }),
    add.service('canary', hashOf('canary')),
    api.create('networkpolicies', {
      metadata: { name: 'wall' },
      spec: { podSelector: {}, ingress: [{ from: [{ podSelector: { matchLabels: hashOf('walled') } }] }] },
    }),
    add.budget({ name: 'pinned', maxUnavailable: 0 }),
    add.budget({ name: 'paced', minAvailable: 1 }),
  ]);

  const { outages } = (await cli(['plan', on, '--json'])).json.plans[0];
  const because = (text) => expect.stringContaining(text);
  expect(
    Object.fromEntries(
      outages.map(({ workload, surgeWouldPrevent, whyNot }) => [
        workload.replace('/default', ''),
        surgeWouldPrevent || whyNot,
      ]),
    ),
  ).toEqual({
    'deployment/plain': true,
    'deployment/on-efs': true,
    'deployment/on-ebs': because(`mount persistentvolumeclaim/default/${own}`),
    'deployment/recreated': because('Recreate'),
    'deployment/tight': because('maxSurge of 0'),
    'deployment/opted-out': because('drainward/surge'),
    'deployment/tolerant': because('same node'),
    'deployment/paused': because('paused'),
    'deployment/canary': because('service/default/canary'),
    'deployment/walled': because('networkpolicy/default/wall'),
    'deployment/pinned': because('never be moved'),
    'statefulset/db': because('only the pods of a Deployment'),
  });
  expect((await cli(['plan', on])).stdout).toContain('so PodDisruptionBudget default/pinned holds the drain');
  expect(await writes()).toEqual([]);

  const run = start(['drain', on, '--surge']);
  await expect
    .poll(async () => (await podsOn(node)).map((name) => name.split('-')[0]).filter((app) => app !== 'tolerant'))
    .toEqual(['ebs', 'pinned']);
  expect([...new Set((await patches()).map(({ name }) => name.split('-')[0]))].sort()).toEqual([
    'on',
    'paced',
    'plain',
  ]);
  expect(run.text.match(/outage: /g)).toHaveLength(10);
});

it('surges under a budget that can never allow an eviction, within maxSurge; one that says never needs the annotation', async () => {
  const [a, b] = await nodes.addMany(3);
  const spread = [
    {
      maxSkew: 1,
      topologyKey: 'kubernetes.io/hostname',
      whenUnsatisfiable: 'ScheduleAnyway',
      labelSelector: { matchLabels: { app: 'web' } },
    },
  ];
  await Promise.all([
    add.deployment({ name: 'web', replicas: 3, startMs: 500, spec: { topologySpreadConstraints: spread } }),
    add.deployment({ name: 'asks', on: a.name, annotations: { 'drainward/surge': 'true' } }),
  ]);
  await Promise.all([add.budget({ name: 'web', minAvailable: 3 }), add.budget({ name: 'asks', minAvailable: '100%' })]);
  let most = 0;
  const timer = setInterval(() => (most = Math.max(most, replicas().length)), 10);
  world.onCleanup(() => clearInterval(timer));
  expect(await cli(['drain', a.name, b.name, '--surge'])).toExitWith(0);
  expect([await podsOn(a), await podsOn(b), most]).toEqual([[], [], 4]);
});

it('the annotation alone turns nothing on', async () => {
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'web', on: node.name, annotations: { 'drainward/surge': 'true' } });
  expect(await cli(['drain', node.name])).toExitWith(0);
  expect(await patches()).toEqual([]);
});

describe('a replacement that cannot start', () => {
  it('is a blocker that quotes the scheduler, in status too; a sweep without the key carries on', async () => {
    const { node, pod, run } = await midSurge();
    expect(run.text).toContain('Insufficient cpu');
    run.child.kill('SIGKILL');
    expect((await cli(['status', '--json'])).json.status.subjects[0].blockers).toMatchObject([
      { kind: 'replacement-stuck', object: `pod/default/${pod.metadata.name}` },
    ]);
    await nodes.add();
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await podsOn(node), (await patches()).length]).toEqual([[], 1]);
  });

  it('is a blocker that quotes the quota', async () => {
    const [node] = await nodes.addMany(2);
    await add.deployment({ name: 'web', on: node.name });
    await api.create('resourcequotas', { metadata: { name: 'tight' }, spec: { hard: { pods: '1' } } });
    await api.patchStatus('resourcequotas', 'tight', { status: { hard: { pods: '1' }, used: { pods: '1' } } });
    const run = start(['drain', node.name, '--surge']);
    await expect.poll(() => run.text).toContain('exceeded quota: tight');
    expect(await world.removals()).toEqual([]);
  });

  it('is given up at the last moment under a deadline', async () => {
    configure({ surge: true });
    const { node, pod } = await cornered({ grace: 30 });
    const warnedAt = secondsAgo(76);
    const run = await world.handle({ ...spotWarningEvent(node.instanceId), time: warnedAt.toISOString() });
    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(/surging.*no Ready replacement in time.*evicted/s);
    const left = warnedAt.getTime() + 120_000 - world.timeOf(pod.metadata.name, 'sigterm');
    expect(left).toBeLessThanOrEqual(33_000);
    expect(await patches()).toHaveLength(1);
  });

  it('is given up after surgeTimeout under a hook: the pod is put back, and its budget holds', async () => {
    configure({ surge: true, surgeTimeout: '2s' });
    const { node, pod } = await cornered();
    await add.budget({ name: 'web', minAvailable: 1 });
    const run = world.startHandling(aws.scaleIn(node.instanceId)[0]);
    await expect.poll(() => run.text).toMatch(/surging.*back to its ReplicaSet/s);
    await expectPutBack(pod);
    await stopAt(run, blockedBy('budget'));
    expect(await patches()).toHaveLength(2);
  });
});

describe('no pod stays detached', () => {
  it.each([
    ['undo', ({ name }) => cli(['undo', name])],
    ['kubectl uncordon', ({ name }) => sandbox.kubectl(['uncordon', name])],
    ['the brake', () => cli(['pause'])],
  ])('after %s beside a drain that runs', async (_, act) => {
    const { node, pod } = await midSurge();
    // Once the node takes pods again, a replacement that started there could be kept in the old pod's place.
    await api.patch('nodes', node.name, { spec: { taints: [{ key: 'full', effect: 'NoSchedule' }] } });
    await act(node);
    await expectPutBack(pod);
  });

  it.each([
    ['undo', async ({ name }) => cli(['undo', name])],
    ['uninstall', async () => cli(['uninstall', '--yes'], { as: 'drainward' })],
    [
      'a sweep that finds no record',
      ({ name }) =>
        api
          .patch('nodes', name, { metadata: { annotations: { 'drainward/record': null } } })
          .then(() => cli(['sweep'])),
    ],
  ])('after a crash and %s', async (_, act) => {
    const { node, pod, run } = await midSurge();
    run.child.kill('SIGKILL');
    // Uninstall refuses while a group has the hook, and a sweep complains when one has not.
    configure({ causes: { hook: 'ignore' } });
    aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS });
    await api.patch('nodes', node.name, { spec: { taints: [{ key: 'full', effect: 'NoSchedule' }] } });
    expect(await act(node)).toExitWith(0);
    await expectPutBack(pod);
  });

  it.each(['before', 'after'])('when a sweep in report mode is killed %s it puts the pod back', async (when) => {
    const { pod, run } = await midSurge();
    run.child.kill('SIGKILL');
    configure({ mode: 'report' });
    world.expecting({ mode: undefined });
    const crash = crashAt(1, when);
    const sweep = start(['sweep'], (await world.through(crash.decide)).options);
    await crash.happened;
    sweep.child.kill('SIGKILL');
    expect(await cli(['sweep'])).toExitWith(0);
    await expectPutBack(pod);
  });

  it('after a scale to zero, which its budget would otherwise outlast', async () => {
    const { node, run } = await midSurge();
    await api.create('poddisruptionbudgets', {
      metadata: { name: 'web' },
      spec: { selector: { matchLabels: { app: 'web' } }, maxUnavailable: 1 },
    });
    await api.patch('deployments', 'web', { spec: { replicas: 0 } });
    expect(await run.done).toExitWith(0);
    expect([await podsOn(node), replicas()]).toEqual([[], []]);
  });

  it('after a rollout in the middle, which leaves no gap either', async () => {
    const { node, run } = await midSurge({ startMs: 500 });
    await add.service('web');
    const outages = await outagesDuring(async () => {
      await api.patch('deployments', 'web', {
        spec: { template: { spec: { containers: [{ name: 'main', image: 'smaller' }] } } },
      });
      expect(await run.done).toExitWith(0);
    });
    expect([outages, await podsOn(node)]).toEqual([{ web: 0 }, []]);
  });
});

describe('a write that does not go through', () => {
  it('is quoted when the account lacks a right of the key, and the pod stays', async () => {
    const { node } = await cornered();
    await world.withoutRight('list', 'networkpolicies');
    const run = start(['drain', node.name, '--surge']);
    await expect.poll(() => run.text).toMatch(/cannot be surged: .*networkpolicies.* install with surge: true/);
    expect([await world.removals(), detached()]).toEqual([[], []]);
  });

  it('does not make a pod miss its deadline when a webhook hangs', async () => {
    const { node, pod } = await cornered({ grace: 8 });
    await sandbox.webhooks.add({
      name: 'pods.example.com',
      on: 'pod updates',
      timeoutSeconds: 30,
      judge: () => 'hang',
    });
    const run = start(['drain', node.name, '--surge', '--deadline', '14s']);
    await expect.poll(() => run.text).toContain(`evicted pod/default/${pod.metadata.name}`);
    await expect.poll(() => podsOn(node)).toEqual([]);
    expect(await patches()).toEqual([]);
  });
});

it('asks again soon when a list that the surge needs has been denied in passing', async () => {
  const [node] = await world.nodes.addMany(2);
  await world.add.deployment({ name: 'lone', on: node.name });
  // The longest pause after each of these would outlast the test.
  let denials = 5;
  const { options } = await world.through(({ path }) =>
    path.includes('/networkpolicies') && denials-- > 0 ? '403' : undefined,
  );
  expect(await world.cli(['drain', node.name, '--surge'], options)).toExitWith(0);
  expect(denials).toBeLessThan(0);
});
