import { expect, it } from 'vitest';
import { PRE_DRAIN, PRE_TERMINATE, SKIP_DRAIN, SKIP_VOLUME_WAIT } from '../../sandbox/machines/cluster-api.js';
import { OUR_HOOK } from '../../sandbox/safety/machine-rules.js';
import { blockedBy, stopAt } from '../support/cli.js';

export const ALL_KINDS = { machineKinds: ['openshift', 'cluster-api', 'karpenter'], machineHook: true };

/** What must hold in each version of Cluster API. */
export function testClusterApi(world) {
  const { sandbox, aws, add, nodes, cli, configure, calls } = world;
  const { machines } = sandbox;
  const annotationsOf = (name) =>
    sandbox.history.changes('machines', `default/${name}`).at(-1).object.metadata.annotations ?? {};

  async function wedged(options = {}) {
    configure({ machineKinds: ['cluster-api'], overdueAfter: '1s', stuckAfter: '0s' });
    const [node] = await nodes.addMany(2);
    await add.pod({ name: 'db', on: node.name, wedged: true, grace: 1, claims: [await add.claim()] });
    const machine = await machines.addClusterApiMachine(node, options);
    await machines.delete(machine);
    return { node, machine };
  }
  const end = async ({ node, machine }) => [
    machines.find(machine),
    await world.read(node),
    aws.instance(node.instanceId).state,
    sandbox.view.attachments.all(),
  ];
  const GONE = [undefined, undefined, 'terminated', []];

  it('a wedged pod with a volume gets both skipAnnotations, and the controller does the rest', async () => {
    machines.clusterApi.start();
    const scene = await wedged();
    await world.linger(1500);
    expect(machines.find(scene.machine)).toBeDefined();
    expect(await cli(['sweep'])).toExitWith(0);
    await expect.poll(() => end(scene)).toEqual(GONE);
    expect(Object.keys(annotationsOf(scene.machine))).toEqual(expect.arrayContaining([SKIP_DRAIN, SKIP_VOLUME_WAIT]));
    expect(calls('TerminateInstances')).toEqual([]);
  });

  it('a Machine whose controller is down is taken over, and its AWSMachine is reported until it has gone', async () => {
    const scene = await wedged();
    const run = await cli(['finish', scene.machine, '--take-over']);
    expect(run).toExitWith(0);
    await expect.poll(() => end(scene)).toEqual(GONE);

    const left = new RegExp(`awsmachine/default/${scene.machine} is left behind.*?(kubectl patch [^\\n]*)`, 's');
    expect(run.stdout).toMatch(left);
    await expect.poll(async () => (await cli(['sweep'])).stdout).toMatch(left);
    const [, ...remedy] = left.exec(run.stdout)[1].replaceAll("'", '').split(' ');
    await sandbox.kubectl(remedy);
    expect((await cli(['sweep'])).stdout).toBe('Nothing to do.\n');
  });

  it.each([
    [`${PRE_DRAIN}/backup`, 'machine-hook', false],
    ['cluster.x-k8s.io/paused', 'machine-paused', false],
    [`${PRE_TERMINATE}/backup`, 'machine-hook', true],
  ])('%s holds it', async (key, kind, isDrained) => {
    const { node, machine } = await wedged({ annotations: { [key]: 'them' } });
    await stopAt(
      world.start(['finish', machine, '--take-over']),
      blockedBy(kind),
      () => !isDrained || annotationsOf(machine)[SKIP_DRAIN] !== undefined,
    );
    expect([await world.isCordoned(node), aws.instance(node.instanceId).state]).toEqual([isDrained, 'running']);
  });

  /** A Machine with our hook and a running controller, not yet deleted. */
  async function hooked(options = {}) {
    configure(ALL_KINDS);
    const [node] = await nodes.addMany(2);
    const annotations = { [OUR_HOOK]: 'drainward', ...options.annotations };
    machines.clusterApi.start();
    return { node, machine: await machines.addClusterApiMachine(node, { ...options, annotations }) };
  }

  it('MachineDrainRules are obeyed and named, and only --force goes past a wait', async () => {
    const { node, machine } = await hooked();
    const app = (name) => ({ selector: { matchLabels: { app: name } } });
    const inDefault = { namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'default' } } };
    const inProduction = [{ clusterSelector: { matchLabels: { stage: 'production' } } }];
    await Promise.all([
      ...['batch', 'agent', 'web', 'storage'].map((name) => add.pod({ name, on: node.name })),
      machines.addCluster({ stage: 'production' }),
      machines.addDrainRule('jobs', {
        drain: { behavior: 'WaitCompleted' },
        pods: [{ ...app('batch'), ...inDefault }],
      }),
      machines.addDrainRule('agents', { drain: { behavior: 'Skip' }, machines: inProduction, pods: [app('agent')] }),
      machines.addDrainRule('storage', { drain: { behavior: 'Drain', order: 100 }, pods: [app('storage')] }),
    ]);
    await machines.delete(machine);
    const removed = async () => (await world.removals()).map(({ name }) => name);
    const run = await stopAt(world.start(['sweep']), blockedBy('wait-completed'), 'evicted');
    expect(await removed()).toEqual(['web']);
    expect(run.stdout).toMatch(/pod\/default\/batch .*MachineDrainRule default\/jobs.*finish \S+ --force/);

    expect(await cli(['finish', machine, '--force'])).toExitWith(0);
    expect(await removed()).toEqual(['web', 'batch', 'storage']);
  });

  it.each([
    ['drain timeout', { timeouts: { nodeDrain: 2 } }],
    ['exclusion', { annotations: { [SKIP_DRAIN]: 'owner' } }],
  ])("the Machine hook yields to the owner's %s", async (_, options) => {
    const { node, machine } = await hooked(options);
    await add.pod({ name: 'ledger', on: node.name });
    await add.budget({ name: 'ledger', minAvailable: 1 });
    await machines.delete(machine);
    const run = world.start(['sweep']);
    await expect.poll(() => end({ node, machine })).toEqual(GONE);
    expect(await run.done).toExitWith(0);
  });

  it('the Machine hook is an annotation, which goes after a drain in safe order', async () => {
    configure(ALL_KINDS);
    const [node] = await nodes.addMany(2);
    await add.pod({ name: 'app', on: node.name, stopMs: 500 });
    const machine = await machines.addClusterApiMachine(node);
    machines.clusterApi.start();
    expect(await cli(['sweep'])).toExitWith(0);
    expect(annotationsOf(machine)).toEqual({ [OUR_HOOK]: 'drainward' });
    await machines.delete(machine);
    expect(await cli(['sweep'])).toExitWith(0);
    expect((await world.removals()).map(({ name }) => name)).toEqual(['app']);
    await expect.poll(() => end({ node, machine })).toEqual(GONE);
  });
}
