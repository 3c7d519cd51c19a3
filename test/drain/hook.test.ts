import { expect, it } from 'vitest';
import { lifecycleEvent, spotWarningEvent } from '../../sandbox/aws/events.js';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { inUseName, volumeName } from '../../sandbox/simulators/volume-names.js';
import { EXCLUSION, names, SEAL, useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, aws, api, add, nodes, handle, startHandling, configure, calls, removals, writes, linger } = world;

const hookOf = (node) => aws.scaleIn(node.instanceId)[0];
const completions = () => calls('CompleteLifecycleAction');
const attachmentsOn = (node) => sandbox.view.attachments.all().filter(({ spec }) => spec.nodeName === node.name);

async function nodeWithDatabase(options = {}) {
  const [node] = await nodes.addMany(2);
  const [claims] = await Promise.all([
    Promise.all(Array.from({ length: options.volumes ?? 1 }, () => add.claim())),
    add.csiPlugin(),
  ]);
  await add.statefulSet({ name: 'db', on: node.name, claims, ...options });
  return { node, volumes: claims.map(volumeName) };
}

it('csi-daemon-outlives-app: the app ends, its volume detaches, and only then is the hook completed', async () => {
  const { node } = await nodeWithDatabase({ stopMs: 2000 });
  const run = await handle(hookOf(node));

  expect(run).toExitWith(0);
  expect(names(await removals())).toEqual(['db-0']);
  expect(world.journal('error')).toEqual([]);
  expect(run.stdout).toMatch(/cordoned.*evicted pod\/default\/db-0.*gone: .*detached volume.*released i-/s);
  expect(completions().map(({ input }) => input.LifecycleActionResult)).toEqual(['CONTINUE']);
});

it("accepted-is-not-gone: a later tier starts when the app's object is gone, and the DaemonSet pods stay", async () => {
  const [node] = await nodes.addMany(2);
  await Promise.all([
    add.daemonSet({ name: 'logging' }),
    add.pod({ name: 'app', on: node.name, grace: 135, stopMs: 2000 }),
    add.pod({
      name: 'dns',
      namespace: 'kube-system',
      on: node.name,
      stopMs: 500,
      spec: { priorityClassName: 'system-cluster-critical' },
    }),
    add.pod({ name: 'mounter', on: node.name, bare: true, labels: { 'app.kubernetes.io/name': 'juicefs-mount' } }),
  ]);
  expect(await handle(hookOf(node))).toExitWith(0);

  const story = sandbox.kubelets.journal
    .filter(({ event }) => event === 'sigterm' || event === 'removed')
    .map(({ pod, event }) => `${pod} ${event}`);
  expect(story).toEqual(
    ['default/app', 'kube-system/dns', 'default/mounter'].flatMap((pod) => [`${pod} sigterm`, `${pod} removed`]),
  );
});

it('detach-before-release: the hook is held, with heartbeats, while the attachment lasts', async () => {
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS, hooks: [{ name: 'drainward', heartbeatTimeout: 5 }] });
  const { node, volumes } = await nodeWithDatabase();
  const letGo = sandbox.attacher.failDetach(volumes[0]);
  const run = startHandling(hookOf(node));

  await expect.poll(() => run.text).toContain(`still has volume ${volumes[0]} attached`);
  await expect.poll(() => calls('RecordLifecycleActionHeartbeat').length).toBeGreaterThan(6);
  expect(completions()).toEqual([]);
  expect(JSON.stringify((await world.read(node)).spec.taints)).not.toContain('out-of-service');
  letGo();
  expect(await run.done).toExitWith(0);
  expect(completions()).toHaveLength(1);
});

it("attached-list-empties-early: the Node's empty list is not trusted", async () => {
  const { node, volumes } = await nodeWithDatabase({ volumes: 10 });
  const letGo = sandbox.attacher.failDetach(volumes[3]);
  const run = startHandling(hookOf(node));
  await expect.poll(() => attachmentsOn(node).length).toBe(1);
  const listed = () =>
    sandbox.history
      .changes('nodes', node.name)
      .map(({ object }) => object.status.volumesAttached?.map(({ name }) => name) ?? []);
  const wasFull = listed().findIndex(({ length }) => length === 10);
  await expect.poll(() => listed().slice(wasFull)).toContainEqual([]);
  await expect.poll(() => run.text).toContain(`still has volume ${volumes[3]} attached`);
  await linger(1000);
  expect(completions()).toEqual([]);

  // The controller puts the entry back only once its own call has timed out, after minutes.
  const list = (volumesAttached) => api.patchStatus('nodes', node.name, { status: { volumesAttached } });
  await list([{ name: inUseName(volumes[3]), devicePath: '' }]);
  await list([]);
  await linger(500);
  expect(completions()).toEqual([]);
  letGo();
  expect(await run.done).toExitWith(0);
  expect(completions()).toHaveLength(1);
});

it('leaked-attachment: the wait is bounded, the attachment is named, and nothing is forced', async () => {
  configure({ volumeDetachTimeout: '1s' });
  const [node] = await nodes.addMany(2);
  const spec = { attacher: 'ebs.csi.aws.com', nodeName: node.name, source: { persistentVolumeName: 'orphan' } };
  await api.create('volumeattachments', { metadata: { name: 'leaked' }, spec });
  const run = await handle(hookOf(node), '--json');

  expect(run.json.results).toMatchObject([
    { outcome: 'released', notes: [{ kind: 'volume-left', object: 'volumeattachment/leaked' }] },
  ]);
  expect((await api.get('volumeattachments', 'leaked')).metadata.deletionTimestamp).toBeUndefined();
});

it('does not wait for the volume of a pod that stays', async () => {
  const { node } = await nodeWithDatabase({ annotations: { 'drainward/skip': 'true' } });
  expect((await handle(hookOf(node), '--json')).json.results).toMatchObject([{ outcome: 'released', notes: [] }]);
  expect(await removals()).toEqual([]);
});

it('no-private-dns-name: a terminated instance is found by providerID, and its hook is completed', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  const event = hookOf(node);
  aws.setState(node.instanceId, 'terminated');

  expect(await handle(event)).toExitWith(0);
  expect(completions()).toMatchObject([{ outcome: 'ok' }]);
  expect(await world.read(node)).toBeUndefined();
});

it('no-private-dns-name, with the Node gone too: the hook is completed and nothing is written', async () => {
  await nodes.addMany(2);
  const { id } = aws.addInstance({ tags: CLUSTER_TAGS, group: 'workers', launchTime: new Date() });
  const [event] = aws.scaleIn(id);
  aws.setState(id, 'terminated');

  expect(await handle(event)).toExitWith(0);
  expect(completions()).toMatchObject([{ outcome: 'ok' }]);
  expect(await writes()).toEqual([]);
});

it("other-clusters-instance: its events are dropped, and another owner's hook is too; ours is handled", async () => {
  const [node] = await nodes.addMany(2);
  const tags = { 'kubernetes.io/cluster/other': 'owned' };
  aws.addGroup({ name: 'theirs', tags, hooks: [{ name: 'drainward' }] });
  const { id } = aws.addInstance({ tags, group: 'theirs' });
  const foreign = [
    aws.scaleIn(id)[0],
    spotWarningEvent(id),
    lifecycleEvent({ instanceId: node.instanceId, hook: 'Terminate-LC-Hook' }),
  ];

  const run = await handle(foreign, '--json');
  expect(run.json).toMatchObject({ exitCode: 0, results: Array(3).fill({ outcome: 'ignored' }) });
  expect(await writes()).toEqual([]);
  expect(aws.calls.filter(({ action }) => action.includes('LifecycleAction'))).toEqual([]);
  expect(await handle(hookOf(node))).toExitWith(0);
  expect(completions()).toMatchObject([{ input: { InstanceId: node.instanceId } }]);
});

it('node-joins-after-hook: the late Node is cordoned and drained before the hook is completed', async () => {
  await nodes.addMany(2);
  const { id } = aws.addInstance({ tags: CLUSTER_TAGS, group: 'workers', launchTime: new Date() });
  const run = startHandling(aws.scaleIn(id)[0]);
  await expect.poll(() => run.text).toContain('has no Node yet');
  await add.pod({ name: 'early', on: (await nodes.add({ instance: id })).name });

  expect(await run.done).toExitWith(0);
  expect(names(await removals())).toEqual(['early']);
  expect(completions()).toHaveLength(1);
});

it('gives up on a Node that never joins, within maxDrainTime', async () => {
  configure({ maxDrainTime: '3s' });
  await nodes.addMany(2);
  const { id } = aws.addInstance({ tags: CLUSTER_TAGS, group: 'workers', launchTime: new Date() });
  expect(await handle(aws.scaleIn(id)[0])).toExitWith(0);
  expect(completions()).toHaveLength(1);
  expect(await writes()).toEqual([]);
});

it('still-a-balancer-target: the label goes on with the cordon, and the hook is held for the delay', async () => {
  configure({ loadBalancerDelay: '4s' });
  const [node, labelled] = await Promise.all([
    nodes.add(),
    nodes.add({ labels: { [EXCLUSION]: 'karpenter' } }),
    nodes.add(),
  ]);
  expect(await handle([hookOf(node), hookOf(labelled)])).toExitWith(0);

  const cordon = (await writes()).find(({ name, body }) => name === node.name && body.spec?.unschedulable);
  expect(cordon.body.metadata.labels).toEqual({ [EXCLUSION]: 'drainward', [SEAL]: expect.any(String) });
  const { cordon: recorded } = JSON.parse(cordon.body.metadata.annotations['drainward/record']);
  expect(completions().find(({ input }) => input.InstanceId === node.instanceId).time).toBeGreaterThanOrEqual(
    Date.parse(recorded.at) + 4000,
  );
  expect((await world.read(labelled)).metadata.labels[EXCLUSION]).toBe('karpenter');
});

it('keeps the node a balancer target while its pods serve a Service with externalTrafficPolicy: Local', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'ingress', on: node.name, finalizers: ['example.com/hold'] });
  const spec = {
    type: 'NodePort',
    externalTrafficPolicy: 'Local',
    selector: { app: 'ingress' },
    ports: [{ port: 80 }],
  };
  await api.create('services', { metadata: { name: 'ingress' }, spec });
  const run = startHandling(hookOf(node));

  await expect.poll(() => run.text).toContain('evicted pod/default/ingress');
  expect((await world.read(node)).metadata.labels[EXCLUSION]).toBeUndefined();
  await api.patch('pods', 'ingress', { metadata: { finalizers: null } });
  expect(await run.done).toExitWith(0);
  expect((await world.read(node)).metadata.labels[EXCLUSION]).toBe('drainward');
});

it('does nothing about an event whose hook is no longer open', async () => {
  const [node] = await nodes.addMany(2);
  const run = await handle(lifecycleEvent({ instanceId: node.instanceId }));
  expect(run).toExitWith(0);
  expect(run.stdout).toContain('its hook is no longer open');
  expect(await writes()).toEqual([]);
});

it("completes our hook alone, and leaves another owner's open", async () => {
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS, hooks: [{ name: 'drainward' }, { name: 'Terminate-LC-Hook' }] });
  const [node] = await nodes.addMany(2);
  expect(await handle(aws.scaleIn(node.instanceId))).toExitWith(0);
  expect(aws.instance(node.instanceId).openActions).toMatchObject([{ hook: 'Terminate-LC-Hook' }]);
  const written = (await writes()).length;
  expect(await world.cli(['sweep'])).toExitWith(0);
  expect(await writes()).toHaveLength(written);
});
