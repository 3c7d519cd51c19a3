import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { FunctionHost } from '../../sandbox/deployment/function-host.js';
import { Handlers } from '../../sandbox/deployment/handlers.js';
import { DIST } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, installed: false });
const { sandbox, aws, add, nodes, openshift, cli, writes } = world;

const BOTH = /is "sandbox", but --cluster or clusterName says "prod-eu"/;

async function stage() {
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS, hooks: [{ name: 'drainward' }] });
  const [node] = await Promise.all([nodes.add(), nodes.add(), openshift.describe()]);
  await add.pod({ name: 'app', on: node.name });
  return node;
}

it('no command takes an OpenShift cluster for the one that --cluster names', async () => {
  const { name, instanceId } = await stage();
  const commands = [
    ...['pause', 'resume', 'status', 'history', 'check', 'sweep', 'doctor'].map((command) => [command]),
    ...['plan', 'drain', 'roll', 'finish', 'fence', 'undo'].map((command) => [command, name]),
    ['install', '--yes'],
    ['uninstall', '--yes', '--skip-hook-check'],
    ['handle', world.file(spotWarningEvent(instanceId))],
  ];
  for (const args of commands) {
    const { status, stderr } = await cli([...args, '--cluster', 'prod-eu']);
    expect.soft([args[0], status, stderr]).toEqual([args[0], 2, expect.stringMatching(BOTH)]);
  }
  expect(await writes()).toEqual([]);
});

it('nor for the one that the configuration names, and its own name is accepted', async () => {
  await stage();
  world.configure({ clusterName: 'prod-eu' });
  expect([(await cli(['pause'])).status, await writes()]).toEqual([2, []]);
  world.configure({ clusterName: 'sandbox' });
  expect(await cli(['pause'])).toExitWith(0);
});

it('functions whose secret leads to another cluster change nothing there, and say why', async () => {
  const node = await stage();
  const handlers = new Handlers(sandbox, DIST, { runsSteps: false });
  const [intake, step, sweep] = [handlers.intake, handlers.step, handlers.sweep].map(({ spec }) => {
    const env = {
      ...spec.env,
      DRAINWARD_CONFIG: '{"clusterName":"prod-eu"}',
      DRAINWARD_ACCESS: '{"secretName":"drainward/sandbox"}',
    };
    const host = new FunctionHost({ ...spec, env });
    world.onCleanup(() => host.stop());
    return host;
  });

  expect(await intake.invoke({ action: 'pause' })).toMatchObject({ exitCode: 2, error: expect.stringMatching(BOTH) });
  await expect(sweep.invoke({})).rejects.toThrow(BOTH);
  const { name, uid, instanceId } = node;
  const since = new Date().toISOString();
  const incoming = { kind: 'manual', occurrence: '1', state: 'open', since };
  const job = { version: 1, cause: 'manual', occurrence: '1', since, instanceId, node: { name, uid }, incoming };
  expect(await step.invoke({ job })).toMatchObject({ outcome: 'failed' });
  expect(aws.putEvents.map(({ detail }) => detail.message)).toEqual([expect.stringMatching(BOTH)]);
  expect(await writes()).toEqual([]);
});
