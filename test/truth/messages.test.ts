import { expect, it } from 'vitest';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { shellOf } from '../support/paste.js';
import { useSandbox } from '../support/sandbox.js';
import { useStacks } from '../support/stack.js';

const world = await useSandbox({ openshift: true, byHand: true });
const deploy = await useStacks(world);
const { sandbox, api, aws, add, nodes, openshift, cli, start } = world;
const paste = shellOf(world);

const findings = async (...args) => (await cli(['check', ...args, '--json'])).json.findings;

it("does not patch a budget that selects only a database's primary", async () => {
  const [node] = await nodes.addMany(2);
  await add.statefulSet({ name: 'db', replicas: 3, on: node.name });
  await api.patch('pods', 'db-0', { metadata: { labels: { role: 'primary' } } });
  await api.create('poddisruptionbudgets', {
    metadata: { name: 'db' },
    spec: { selector: { matchLabels: { role: 'primary' } }, minAvailable: 1 },
  });
  await expect.poll(() => sandbox.view.budgets.get('default/db')?.status.currentHealthy).toBe(1);
  const [finding] = await findings();
  expect([finding.kind, finding.command]).toEqual(['budget', 'kubectl describe pdb db -n default']);
  expect(finding.remedy).toContain('The operator must switch over');
});

it.each([
  [
    'an operator',
    { ownerReferences: [{ apiVersion: 'example.com/v1', kind: 'Shop', name: 'main', uid: 'a', controller: true }] },
    'through Shop main.*kubectl get shop.example.com main -n default',
  ],
  ['Flux', { labels: { 'kustomize.toolkit.fluxcd.io/name': 'apps' } }, 'through Flux'],
])('does not scale a Deployment that %s would scale back', async (_, metadata, words) => {
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'app', on: node.name });
  await Promise.all([api.patch('deployments', 'app', { metadata }), add.budget({ name: 'app', minAvailable: 1 })]);
  const drain = await stopAt(start(['drain', node.name]), blockedBy('budget'));
  for (const text of [(await findings())[0].remedy, drain.text]) {
    expect(text).toMatch(new RegExp(words));
    expect(text).not.toContain('kubectl scale');
  }
});

it('says that a replacement has no room, and offers no --force, in a full cluster', async () => {
  const [node] = await Promise.all([nodes.add(), nodes.add({ allocatable: { cpu: '1' } })]);
  await add.deployment({ name: 'big', replicas: 2, on: node.name, requests: { cpu: '8' } });
  await add.budget({ name: 'big', maxUnavailable: 1 });
  const roll = await stopAt(start(['roll', node.name]), 'Its replacement has no room: add a node.');
  const { json } = await cli(['status', '--json']);
  expect(json.status.subjects[0].blockers).toMatchObject([
    { why: 'no-room', remedy: expect.stringContaining('Insufficient cpu') },
  ]);
  expect(roll.text + JSON.stringify(json)).not.toContain('--force');
});

it('says that a pod waits for its turn while its budget has room for another, and offers no --force during a surge', async () => {
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'web', replicas: 3, on: node.name });
  await add.deployment({ name: 'pair', replicas: 2, on: node.name, startMs: 500 });
  await Promise.all([add.budget({ name: 'web', minAvailable: 2 }), add.budget({ name: 'pair', minAvailable: 2 })]);
  const [{ blockers }] = (await cli(['plan', node.name, '--json'])).json.plans;
  expect(blockers.filter(({ object }) => object.includes('web')).map(({ reason }) => reason)).toEqual(
    Array(2).fill('waits for its turn under PodDisruptionBudget default/web'),
  );
  const roll = await cli(['roll', node.name, '--surge']);
  expect(roll).toExitWith(0);
  expect(roll.text).not.toContain('--force');
});

it('gives a page and a remote answer only commands that work without a kubeconfig', async () => {
  const stack = deploy();
  const [node] = await nodes.addMany(2);
  await add.deployment({ name: 'app', on: node.name });
  await add.budget({ name: 'app', minAvailable: 1 });
  stack.send(aws.scaleIn(node.instanceId)[0]);
  await expect.poll(() => stack.outcomes().find(({ outcome }) => outcome === 'blocked')).toBeDefined();
  const { summary, blockers } = stack.outcomes().find(({ outcome }) => outcome === 'blocked');
  const laptop = { ...aws.env, HOME: '/nonexistent' };
  const answer = await paste(summary.split('Next: ')[1], laptop);
  const force = `drainward drain ${node.name} --force --cluster sandbox --remote`;
  for (const text of [summary, answer.stdout])
    expect([text.includes(force), text.includes('kubectl')]).toEqual([true, false]);

  await paste(blockers[0].command, laptop);
  await stack.settle();
  expect(await world.podsOn(node)).toEqual([]);
});

it('calls a node in service after kubectl uncordon, and drained after a drain of a deleting Machine that was undone', async () => {
  world.configure({ machineHook: true });
  const [node, other] = await nodes.addMany(3);
  await cli(['drain', other.name]);
  await sandbox.kubectl(['uncordon', other.name]);
  const uncordoned = (await cli(['status', other.name])).stdout;
  expect([uncordoned.includes('in service'), uncordoned.includes('drained')]).toEqual([true, false]);

  await add.deployment({ name: 'app', on: node.name });
  const hooks = { preDrain: [{ name: 'drainward', owner: 'drainward' }] };
  await openshift.deleteMachine(await openshift.addMachine({ node, hooks }));
  await cli(['undo', node.name]);
  const texts = [(await cli(['drain', node.name, '--surge'])).stdout, (await cli(['status', node.name])).stdout];
  expect(texts.map((text) => /(?<!not )drained/.test(text) && !text.includes('not drained'))).toEqual([true, true]);
});

it("foretells a Job's last try and a terminated instance, and no loss of a volume that is marked safe", async () => {
  const [node, dead] = await nodes.addMany(3);
  const on = node.name;
  const podFailurePolicy = {
    rules: [{ action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] }],
  };
  await Promise.all([
    add.job({ name: 'once', on, grace: 1, stopMs: 600_000, job: { backoffLimit: 0 } }),
    add.job({ name: 'patient', on }),
    isAtLeast(26) && add.job({ name: 'spared', on, job: { backoffLimit: 0, podFailurePolicy } }),
    add.pod({
      name: 'meshed',
      on,
      annotations: { 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes': 'istio-data, istio-envoy' },
      spec: { restartPolicy: 'Never', volumes: ['istio-envoy', 'istio-data'].map((name) => ({ name, emptyDir: {} })) },
    }),
    add.pod({ name: 'left', on: dead.name, spec: { restartPolicy: 'Never' } }),
  ]);
  aws.setState(dead.instanceId, 'terminated');
  await expect.poll(async () => (await world.read(dead)).status.conditions[0].status).not.toBe('True');
  expect((await findings()).map(({ workload, reason }) => `${workload} ${reason}`)).toEqual([
    `node/${dead.name} has an instance that is terminated, so its pods cannot be drained`,
    'job/default/once would fail, because an eviction would use up the last try that it has',
  ]);

  const { costs } = (await cli(['drain', on, '--json'])).json.results[0].account;
  expect(costs.map(({ object, what }) => `${object} ${what}`).sort()).toEqual([
    'job/default/once lost its last try',
    'job/default/patient lost a try, and the progress of that try',
  ]);
  // An older Job controller forgets a pod that has been deleted.
  if (isAtLeast(25)) await expect.poll(async () => (await api.get('jobs', 'once')).status.failed).toBe(1);
});
