import { expect, it } from 'vitest';
import { keyOf } from '../../sandbox/api/objects.js';
import { healthEvent, rebalanceEvent } from '../../sandbox/aws/events.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { OUR_HOOK } from '../../sandbox/safety/machine-rules.js';
import { waitFor } from '../../sandbox/wait.js';
import { blockerWords } from '../../shared/text/blockers.js';
import { ALL_KINDS } from '../machines/cluster-api-cases.js';
import { BLOCKER_KINDS } from '../support/builders.js';
import { calendarTools, HOUR } from '../support/calendar.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { forgeRecord } from '../support/kubelet.js';
import { shellOf } from '../support/paste.js';
import { HAS_POLICIES, secondsAgo, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, otherMachines: 'v1beta2', installed: ALL_KINDS });
const { sandbox, api, aws, add, nodes, openshift, cli, start, configure } = world;
const paste = shellOf(world);

/** Every blocker, note and finding in a report. */
function blockersOf(value) {
  if (typeof value !== 'object' || value === null) return [];
  return 'remedy' in value && 'docs' in value ? [value] : Object.values(value).flatMap(blockersOf);
}

const HOOKED = { preDrain: [{ name: 'drainward', owner: 'drainward' }] };
const ON_EDIT = (expression) => ({ KUBE_EDITOR: `sed -i -e '${expression}'` });
const optingOut = (annotations) => (node) => add.pod({ name: 'app', on: node.name, annotations });
const heldSweep = (kind) => stopAt(start(['sweep']), blockedBy(kind));

async function deleted(node, options = {}) {
  await openshift.describe();
  await openshift.deleteMachine(await openshift.addMachine({ node, name: node.name, ...options }));
}

async function lone(node, budget = { minAvailable: 1 }, options = {}) {
  await add.deployment({ name: 'app', on: node.name, ...options });
  await add.budget({ name: 'app', ...budget });
}

async function busyWithMaintenance(node, secondsLeft = 7000) {
  const notice = healthEvent([node.instanceId], { startTime: secondsAgo(-secondsLeft) });
  await add.pod({ name: 'app', on: node.name });
  return notice;
}

/**
 * Each row has a kind, what brings it about, and the command that shows it. With `last`, the remedy's last command is
 * pasted, and not its first.
 */
const ROWS = [
  [
    'outside-window',
    'maintenance before the next window',
    async (node) => {
      calendarTools(world).useWindow(5 * HOUR, HOUR);
      await world.handle(await busyWithMaintenance(node));
    },
    'status',
  ],
  ['budget', 'a lone replica', lone, 'plan'],
  ['budget', 'a share', (node) => lone(node, { minAvailable: '80%' }, { replicas: 2 }), 'plan'],
  [
    'budget',
    'two copies forbidden',
    (node) => lone(node, undefined, { rollout: { strategy: { type: 'Recreate' } } }),
    'plan',
  ],
  ['budget', 'the last resort', lone, 'plan', { last: true }],
  [
    'budget',
    'an autoscaler of replicas',
    async (node) => {
      await lone(node);
      const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'app' };
      await api.create('horizontalpodautoscalers', {
        metadata: { name: 'app' },
        spec: { scaleTargetRef, maxReplicas: 1 },
      });
    },
    'plan',
    { also: async () => expect((await api.get('horizontalpodautoscalers', 'app')).spec.maxReplicas).toBe(2) },
  ],
  [
    'budget',
    'an unready pod',
    async (node) => {
      await add.pod({ name: 'app', on: node.name, crashLoops: true });
      await add.budget({ name: 'app', minAvailable: 1 });
    },
    'plan',
    { since: 27 },
  ],
  [
    'budget',
    "a Job's pod",
    async (node) => {
      await add.job({ name: 'app', on: node.name });
      await api.create('poddisruptionbudgets', {
        metadata: { name: 'app' },
        spec: { selector: { matchLabels: { app: 'app' } }, maxUnavailable: 1 },
      });
    },
    'check',
    { reason: 'jobs.batch does not implement the scale subresource' },
  ],
  [
    'overlapping-budgets',
    '',
    async (node) => {
      await add.pod({ name: 'app', on: node.name, labels: { tier: 'web' } });
      await add.budget({ name: 'app', minAvailable: 0 });
      await api.create('poddisruptionbudgets', {
        metadata: { name: 'wide' },
        spec: { selector: { matchLabels: { tier: 'web' } } },
      });
    },
    'plan',
    { env: ON_EDIT('s/tier: web/tier: other/') },
  ],
  ['bare-pod', '', (node) => add.pod({ name: 'app', on: node.name, bare: true }), 'plan'],
  ['do-not-disrupt', '', optingOut({ 'karpenter.sh/do-not-disrupt': 'true' }), 'plan'],
  ['not-safe-to-evict', '', optingOut({ 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'false' }), 'plan'],
  [
    'wait-completed',
    '',
    optingOut({ 'cluster-autoscaler.kubernetes.io/safe-to-evict': 'on-completion' }),
    'plan',
    { last: true },
  ],
  ['paused', 'the cluster', () => cli(['pause']), 'plan'],
  ['paused', 'a node', (node) => cli(['pause', node.name]), 'plan'],
  [
    'put-off',
    '',
    async (node) => {
      await world.handle(await busyWithMaintenance(node, 3000));
      await sandbox.kubectl(['uncordon', node.name]);
    },
    'status',
  ],
  [
    'no-place',
    '',
    async (node) => {
      configure({ maxVoluntaryDrains: 0 });
      await stopAt(world.startHandling(await busyWithMaintenance(node)), blockedBy('no-place'));
    },
    'status',
  ],
  [
    'node-do-not-disrupt',
    '',
    async (node) => {
      configure({ rebalance: 'drain' });
      await api.patch('nodes', node.name, { metadata: { annotations: { 'karpenter.sh/do-not-disrupt': 'true' } } });
      await stopAt(world.startHandling(rebalanceEvent(node.instanceId)), blockedBy('node-do-not-disrupt'));
    },
    'status',
  ],
  [
    'hook-held',
    '',
    async (node) => {
      await lone(node);
      await stopAt(world.startHandling(aws.scaleIn(node.instanceId)[0]), blockedBy('budget'));
      await cli(['undo', node.name]);
      await api.delete('poddisruptionbudgets', 'app');
    },
    'status',
    { clears: ({ reason }) => reason.startsWith('is drained') },
  ],
  [
    'record',
    '',
    (node) => api.patch('nodes', node.name, { metadata: { annotations: { 'drainward/record': '{' } } }),
    'status',
  ],
  [
    'unsealed',
    'a deadline',
    (node) =>
      forgeRecord(sandbox, node, [
        { kind: 'manual', occurrence: '1', state: 'open', since: new Date(), deadline: secondsAgo(-60) },
      ]),
    'status',
  ],
  [
    'replacement-stuck',
    '',
    async (node) => {
      await lone(node, undefined, { spec: { nodeSelector: { 'kubernetes.io/hostname': node.name } } });
      await stopAt(start(['drain', node.name, '--surge'], { as: 'drainward' }), blockedBy('replacement-stuck'));
      return { as: 'drainward' };
    },
    'status',
  ],
  [
    'surge-delayed',
    '',
    async (node) => {
      await add.deployment({ name: 'app', on: node.name });
      await api.patch('deployments', 'app', { spec: { template: { spec: { nodeSelector: { no: 'such' } } } } });
      await expect.poll(() => add.podsOf('app')).toHaveLength(2);
      await stopAt(start(['drain', node.name, '--surge'], { as: 'drainward' }), blockedBy('surge-delayed'));
      return { as: 'drainward' };
    },
    'status',
  ],
  [
    'surge-refused',
    '',
    async (node) => {
      await lone(node);
      await stopAt(start(['drain', node.name, '--surge']), blockedBy('surge-refused'));
    },
    'status',
    { as: 'drainward' },
  ],
  [
    'stale-taint',
    '',
    async (node) => {
      await openshift.autoscaler.markForDeletion(node.name);
      await cli(['sweep']);
      const { proxies, options } = await world.through(() => undefined);
      proxies.cluster.clockOffsetMs = 14 * 60_000;
      return options;
    },
    'sweep',
  ],
  ['not-deleting', '', (node) => openshift.addMachine({ node, name: node.name }), ['finish', '--dry-run']],
  [
    'machine-controller',
    '',
    async (node) => {
      configure({ stuckAfter: '0s' });
      await deleted(node);
      await heldSweep('machine-controller');
    },
    'status',
  ],
  [
    'machine-hook-held',
    '',
    async (node) => {
      configure({ machineHook: true });
      await deleted(node, { hooks: HOOKED });
      openshift.machineController.start();
    },
    'undo',
  ],
  [
    'machine-unwritable',
    '',
    (node) => deleted(node, { instanceType: 'gone.large' }).then(() => void openshift.retiredTypes.add('gone.large')),
    'status',
    { env: ON_EDIT('s/gone.large/m6i.large/') },
  ],
  [
    'machine-invalid',
    '',
    async (node) => {
      configure({ machineHook: true });
      await openshift.describe();
      await openshift.addMachine({ node, name: node.name, hooks: HOOKED, instanceType: 'gone.large' });
      openshift.retiredTypes.add('gone.large');
    },
    'sweep',
    { env: ON_EDIT('s/gone.large/m6i.large/') },
  ],
  [
    'machine-kind-off',
    '',
    async (node) => {
      configure({ stuckAfter: '0s' });
      await sandbox.machines.delete(await sandbox.machines.addNodeClaim(node));
      // Karpenter comes back only once the command is at work, or there would be nothing left to finish.
      const isAtWork = async () => (await world.writes()).some(({ resource }) => resource === 'nodeclaims');
      return { afterwards: () => waitFor(isAtWork).then(() => sandbox.machines.karpenter.start()) };
    },
    'sweep',
  ],
  [
    'drain-rules-unread',
    '',
    async (node) => {
      configure({ ...ALL_KINDS, stuckAfter: '0s', takeOverAfter: '0s' });
      await add.pod({ name: 'app', on: node.name });
      await world.withoutRight('list', 'machinedrainrules');
      await sandbox.machines.delete(
        await sandbox.machines.addClusterApiMachine(node, { annotations: { [OUR_HOOK]: 'drainward' } }),
      );
    },
    'status',
  ],
  [
    'aws-machine-left',
    '',
    async (node) => {
      configure({ ...ALL_KINDS, stuckAfter: '0s', takeOverAfter: '0s' });
      await sandbox.machines.delete(await sandbox.machines.addClusterApiMachine(node));
      await cli(['sweep']);
    },
    'sweep',
  ],
  [
    'mco-rollout-stalled',
    '',
    async (node) => {
      configure({ overdueAfter: '1s', takeOverAfter: '0s' });
      await openshift.addMco();
      await sandbox.kubelets.setHealth(node.name, 'wedged');
      await api.delete('pods', keyOf(sandbox.view.podsOn(node.name)[0]));
      await deleted(node);
      await api.patch('nodes', node.name, { metadata: { labels: { 'drainward/deleting': 'true' } } });
      await cli(['install', '--yes'], { as: 'kubectl' });
    },
    'status',
  ],
];

it.for(ROWS.filter((row) => isAtLeast(row[4]?.since ?? 0) && (row[0] !== 'surge-refused' || HAS_POLICIES)))(
  'the pasted remedy of %s clears it for good: %s',
  async ([kind, , arrange, shownBy, { last, env, also, reason = '', as, clears = () => false } = {}]) => {
    const [node] = await nodes.addMany(3);
    const { afterwards, ...options } = { ...(await arrange(node)) };
    const [command, ...flags] = [shownBy].flat();
    const look = async (args) => {
      const { json } = await cli([...args, '--json'], { as: options.as, env: options.env });
      return blockersOf(json).find((blocker) => blocker.kind === kind && blocker.why !== 'turn' && !clears(blocker));
    };
    const args = [command, ...(command === 'sweep' ? [] : [node.name]), ...flags];
    const blocker = await waitFor(() => look(args), { what: kind, timeoutMs: 30_000 });
    expect(blocker.reason).toContain(reason);

    const line = last ? blocker.remedy.split(': ').at(-1) : blocker.command;
    await Promise.all([
      afterwards?.(),
      paste(line, env ? { ...sandbox.env('kubectl'), ...env } : as && sandbox.env(as)),
    ]);
    await expect.poll(() => look(args), { interval: 300 }).toBeUndefined();
    await also?.();
    if (kind === 'budget' && !last) expect(await cli(['drain', node.name])).toExitWith(0);
    else await world.linger(500);
    expect(await look(args)).toBeUndefined();
  },
);

/** The tests of rolls, the calendar and repair paste these. */
const ELSEWHERE = [
  ...['replacement-unfit', 'extra-instance', 'not-ready-elsewhere'],
  ...['frozen', 'not-rescheduled', 'job-running', 'storm', 'left-for-repair'],
];

it('has a row for each kind whose remedy is a command', () => {
  const fields = {
    object: 'pod/a/b',
    budgets: [],
    hooks: [],
    finalizers: [],
    message: '',
    registration: {},
    until: 0,
    endsAt: 0,
    deadline: 0,
    why: 'updating',
    refusedBy: 'webhook',
    fault: 'corrupt',
    budget: '',
    lacks: '',
    start: 0,
    givesWayAt: 0,
    freeze: { until: 0 },
    condition: { since: 0 },
  };
  const withCommand = BLOCKER_KINDS.filter((kind) =>
    blockerWords({ ...fields, kind }, { snapshot: {}, target: 'a' }).some(({ role }) => role && role !== 'look'),
  );
  const tried = [...ROWS.map(([kind]) => kind), ...ELSEWHERE];
  expect(withCommand.length).toBeGreaterThan(20);
  expect(withCommand.filter((kind) => !tried.includes(kind))).toEqual([]);
});
