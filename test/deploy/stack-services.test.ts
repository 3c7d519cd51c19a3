import { afterEach, beforeEach, expect, it } from 'vitest';
import { addStacks } from '../../infra/stacks.js';
import { DeployedStack } from '../../sandbox/deployment/stack.js';
import { measureOutages, stageLoneReplicas } from '../../sandbox/incidents/lone-replicas.js';
import { useSandbox } from '../support/sandbox.js';
import { useApps } from '../support/synth.js';
import { timingsEnv } from '../support/timings.js';

const settings = { clusterName: 'sandbox', surge: true, waitForLoadBalancers: true, fenceAfter: '0s' };
const app = useApps()();
addStacks(app, [settings]);
const assembly = app.synth();
const world = await useSandbox({ installed: settings });
const { sandbox, aws, add, nodes, calls } = world;

let stack: DeployedStack;

beforeEach(() => {
  world.configure(settings);
  const { server, ca } = sandbox.plane;
  aws.secrets.set('drainward/sandbox', JSON.stringify({ server, ca, ...world.identity }));
  stack = new DeployedStack(aws, {
    template: assembly.stacks[0].template,
    assembly: assembly.directory,
    node: process.execPath,
    timeScale: 0.2,
    env: timingsEnv(),
  });
  world.onCleanup(() => stack.stop());
});

afterEach(() => expect(stack.denied).toEqual([]));

it('surges under a hook, and releases the instance once its balancers have drained it', async () => {
  const node = await stageLoneReplicas(sandbox, { count: 2, startMs: 1500, stopMs: 100 });
  for (const kind of ['network', 'classic'])
    await sandbox.balancers.add({ name: kind, kind, targets: [node.instanceId], drainMs: 3000 });
  const outages = await measureOutages(sandbox, async () => {
    stack.send(aws.scaleIn(node.instanceId)[0]);
    await stack.settle();
  });
  expect([...outages.values()]).toEqual([0, 0]);
  const [release] = calls('CompleteLifecycleAction');
  expect(release.time).toBeGreaterThan(aws.balancers.get('network').targets[0].leftAt + 3000);
});

it('fences a silent node from the schedule, and frees its pod', async () => {
  const [node] = await Promise.all([nodes.add({ instance: { group: undefined, stopMs: 1500 } }), nodes.addMany(2)]);
  await add.pod({ name: 'db', on: node.name, claims: [await add.claim()] });
  await sandbox.kubelets.setHealth(node.name, 'silent');
  await stack.tick();
  await stack.settle();
  expect(calls('StopInstances')).toMatchObject([{ outcome: 'ok' }]);
  expect([aws.instance(node.instanceId).state, await world.podsOn(node)]).toEqual(['stopped', []]);
});
