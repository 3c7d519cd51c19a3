import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { healthEvent } from '../../sandbox/aws/events.js';
import { DIST, startCli } from '../support/cli.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, installed: { machineHook: true } });
const { sandbox, aws, api, add, nodes, openshift, cli, start, handle, configure, podsOn, calls } = world;

const says = (run, text) => expect.poll(() => run.text).toMatch(text);

describe('an instance that has registered again under another name', () => {
  /** Its first Node is silent, and the second runs a pod whose budget has no room. */
  async function registerAgain(first) {
    await sandbox.kubelets.setHealth(first.name, 'silent');
    const live = await nodes.add({ instance: first.instanceId });
    await add.pod({ name: 'guarded', on: live.name });
    await add.budget({ name: 'guarded', minAvailable: 1 });
    return live;
  }

  async function firstNode() {
    const [first] = await Promise.all([
      nodes.add({ instance: { group: undefined } }),
      nodes.addMany(2),
      openshift.describe(),
    ]);
    return first;
  }

  it.each([
    ['stuck', { stuckAfter: '0s', takeOverAfter: '0s' }, undefined],
    ['hooked', { machineHook: true }, { preDrain: [{ name: 'drainward', owner: 'drainward' }] }],
  ])('has its live Node drained, within its budget, when its %s Machine is deleted', async (_, config, hooks) => {
    configure(config);
    const first = await firstNode();
    const machine = await openshift.addMachine({ node: first, hooks });
    const live = await registerAgain(first);
    await openshift.deleteMachine(machine);
    const run = start(['sweep']);
    await says(run, /waiting: pod\/default\/guarded/);
    expect([await podsOn(live), await world.isCordoned(first)]).toEqual([['guarded'], false]);
    expect((await world.writes()).filter(({ resource }) => resource === 'machines')).toEqual([]);

    await api.delete('poddisruptionbudgets', 'guarded');
    expect(await run.done).toExitWith(0);
    expect([await podsOn(live), calls('TerminateInstances').length]).toEqual([[], hooks ? 0 : 1]);
  });

  it('is never fenced, by a sweep or by its old name', async () => {
    configure({ fenceAfter: '0s' });
    const first = await firstNode();
    await add.pod({ name: 'db', on: first.name, claims: [await add.claim()] });
    await registerAgain(first);
    expect(await cli(['sweep'])).toExitWith(0);
    expect(await cli(['fence', first.name])).toExitWith(4);
    expect(calls('StopInstances')).toEqual([]);
  });

  it('is drained by its old name or a selector only once the live Node is, and undone by either name', async () => {
    const first = await firstNode();
    const live = await registerAgain(first);
    const planned = async (...args) => (await cli(['plan', ...args, '--json'])).json.plans.map(({ target }) => target);
    expect(await planned('-l', `kubernetes.io/hostname in (${first.name},${live.name})`)).toEqual([live.name]);
    const plugin = { env: sandbox.env('kubectl'), bin: join(DIST, 'cli/kubectl-safe_drain.js') };
    expect((await startCli([first.name, '--dry-run=client'], plugin).done).stdout).toContain(
      'evicting pod default/guarded',
    );
    const run = start(['drain', first.name]);
    await says(run, /waiting: pod\/default\/guarded/);
    expect(await cli(['undo', first.name])).toExitWith(0);
    expect(await run.done).toExitWith(1);
    expect(await world.isCordoned(live)).toBe(false);
  });

  it('is drained for the maintenance that was recorded on its first Node', async () => {
    const first = await firstNode();
    const notice = healthEvent([first.instanceId], { startTime: secondsAgo(-10_000) });
    expect((await handle(notice, '--json')).json.results).toMatchObject([{ outcome: 'scheduled' }]);
    const live = await registerAgain(first);
    await api.delete('poddisruptionbudgets', 'guarded');
    configure({ maintenanceLead: '1d', maxVoluntaryDrains: 1 });
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await podsOn(live), await world.isCordoned(first)]).toEqual([[], false]);
  });

  it('loses both its Nodes once it is terminated', async () => {
    const first = await firstNode();
    const live = await registerAgain(first);
    aws.setState(first.instanceId, 'terminated');
    expect(await cli(['sweep'])).toExitWith(0);
    expect([await world.read(first), await world.read(live)]).toEqual([undefined, undefined]);
  });
});

it('takes no instance for terminated that EC2 hid while its kubelet lived, until EC2 has listed it', async () => {
  const [node] = await Promise.all([nodes.add({ instance: { isOmitted: true } }), nodes.add()]);
  await add.pod({ name: 'bare', on: node.name, bare: true });
  // The API server dates a Node itself, so it is the command's clock that is a day ahead.
  const { options, proxies } = await world.through(() => undefined);
  proxies.cluster.clockOffsetMs = 86_400_000;
  expect(await cli(['sweep'], options)).toExitWith(0);
  await sandbox.kubelets.setHealth(node.name, 'silent');
  expect(await cli(['sweep'], options)).toExitWith(0);
  expect([await podsOn(node), await world.isCordoned(node)]).toEqual([['bare'], false]);

  aws.instance(node.instanceId).isOmitted = false;
  expect(await cli(['sweep'], options)).toExitWith(0);
  aws.setState(node.instanceId, 'terminated');
  aws.instance(node.instanceId).isOmitted = true;
  expect(await cli(['sweep'], options)).toExitWith(0);
  expect(await world.read(node)).toBeUndefined();
});

it('fences a frozen node beside a stopped instance of a warm pool', async () => {
  const [frozen, warm] = await nodes.addMany(5, { instance: { group: undefined } });
  await add.pod({ name: 'db', on: frozen.name, owner: { kind: 'StatefulSet' } });
  aws.setState(warm.instanceId, 'stopped');
  await Promise.all([frozen, warm].map(({ name }) => sandbox.kubelets.setHealth(name, 'silent')));
  expect(await cli(['fence', frozen.name])).toExitWith(0);
  expect(await podsOn(frozen)).toEqual([]);
});

it('ends two sweeps well that hand over one Machine', async () => {
  configure({ machineHook: true });
  const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
  const machine = await openshift.addMachine({
    node,
    hooks: { preDrain: [{ name: 'drainward', owner: 'drainward' }] },
  });
  await add.pod({ name: 'guarded', on: node.name });
  await add.budget({ name: 'guarded', minAvailable: 1 });
  await openshift.deleteMachine(machine);
  const first = start(['sweep']);
  // Whatever the second sweep writes to the Machine arrives only when the first has done it all.
  const { options } = await world.through(({ method, path }) =>
    method === 'PATCH' && path.includes('/machines/') ? first.done.then(() => undefined) : undefined,
  );
  const sweeps = [first, start(['sweep'], options)];
  await Promise.all(sweeps.map((run) => says(run, /waiting: pod\/default\/guarded/)));
  await api.delete('poddisruptionbudgets', 'guarded');
  for (const { done } of sweeps) expect(await done).toExitWith(0);
});
