import pLimit from 'p-limit';
import { expect, it } from 'vitest';
import { Handlers } from '../../sandbox/deployment/handlers.js';
import { crashAt } from '../../sandbox/faults/index.js';
import { SCANNED_SOON } from '../../shared/sweep/scan.js';
import { DIST } from '../support/cli.js';
import { inProcess, startProxies } from '../support/runner.js';
import { names, useSandbox } from '../support/sandbox.js';

// Among more than 100 pods, a sweep finds daemons by their label, and reads the other pods one slice at a time.
const world = await useSandbox();
const { sandbox, api, add, nodes, cli } = world;

const GUARD = 'cluster-autoscaler.kubernetes.io/enable-ds-eviction';
const MARK = { 'cluster-autoscaler.kubernetes.io/daemonset-pod': 'true' };
const STATE = 'kube-system/drainward-state';
const HASH = { 'pod-template-hash': 'abc' };

/** Pods are listed by name, so the marked one comes in the third slice. */
async function stage() {
  const [node, other] = await nodes.addMany(2);
  const spec = { nodeName: other.name, containers: [{ name: 'main', image: 'none' }] };
  await pLimit(16).map(Array.from({ length: 210 }).keys(), (index) =>
    api.create('pods', { metadata: { name: `app-${index}`, labels: HASH }, spec }),
  );
  await add.pod({ name: 'marked', on: node.name, labels: HASH, annotations: MARK });
  return node;
}
const sweep = async () => expect(await cli(['sweep'])).toExitWith(0);
const isGuarded = async (name) => (await api.get('pods', name)).metadata.annotations?.[GUARD] === 'false';
const position = async () => (await api.get('configmaps', STATE)).metadata.annotations?.['drainward/pod-scan'];

it('guards DaemonSet pods at once, and a marked pod when its slice comes, though the token has expired', async () => {
  await stage();
  const daemons = (await add.daemonSet({ name: 'logs' })).map(({ metadata }) => metadata.name);
  await sweep();
  expect(await Promise.all([...daemons, 'marked'].map(isGuarded))).toEqual([true, true, false]);

  await sandbox.plane.compact();
  await sweep();
  await sweep();
  expect([await isGuarded('marked'), await position()]).toEqual([true, undefined]);
});

it("guards a candidate's pods before any other, whatever their slice", async () => {
  const node = await stage();
  await add.daemonSet({ name: 'logs' });
  const taints = [{ key: 'DeletionCandidateOfClusterAutoscaler', value: '1', effect: 'PreferNoSchedule' }];
  await api.patch('nodes', node.name, { spec: { taints } });
  await sweep();
  const guarded = names((await world.writes()).filter(({ resource }) => resource === 'pods'));
  expect([guarded.slice(0, 2).sort(), guarded.length]).toEqual([await world.podsOn(node), 3]);
});

it('puts a detached pod back in the first sweep, even under the brake, and stores no position then', async () => {
  const node = await stage();
  const [{ metadata }] = await add.deployment({ name: 'web', on: node.name });
  await api.update('pods', metadata.name, (pod) => {
    pod.metadata.annotations = { 'drainward/hash': pod.metadata.labels['pod-template-hash'] };
    pod.metadata.labels['pod-template-hash'] = undefined;
    pod.metadata.ownerReferences[0].controller = false;
  });
  expect(await cli(['pause'])).toExitWith(0);
  expect((await cli(['sweep'])).stdout).toContain('back to its ReplicaSet');
  expect(await position()).toBeUndefined();
});

it('starts afresh from a position that is spoilt, and loses nothing when it is stopped around storing the next', async () => {
  await stage();
  await api.patch('configmaps', STATE, { metadata: { annotations: { 'drainward/pod-scan': '../?x=&' } } });
  for (const when of ['before', 'after']) {
    const crash = crashAt(1, when);
    const proxies = await startProxies(sandbox, crash.decide);
    const runner = inProcess(sandbox, { token: world.identity.token, config: {}, proxies });
    const done = runner.sweep();
    await crash.happened;
    await Promise.all([runner.kill(), proxies.stop(), done]);
  }
  await sweep();
  expect(await isGuarded('marked')).toBe(false);
  await sweep();
  expect(await isGuarded('marked')).toBe(true);
});

it('tells of dead instances before it reads a large cluster whole, and tells of each only once', async () => {
  const [silent, terminated, ...others] = await nodes.addMany(SCANNED_SOON + 1);
  // They outnumber the live nodes that the first look sees, which must not pass for a hibernation.
  const stopped = others.slice(0, 25);
  await Promise.all([silent, terminated, ...stopped].map(({ name }) => sandbox.kubelets.setHealth(name, 'silent')));
  sandbox.aws.setState(terminated.instanceId, 'terminated');
  for (const { instanceId } of stopped) sandbox.aws.setState(instanceId, 'stopped');
  const handlers = new Handlers(sandbox, DIST);
  const told = [];
  sandbox.aws.onPutEvent(({ detail }) => told.push({ ...detail, at: Date.now() }));
  const report = await handlers.sweep.invoke({}).finally(() => handlers.stop());

  const dead = [terminated, ...stopped];
  expect(told.map(({ cause, node }) => `${cause} ${node.name}`).sort()).toEqual(
    dead.map(({ name }) => `dead-instance ${name}`).sort(),
  );
  expect(report.changes).toHaveLength(dead.length);
  const whole = (await sandbox.audit.read()).find(({ uri }) => uri === '/api/v1/nodes?limit=250');
  expect(told.at(-1).at).toBeLessThan(whole.receivedAt);
});
