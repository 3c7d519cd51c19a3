import pLimit from 'p-limit';
import { expect, it } from 'vitest';
import { crashAt } from '../../sandbox/faults/index.js';
import {
  configFor,
  END_STATES,
  endState,
  FLOW_CONFIG,
  FLOW_SANDBOX,
  FLOWS,
  prepareFlows,
  stageNode,
  VARIANTS,
} from '../support/flows.js';
import { inProcess, startProxies } from '../support/runner.js';
import { SEAL, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ ...FLOW_SANDBOX, installed: FLOW_CONFIG });
let config = {};
const { sandbox } = world;
const { token } = world.identity;

/** `npm run crashes` stops every write in every way. Otherwise each write is stopped in one way, and the ways take turns. */
const IS_WHOLE = process.env.DRAINWARD_ALL_CRASHES !== undefined;

/** Each starts runners on an event through the proxies, and gives their end and a way to kill them. */
const RUNNERS = {
  alone: (event, proxies) => runInProcess(1, event, proxies),
  'in a pair': (event, proxies) => runInProcess(2, event, proxies),
  'by SIGKILL'(event, proxies) {
    const run = world.start(['handle', world.file(event)], {
      as: { token, server: proxies.cluster.url },
      env: { AWS_ENDPOINT_URL: proxies.aws.url },
    });
    return { done: run.done, kill: () => run.child.kill('SIGKILL') };
  },
};

function runInProcess(count, event, proxies) {
  const runners = Array.from({ length: count }, () => inProcess(sandbox, { token, config, proxies }));
  return {
    done: Promise.all(runners.map((runner) => runner.handle(event))),
    kill: () => Promise.all(runners.map((runner) => runner.kill())),
  };
}

/** Gives the writes that were sent, and whether the crash came before the end. */
async function runUntil(crash, how, event) {
  const proxies = await startProxies(sandbox, crash.decide);
  const { done, kill } = RUNNERS[how](event, proxies);
  const hasCrashed = await Promise.race([crash.happened.then(() => true), done.then(() => false)]);
  await kill();
  await proxies.stop();
  await done;
  return {
    hasCrashed,
    writes: proxies.both.flatMap(({ requests }) => requests).filter(({ kind }) => kind === 'write').length,
  };
}

it.each([...Object.keys(FLOWS), ...Object.keys(VARIANTS)])(
  'the %s flow ends the same when it is stopped at any write, and the next sweep takes over',
  async (name) => {
    const flow = VARIANTS[name]?.of ?? name;
    const stage = async () => {
      const node = await stageNode(sandbox, flow);
      await VARIANTS[name]?.prepare(sandbox, node);
      return node;
    };
    config = world.configure(configFor(flow));
    await prepareFlows(sandbox, 2);
    const calm = await stage();
    const { writes } = await runUntil(
      crashAt(Number.POSITIVE_INFINITY, 'after'),
      'alone',
      await FLOWS[flow](sandbox, calm),
    );
    await expect.poll(() => endState(sandbox, calm)).toEqual(END_STATES[flow]);

    const ways = [
      ['alone', 'before'],
      ['alone', 'after'],
      ['in a pair', 'after'],
      ['by SIGKILL', 'after'],
    ];
    const points = ways
      .flatMap(([how, when], way) => Array.from({ length: writes }, (_, index) => ({ how, when, way, nth: index + 1 })))
      .filter(({ way, nth }) => IS_WHOLE || (nth + name.length) % ways.length === way);
    // At most a fifth of the workers may be silent.
    if (flow === 'fence') await sandbox.nodes.addMany(4 * (points.length + 1));
    const staged = await pLimit(12).map(points, async (point) => ({ ...point, node: await stage() }));
    const runs = await pLimit(12).map(staged, async ({ how, when, nth, node }) =>
      runUntil(crashAt(nth, when), how, await FLOWS[flow](sandbox, node)),
    );
    const crashes = runs.filter(({ hasCrashed }) => hasCrashed).length;
    expect(crashes).toBeGreaterThan(points.length * 0.6);

    // A warning that was never written down exists only in its event, which Lambda delivers again. The first write can
    // fail by itself, if the kubelet has just changed the Node.
    const written = (await world.writes()).filter(({ resource, code }) => resource === 'nodes' && code < 300);
    for (const { node } of flow === 'spot' ? staged : [])
      if (!written.some(({ name }) => name === node.name))
        expect(await world.handle(FLOWS.spot(sandbox, node))).toExitWith(0);

    expect(await world.cli(['sweep'])).toExitWith(0);
    for (const { node, ...point } of staged) {
      await expect
        .poll(() => endState(sandbox, node), { message: JSON.stringify(point), timeout: 3000 })
        .toEqual(END_STATES[flow]);
    }
    const accounted = (await world.cli(['history', '--json'])).json.history.map(({ instanceId }) => instanceId);
    expect(staged.filter(({ node }) => !accounted.includes(node.instanceId))).toEqual([]);
    console.info(`${name}: ${writes} writes, ${crashes} crashes`);
  },
  600_000,
);

/** Stops a sweep just before or after its first write. */
async function stopSweep(when) {
  const crash = crashAt(1, when);
  const proxies = await startProxies(sandbox, crash.decide);
  const runner = inProcess(sandbox, { token, config, proxies });
  const done = runner.sweep();
  await crash.happened;
  await Promise.all([runner.kill(), proxies.stop(), done]);
}

it.each(['before', 'after'])(
  'a sweep that is stopped %s it writes our Machine hook is made up for by the next',
  async (when) => {
    const names = await Promise.all(
      (await sandbox.nodes.addMany(2)).map((node) => sandbox.openshift.addMachine({ node })),
    );
    const hooks = () => names.map((name) => sandbox.openshift.machine(name).spec.lifecycleHooks?.preDrain?.length ?? 0);
    for (const machineHook of [true, false]) {
      config = world.configure({ machineHook });
      await stopSweep(when);
      expect(await world.cli(['sweep'])).toExitWith(0);
      await expect.poll(hooks).toEqual(machineHook ? [1, 1] : [0, 0]);
    }
  },
);

it.each(['before', 'after'])(
  'a sweep that is stopped %s it notes a hidden instance is made up for by the next',
  async (when) => {
    config = {};
    const [hidden] = await Promise.all([sandbox.nodes.add({ instance: { isOmitted: true } }), sandbox.nodes.add()]);
    await stopSweep(when);
    expect(await world.cli(['sweep'])).toExitWith(0);
    const { metadata } = await world.api.get('configmaps', 'kube-system/drainward-state');
    expect(metadata.annotations['drainward/hidden-instances']).toBe(hidden.instanceId);
  },
);

it.each(['before', 'after'])(
  "a node's resume that is stopped %s its first write leaves it paused, and can be repeated",
  async (when) => {
    const [node] = await sandbox.nodes.addMany(2);
    const isPaused = async () => 'drainward/paused' in (await world.read(node)).metadata.annotations;
    expect(await world.cli(['pause', node.name])).toExitWith(0);
    const crash = crashAt(1, when);
    const run = world.start(['resume', node.name], (await world.through(crash.decide)).options);
    await crash.happened;
    run.child.kill('SIGKILL');
    await run.done;
    expect(await isPaused()).toBe(true);
    expect(await world.cli(['resume', node.name])).toExitWith(0);
    expect(await isPaused()).toBe(false);
  },
);

it.each(['before', 'after'])(
  'a sweep that is stopped %s it removes a stray seal is made up for by the next',
  async (when) => {
    config = {};
    const [node] = await sandbox.nodes.addMany(2, { labels: { [SEAL]: 'stray' } });
    await stopSweep(when);
    expect(await world.cli(['sweep'])).toExitWith(0);
    expect((await world.read(node)).metadata.labels[SEAL]).toBeUndefined();
  },
);
