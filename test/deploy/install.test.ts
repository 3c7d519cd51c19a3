import { describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { Api } from '../../sandbox/api/client.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { MCO_DAEMON, SRIOV_CONFIG } from '../../sandbox/openshift/operators.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { HAS_POLICIES, installAccount, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, installed: false });
const { sandbox, aws, api, add, nodes, openshift, cli, writes } = world;

const statuses = ({ json }) => Object.fromEntries(json.checks.map(({ name, status }) => [name, status]));

describe('install', () => {
  it('shows the change and the first sweep, and makes none without --yes; its YAML is all that it would make', async () => {
    await Promise.all([nodes.addMany(2), openshift.describe()]);
    await openshift.addMco();
    const asking = await cli(['install']);
    expect(asking).toExitWith(2);
    expect(asking.stdout).toMatch(
      /create ClusterRole drainward.*restart once.*The first sweep: would protect 2 DaemonSet pods/s,
    );
    expect(await cli(['install'], { input: 'n\n' })).toExitWith(1);
    const { stdout: yaml } = await cli(['install', '--dry-run']);
    expect(await writes()).toEqual([]);

    const kinds = parseAllDocuments(yaml).map((document) => document.get('kind'));
    expect(kinds.includes('ValidatingAdmissionPolicy')).toBe(HAS_POLICIES);
    // kubectl 1.24 checks the YAML itself, and rejects the part of a DaemonSet that only adds an affinity.
    const apply = ['apply', '--server-side', `--validate=${isAtLeast(25)}`, '-f', '-'];
    expect(await sandbox.kubectl(apply, { input: yaml })).toMatchObject({ status: 0 });
    expect((await cli(['install'])).stdout).toContain('Nothing to change.');
  });

  it("stores no token in another account than the entry's", async () => {
    await nodes.addMany(2);
    world.configure({ clusters: [{ clusterName: 'sandbox', account: '222222222222' }] });
    const run = await cli(['install', '--yes', '--store-credentials']);
    expect([run.status, run.stderr, aws.secrets.size, await writes()]).toEqual([
      2,
      expect.stringContaining('are for 123456789012'),
      0,
      [],
    ]);
  });

  it('stores credentials that work, and prints none', async () => {
    await nodes.addMany(2);
    const run = await cli(['install', '--yes', '--store-credentials']);
    expect(run).toExitWith(0);
    const stored = JSON.parse(aws.secrets.get('drainward/sandbox'));
    expect(run.text).not.toContain(stored.token);
    expect(await cli(['status'], { as: stored })).toExitWith(0);
    expect(await cli(['install', '--store-credentials'], { input: 'y\n' })).toExitWith(0);
  });
});

it.runIf(HAS_POLICIES)('denies the service account everything else', async () => {
  const [node] = await Promise.all([
    nodes.add({ taints: [{ key: 'theirs', effect: 'PreferNoSchedule' }] }),
    nodes.add(),
    openshift.describe(),
  ]);
  const [machine, [daemon]] = await Promise.all([
    openshift.addMachine({
      node,
      finalizers: ['example.com/audit'],
      hooks: { preDrain: [{ name: 'Backup', owner: 'them' }] },
    }),
    add.daemonSet({ name: 'agent' }),
    add.pod({ name: 'app', on: node.name }),
    openshift.addMco(),
    openshift.addSriov(),
  ]);
  const as = await installAccount(sandbox);
  const patch = (target, body) => ['patch', ...target.split(' '), '--type=merge', '-p', JSON.stringify(body)];
  const ofMachine = `machines.machine.openshift.io ${machine} -n openshift-machine-api`;
  const attempts = [
    ['get', 'secrets', '-A'],
    ['get', 'configmaps', '-n', 'kube-system'],
    ['create', 'token', 'drainward', '-n', 'drainward'],
    ['run', 'intruder', '--image=none'],
    ['delete', ...ofMachine.split(' ')],
    ['delete', 'pod', daemon.metadata.name],
    ['delete', 'validatingadmissionpolicybinding', 'drainward'],
    patch(`daemonset ${MCO_DAEMON.split('/').reverse().join(' -n ')}`, { metadata: { labels: { a: 'b' } } }),
    patch(`node ${node.name}`, { metadata: { labels: { 'node-role.kubernetes.io/control-plane': '' } } }),
    patch(`node ${node.name}`, { metadata: { labels: { 'kubernetes.io/os': null } } }),
    patch(`node ${node.name}`, {
      metadata: { annotations: { 'machineconfiguration.openshift.io/desiredConfig': 'x' } },
    }),
    patch(`node ${node.name}`, { spec: { taints: null } }),
    patch(`node ${node.name}`, { spec: { podCIDR: '10.0.0.0/24' } }),
    patch(`node ${node.name}`, {
      spec: {
        taints: [
          { key: 'theirs', effect: 'PreferNoSchedule' },
          { key: 'node.kubernetes.io/out-of-service', value: 'drainward', effect: 'NoExecute' },
        ],
      },
    }),
    patch('configmap drainward-state -n kube-system', { data: { a: 'b' } }),
    patch(`sriovoperatorconfig ${SRIOV_CONFIG.split('/').reverse().join(' -n ')}`, { spec: { logLevel: 1 } }),
    patch('clusteroperator machine-config', { metadata: { labels: { a: 'b' } } }),
  ];
  // kubectl reads an object before it patches it, which the account may not do with these.
  const direct = [
    ['pods', 'default/app', { spec: { containers: [{ name: 'main', image: 'evil' }] } }],
    ['pods', 'default/app', { metadata: { labels: { app: 'other' } } }],
    ['pods', 'default/app', { metadata: { ownerReferences: null } }],
    ['machines', `openshift-machine-api/${machine}`, { spec: { lifecycleHooks: null } }],
    ['machines', `openshift-machine-api/${machine}`, { metadata: { finalizers: ['example.com/audit'] } }],
  ];
  for (const args of attempts) {
    expect((await sandbox.kubectl(args, { as })).stderr, args.join(' ')).toMatch(/forbidden/i);
  }
  const account = new Api({ server: sandbox.plane.server, ca: sandbox.plane.ca, ...as });
  world.onCleanup(() => account.close());
  for (const [resource, key, body] of direct)
    await expect(account.patch(resource, key, body)).rejects.toThrow('drainward may');
});

it('uninstall refuses while the hook exists; then it undoes every mark, and removes the RBAC last', async () => {
  const [node, paused] = await Promise.all([nodes.add(), nodes.add(), nodes.add(), openshift.describe()]);
  await openshift.addMco();
  const marks = async () =>
    JSON.stringify(
      [...(await api.list('nodes')), ...(await api.list('pods')), ...(await api.list('daemonsets'))].map(
        ({ metadata, spec }) => [metadata.labels, metadata.annotations, spec.unschedulable, spec.template],
      ),
    );
  await add.daemonSet({ name: 'agent' });
  for (const args of [['install', '--yes'], ['sweep'], ['drain', node.name], ['pause', paused.name]])
    expect(await cli(args)).toExitWith(0);
  expect(await marks()).toMatch(/drainward\/record.*enable-ds-eviction.*drainward\/deleting/);

  const refused = await cli(['uninstall', '--yes']);
  expect(refused).toExitWith(4);
  expect(refused.stderr).toContain('The hook drainward still exists on workers');
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS });
  expect(await cli(['uninstall', '--yes'])).toExitWith(0);

  expect((await api.get('daemonsets', MCO_DAEMON)).spec.template.spec.affinity).toBeUndefined();
  expect(await marks()).not.toMatch(/drainward|enable-ds-eviction/);
  expect(await world.isCordoned(node)).toBe(false);
  expect((await writes()).slice(-5).map(({ resource }) => resource)).toEqual([
    'rolebindings',
    'roles',
    'clusterrolebindings',
    'clusterroles',
    'clusterroles',
  ]);
  expect((await cli(['uninstall', '--yes'])).stdout).toContain('Nothing to change.');
});

it("uninstall gives SR-IOV's flag its old value back", async () => {
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS });
  world.configure({ causes: { hook: 'ignore' } });
  await Promise.all([nodes.add(), openshift.describe({ topology: 'SingleReplica' }), openshift.addSriov()]);
  const flag = async () => (await api.get('sriovoperatorconfigs', SRIOV_CONFIG)).spec.disableDrain;
  expect(await cli(['sweep'])).toExitWith(0);
  expect(await flag()).toBe(true);
  expect(await cli(['uninstall', '--yes'])).toExitWith(0);
  expect(await flag()).toBeUndefined();
});

describe('doctor', () => {
  it('finds each fault, gives each a remedy, and writes nothing', async () => {
    aws.addGroup({ name: 'unhooked', tags: CLUSTER_TAGS });
    const [node] = await Promise.all([
      nodes.add(),
      nodes.add({ instance: { tags: {}, group: 'unhooked' } }),
      openshift.describe(),
    ]);
    await Promise.all([
      openshift.addMco(),
      add.daemonSet({ name: 'aws-node-termination-handler' }),
      add.deployment({ name: 'db', on: node.name }),
    ]);
    await add.budget({ name: 'db', maxUnavailable: 0 });
    const token = `x.${Buffer.from(JSON.stringify({ exp: 1 })).toString('base64url')}.y`;
    aws.secrets.set('drainward/sandbox', JSON.stringify({ server: 'https://api', token }));

    const run = await cli(['doctor', '--json']);
    expect(run).toExitWith(1);
    expect(statuses(run)).toEqual({
      'cluster access': 'ok',
      permissions: 'ok',
      'service account': 'warning',
      seal: 'ok',
      'node conditions': 'ok',
      'scheduled events': 'ok',
      'instance tags': 'failed',
      'lifecycle hooks': 'failed',
      'MCO affinity': 'failed',
      'DaemonSet pods': 'warning',
      budgets: 'warning',
      'other handlers': 'warning',
      brake: 'ok',
      'stored token': 'failed',
      deployment: 'warning',
    });
    expect(run.json.checks.filter(({ status, remedy }) => status !== 'ok' && !remedy)).toEqual([]);
    expect(await writes()).toEqual([]);
    expect((await cli(['doctor'], { as: 'nobody' })).stdout).toMatch(
      /failed +permissions: missing: get nodes.*create pods\/eviction/,
    );
  });

  it('passes an installed cluster, and notices a permission that has been taken away', async () => {
    await nodes.addMany(2);
    await installAccount(sandbox);
    expect(await cli(['doctor'])).toExitWith(0);
    await api.update('clusterroles', 'drainward', (role) => {
      role.rules = role.rules.filter(({ resources }) => resources[0] !== 'volumeattachments');
    });
    expect((await cli(['doctor'])).stdout).toContain(
      'service account: missing: list volumeattachments, watch volumeattachments',
    );
  });
});
