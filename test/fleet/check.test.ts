import { expect, it } from 'vitest';
import { runTrials } from '../forecasts/trial.js';
import { shellOf } from '../support/paste.js';
import { accountWith, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ byHand: true });
const { sandbox, add, nodes, cli, api } = world;

const summary = (run) => run.json.findings.map(({ workload, kind, severity }) => `${severity} ${workload} ${kind}`);
const EMPTY_DIR = { volumes: [{ name: 'cache', emptyDir: {} }] };
const paste = shellOf(world);

it('groups what it finds by workload, worst first, and its remedies clear the way when they are pasted', async () => {
  const [a, b] = await nodes.addMany(3);
  await Promise.all([
    add.deployment({ name: 'lone', on: a.name, spec: EMPTY_DIR }),
    add.deployment({ name: 'held', on: a.name }),
    add.statefulSet({ name: 'db', replicas: 2, on: b.name }),
    add.deployment({ name: 'turns', replicas: 3, on: b.name }),
    add.pod({ name: 'bare', on: b.name, bare: true }),
    add.pod({
      name: 'job',
      on: a.name,
      annotations: { 'karpenter.sh/do-not-disrupt': 'true' },
      spec: { restartPolicy: 'Never' },
    }),
    add.daemonSet({ name: 'logs' }),
  ]);
  await Promise.all([
    add.budget({ name: 'held', minAvailable: 1 }),
    add.budget({ name: 'db', maxUnavailable: 0 }),
    add.budget({ name: 'turns', maxUnavailable: 1 }),
  ]);

  const run = await cli(['check', '--json']);
  expect(run).toExitWith(3);
  expect(summary(run)).toEqual([
    'blocks deployment/default/held budget',
    'blocks pod/default/bare bare-pod',
    'blocks statefulset/default/db budget',
    'blocks widget/default/job do-not-disrupt',
    'outage deployment/default/lone outage',
    'loss deployment/default/lone empty-dir',
  ]);
  expect(run.json.findings[2]).toMatchObject({ pods: ['default/db-0', 'default/db-1'], nodes: [b.name] });
  expect(run.json.notes[0]).toBe('1 of 3 nodes could be drained now.');
  expect(await world.writes()).toEqual([]);
  expect((await cli(['check'])).stdout).toContain('pod/default/bare\n  blocks: pod/default/bare ');

  for (const { command } of run.json.findings) await paste(command);
  await expect.poll(async () => (await cli(['check'])).status).toBe(0);
  expect(await cli(['drain', b.name])).toExitWith(0);
});

it('finds two budgets, a budget with no room now, pods that fit nowhere and a silent node', async () => {
  const big = await nodes.add({ labels: { gpu: 'yes' } });
  const [other, silent] = await nodes.addMany(2);
  await Promise.all([
    add.deployment({ name: 'twice', replicas: 2, on: other.name }),
    add.deployment({ name: 'model', replicas: 2, spec: { nodeSelector: { gpu: 'yes' } } }),
    add.pod({ name: 'sick', on: other.name, crashLoops: true }),
    add.pod({ name: 'frozen', on: silent.name, spec: { restartPolicy: 'Never' } }),
  ]);
  await Promise.all([
    add.budget({ name: 'one', app: 'twice', maxUnavailable: 1 }),
    add.budget({ name: 'two', app: 'twice', maxUnavailable: 1 }),
    add.budget({ name: 'model', maxUnavailable: 1 }),
  ]);
  await add.pod({ name: 'well', on: big.name, labels: { app: 'sick' } });
  await add.budget({ name: 'sick', minAvailable: 1 });
  await sandbox.kubelets.setHealth(silent.name, 'silent');

  const run = await cli(['check', '--json', '--context', 'sandbox']);
  expect(summary(run).filter((line) => !line.endsWith(' outage'))).toEqual([
    'blocks deployment/default/model budget',
    'outage deployment/default/model misfit',
    'blocks deployment/default/twice overlapping-budgets',
    `blocks node/${silent.name} silent-node`,
    'blocks widget/default/well budget',
  ]);
  expect(run.json.findings[0].reason).toContain('a replacement may fit nowhere');
  expect(run.json.findings.at(-2).remedy).toContain('stopped or terminated, drainward sweep frees its pods');
  expect(run.json.findings.at(-1).reason).toContain('allows no eviction now');
  expect(run.json.findings.filter(({ command }) => !command.endsWith(' --context sandbox'))).toEqual([]);
});

it('passes with --surge where a surge clears the way, and takes a selector', async () => {
  const [node] = await nodes.addMany(2, { labels: { pool: 'a' } });
  await nodes.add({ labels: { pool: 'b' } });
  await nodes.add({ controlPlane: true });
  await add.deployment({ name: 'held', on: node.name });
  await add.budget({ name: 'held', minAvailable: 1 });

  expect(await cli(['check', '-l', 'pool=a'])).toExitWith(3);
  expect(await cli(['check', '-l', 'pool in (b, c)'])).toExitWith(0);
  const run = await cli(['check', '--surge', '--json']);
  expect([run.status, run.json.findings]).toEqual([0, []]);
  expect(run.json.notes[1]).toContain('leaves out 1 control-plane node');
});

it('counts the brake and the last node as in the way', async () => {
  const [node, other] = await nodes.addMany(2);
  await cli(['pause']);
  expect(summary(await cli(['check', '--json']))).toEqual(['blocks cluster paused']);
  await cli(['resume']);
  await api.patch('nodes', other.name, { spec: { unschedulable: true } });
  expect(summary(await cli(['check', '--json']))).toEqual([`blocks node/${node.name} last-node`]);
});

it('reads each kind once, however many nodes and namespaces there are', async () => {
  const many = await nodes.addMany(12);
  await Promise.all(
    many.map(async ({ name }) => {
      await add.namespace(name);
      await add.deployment({ name: 'app', namespace: name, on: name });
    }),
  );
  expect((await cli(['check', '--json'])).json.findings).toHaveLength(12);
  const kinds = (await world.requests()).map(({ resource }) => resource);
  expect(kinds).toContain('pods');
  expect(kinds).toEqual([...new Set(kinds)]);
});

const HOST = 'kubernetes.io/hostname';
const ZONE = 'topology.kubernetes.io/zone';

it('blocks where a spread constraint or anti-affinity leaves a replacement no node, even with --surge', async () => {
  const [node] = await nodes.addMany(2);
  const term = (app) => ({ topologyKey: HOST, labelSelector: { matchLabels: { app } } });
  const topologySpreadConstraints = [{ ...term('web'), maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule' }];
  const affinity = { podAntiAffinity: { requiredDuringSchedulingIgnoredDuringExecution: [term('pair')] } };
  await Promise.all([
    add.deployment({ name: 'web', replicas: 4, spec: { topologySpreadConstraints } }),
    add.deployment({ name: 'pair', replicas: 2, spec: { affinity } }),
  ]);
  await Promise.all([add.budget({ name: 'web', maxUnavailable: 1 }), add.budget({ name: 'pair', minAvailable: 2 })]);

  const [plain, surged, plan] = await Promise.all(
    [['check'], ['check', '--surge'], ['plan', '--surge']].map((args) => cli([...args, node.name, '--json'])),
  );
  const blocking = (run) => summary(run).filter((line) => line.startsWith('blocks'));
  expect([plain.status, surged.status]).toEqual([3, 3]);
  expect(blocking(plain)).toEqual(['blocks deployment/default/pair budget', 'blocks deployment/default/web budget']);
  expect(blocking(surged)).toEqual([
    'blocks deployment/default/pair replacement-stuck',
    'blocks deployment/default/web budget',
  ]);
  expect(plan.json.plans[0].blockers.map(({ reason }) => reason)).toEqual([
    expect.stringMatching(
      /^would wait for its surge for ever, .*anti-affinity.*a new node like its own would take it$/,
    ),
    expect.stringMatching(/^is held by PodDisruptionBudget default\/web, which would run out of room, .*spread/),
  ]);
});

async function hasEndpoints(service, count) {
  const labelSelector = `kubernetes.io/service-name=${service}`;
  const ready = async () =>
    (await api.list('endpointslices', { labelSelector }))
      .flatMap(({ endpoints }) => endpoints ?? [])
      .filter(({ conditions }) => conditions.ready);
  await expect.poll(ready).toHaveLength(count);
}

it("names the outage of a Service whose last endpoints would go, and with --together that of a zone's", async () => {
  const inZone = (zone) => ({ instance: { zone } });
  const [a, b] = await nodes.addMany(2, inZone('us-east-1a'));
  const c = await nodes.add(inZone('us-east-1b'));
  const member = (app, n, { name: on }, labels = {}) =>
    add.pod({ name: `${app}-${n}`, on, labels: { app, ...labels }, owner: { name: app, uid: app } });
  await Promise.all([
    member('db', 0, a, { role: 'primary' }),
    member('db', 1, c),
    member('web', 0, a),
    member('web', 1, b),
    add.service('primary', { role: 'primary' }),
    add.service('db'),
    add.service('web'),
  ]);
  await Promise.all([hasEndpoints('primary', 1), hasEndpoints('db', 2), hasEndpoints('web', 2)]);

  const zone = ['-l', `${ZONE}=us-east-1a`];
  const [alone, together, plan, unchosen] = await Promise.all([
    cli(['check', ...zone, '--json']),
    cli(['check', ...zone, '--together', '--json']),
    cli(['plan', a.name]),
    cli(['check', '--together']),
  ]);
  expect(summary(alone)).toEqual(['outage service/default/primary outage']);
  expect(summary(together)).toEqual(['outage service/default/primary outage', 'outage widget/default/web outage']);
  expect(together.json.findings[1].reason).toContain('no Ready pod, and so would service/default/web');
  expect(together.json.notes).toEqual(['2 nodes could be drained together now.']);
  expect(plan.stdout).toContain('outage: service/default/primary would be left with no Ready pod');
  expect(unchosen).toExitWith(2);
  expect((await cli(['drain', a.name, '--json'])).json.outages).toMatchObject([
    { workload: 'service/default/primary' },
  ]);
});

it('tells an account that may not read endpoints or volume limits what it could not know', async () => {
  const [node] = await nodes.addMany(2);
  await add.csiPlugin();
  await add.pod({ name: 'db', on: node.name, claims: [await add.claim()] });
  const { rules } = await api.get('clusterroles', 'drainward-operator');
  const older = rules.filter(({ resources }) => !['endpointslices', 'csinodes'].includes(resources[0]));
  await api.create('clusterroles', { metadata: { name: 'older' }, rules: older });
  const as = await accountWith(sandbox, 'older', 'older');

  for (const run of await Promise.all(['check', 'plan'].map((command) => cli([command, node.name], { as })))) {
    expect(run).toExitWith(0);
    expect(run.stdout).toMatch(/How many more volumes a node can attach is not known: .*csinodes/);
    expect(run.stdout).toMatch(/Which Services would lose their last endpoints is not known: .*endpointslices/);
  }
});

it('agrees with the real drain on a sample of the clusters of test:forecasts', async () => {
  const trials = await runTrials(sandbox, world.person.token, [1, 2, 3, 6, 13, 14]);
  expect(trials.filter(({ error, passes, ends }) => error || (passes && !ends))).toEqual([]);
  expect(trials.some(({ passes }) => passes)).toBe(true);
  expect(trials.some(({ isStalled }) => isStalled)).toBe(true);
});
