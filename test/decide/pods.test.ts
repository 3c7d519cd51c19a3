import { describe, expect, it } from 'vitest';
import { graceWithin, lastMoment } from '../../shared/decide/facts/deadlines.js';
import { orderOf } from '../../shared/decide/facts/pods.js';
import { decide } from '../../shared/decide/remediation.js';
import { meaningOf } from '../../shared/kubernetes/evict.js';
import { readPod } from '../../shared/kubernetes/read-pod.js';
import { aBudget, aCause, aPod, aSnapshot, aWarning, fates, NOW, seconds } from '../support/builders.js';

const CA = 'cluster-autoscaler.kubernetes.io';
const annotated = (key, value) => ({ annotations: { [key]: value } });
const doNotDisrupt = (value) => annotated('karpenter.sh/do-not-disrupt', value);
const ownedBy = (kind, apiVersion) => ({
  owner: readPod({ metadata: { ownerReferences: [{ kind, apiVersion, controller: true }] } }).owner,
});
const STAYS = [undefined, undefined, undefined];
const GOES = ['evict', 'evict', 'evict'];

describe('each class of pod, by hand, with --force, and when AWS takes the node', () => {
  it.each([
    ['an ordinary pod', {}, GOES],
    ['a DaemonSet pod, orphaned or not', ownedBy('DaemonSet', 'apps/v1'), STAYS],
    ['a DaemonSet pod of another API group', ownedBy('DaemonSet', 'apps.kruise.io/v1alpha1'), STAYS],
    [
      'a DaemonSet pod that invites eviction',
      { ...ownedBy('DaemonSet'), ...annotated(`${CA}/enable-ds-eviction`, 'true') },
      STAYS,
    ],
    ['a mirror pod', annotated('kubernetes.io/config.mirror', 'hash'), STAYS],
    ['a pod that has succeeded', { phase: 'Succeeded' }, STAYS],
    ['a failed DaemonSet pod', { phase: 'Failed', ...ownedBy('DaemonSet') }, STAYS],
    [
      'a pod that has exited but is still unmounting',
      { phase: 'Failed', deletion: { endsAt: seconds(9), graceSeconds: 30 } },
      Array(3).fill('terminating'),
    ],
    ['a bare pod', { owner: undefined }, ['bare-pod', 'evict', 'evict']],
    ['a pod with an emptyDir', { emptyDirs: ['cache'] }, GOES],
    ['a pod that tolerates the cordon', { tolerations: [{ operator: 'Exists' }] }, GOES],
    ['do-not-disrupt', doNotDisrupt('true'), ['do-not-disrupt', 'evict', 'evict']],
    ['do-not-disrupt for longer than it has run', doNotDisrupt('2h'), ['do-not-disrupt', 'evict', 'evict']],
    ['do-not-disrupt for a time that is over', doNotDisrupt('30m'), GOES],
    ['do-not-disrupt with another value', doNotDisrupt('yes'), GOES],
    ['not safe to evict', annotated(`${CA}/safe-to-evict`, 'false'), ['not-safe-to-evict', 'evict', 'evict']],
    ['a bare pod that is safe to evict', { owner: undefined, ...annotated(`${CA}/safe-to-evict`, 'true') }, GOES],
    [
      'safe to evict on completion',
      annotated(`${CA}/safe-to-evict`, 'on-completion'),
      ['wait-completed', 'evict', 'wait-completed'],
    ],
    ['a pod marked daemonset-pod', annotated(`${CA}/daemonset-pod`, 'true'), GOES],
    ["Cluster API's skip", { labels: { 'cluster.x-k8s.io/drain': 'SKIP' } }, STAYS],
    [
      "Cluster API's wait-completed",
      { labels: { 'cluster.x-k8s.io/drain': 'Wait-Completed' } },
      ['wait-completed', 'evict', 'wait-completed'],
    ],
    ['drainward/skip', annotated('drainward/skip', 'true'), STAYS],
    ['drainward/skip set to false', annotated('drainward/skip', 'false'), GOES],
  ])('%s', (_, changes, expected) => {
    const causes = [aCause('manual'), aCause('manual', { force: true }), aCause('spot', { deadline: seconds(110) })];
    expect(causes.map((cause) => fates(aSnapshot({ causes: [cause], pods: [aPod('p', changes)] })).p)).toEqual(
      expected,
    );
  });
});

it.each([
  [{}, 0],
  [{ priorityClass: 'system-node-critical' }, 1000],
  [{ priorityClass: 'system-cluster-critical', ...annotated(`${CA}/daemonset-pod`, 'true') }, 2000],
  [{ labels: { 's3.csi.aws.com/mounted-by-csi-driver-version': '2' } }, 2000],
  [{ priorityClass: 'system-node-critical', ...annotated('drainward/order', '-5') }, -5],
  [{ labels: { 'drainward/order': 'last' } }, 3000],
  [annotated('drainward/order', 'constructor'), 0],
])('orders %j at %i', (changes, order) => {
  expect(orderOf(aPod('p', changes))).toBe(order);
});

it('keeps a mount helper for a skipped pod that has a volume', () => {
  const helper = aPod('helper', { labels: { 'longhorn.io/component': 'instance-manager' } });
  expect(
    fates(aSnapshot({ pods: [helper, aPod('db', { hasVolumes: true, ...annotated('drainward/skip', 'true') })] })),
  ).toEqual({});
});

it('holds a voluntary drain on a Node that is marked do-not-disrupt', () => {
  const snapshot = aSnapshot({ causes: [aCause('rebalance')], node: { refusesDisruption: true }, pods: [aPod('p')] });
  expect(decide(snapshot).blockers).toMatchObject([{ kind: 'node-do-not-disrupt' }]);
});

describe('budgets', () => {
  const web = (name, changes = {}) => aPod(name, { labels: { app: 'web' }, ...changes });

  it('spends what is allowed on the slowest pod, and holds up no other in the tier', () => {
    const pods = [web('quick'), web('slow', { graceSeconds: 90 }), aPod('free')];
    expect(fates(aSnapshot({ pods, budgets: [aBudget('web', { allowed: 1 })] }))).toEqual({
      slow: 'evict',
      quick: 'budget',
      free: 'evict',
    });
  });

  it.each([
    ['a pending pod', { phase: 'Pending' }, {}, 'evict'],
    ['an unready pod of a healthy budget', { isReady: false }, {}, 'evict'],
    ['an unready pod of a broken budget', { isReady: false }, { healthy: 0 }, 'budget'],
    ['an unready pod under AlwaysAllow', { isReady: false }, { healthy: 0, letsUnreadyGo: true }, 'evict'],
    ['a pod of a stale budget', {}, { allowed: 1, isStale: true }, 'budget'],
    ['a pod under an empty selector', {}, { selector: {} }, 'budget'],
    ['a pod under no selector', {}, { selector: undefined }, 'evict'],
    ['a pod of another namespace', {}, { namespace: 'other' }, 'evict'],
  ])('judges %s as the server would', (_, pod, budget, fate) => {
    expect(fates(aSnapshot({ pods: [web('p', pod)], budgets: [aBudget('web', budget)] })).p).toBe(fate);
  });

  it('asks again as soon as a budget that refused has changed', () => {
    const attempts = [['uid-p', { kind: 'budget', retryAt: seconds(10), budgetVersions: '1', message: '' }]];
    const fate = (version) =>
      fates(aSnapshot({ pods: [web('p')], budgets: [aBudget('web', { allowed: 1, version })], attempts })).p;
    expect([fate('1'), fate('2')]).toEqual(['budget', 'evict']);
  });

  it('leaves a pod in a terminating namespace to its controller, until a deadline', () => {
    const attempts = [['uid-p', { kind: 'namespace-terminating' }]];
    const fate = (deadline) =>
      fates(aSnapshot({ causes: [aCause('manual', { deadline })], pods: [aPod('p')], attempts })).p;
    expect([fate(undefined), fate(seconds(5))]).toEqual(['namespace-terminating', 'delete']);
  });
});

describe('deadlines', () => {
  const db = aPod('db', { graceSeconds: 60, hasVolumes: true });

  it('leaves a pod its grace, time to unmount and a margin', () => {
    expect(lastMoment(db, seconds(120))).toBe(seconds(43));
    expect([120, 75, 40, 2, -60].map((left) => graceWithin(db, seconds(left), NOW))).toEqual([60, 60, 27, 1, 1]);
  });

  it('does not let a refused eviction eat into the last moment', () => {
    const attempts = [['uid-p', { kind: 'refused', retryAt: seconds(14), message: 'a webhook says no' }]];
    const fate = (left) => fates(aSnapshot({ causes: [aWarning(left)], pods: [aPod('p')], attempts })).p;
    expect([fate(33), fate(32)]).toEqual(['eviction-refused', 'delete']);
  });

  it('lets a later tier go at its own last moment', () => {
    const pods = [
      aPod('app', { deletion: { endsAt: seconds(5), graceSeconds: 30 } }),
      aPod('dns', { priorityClass: 'system-node-critical' }),
    ];
    const fate = (left) => fates(aSnapshot({ causes: [aWarning(left)], pods })).dns;
    expect([fate(33), fate(32)]).toEqual([undefined, 'evict']);
  });
});

describe('the answers of the Eviction API', () => {
  const status = (message, reason) =>
    JSON.stringify({ message, details: reason && { causes: [{ reason, message: 'the cause' }] } });
  it.each([
    [201, '{}', {}, { kind: 'accepted' }],
    [404, status('pods "p" not found'), {}, { kind: 'gone' }],
    [404, status('namespaces "shop" not found'), {}, { kind: 'gone' }],
    [404, 'no route', {}, { kind: 'refused' }],
    [409, status('Precondition failed: UID'), {}, { kind: 'conflict' }],
    [
      429,
      status('Cannot evict', 'DisruptionBudget'),
      {},
      { kind: 'budget', message: 'the cause', retryAt: seconds(8) },
    ],
    [
      429,
      status('Cannot evict', 'DisruptionBudget'),
      { 'retry-after': '10' },
      { kind: 'budget', retryAt: seconds(10) },
    ],
    [429, 'Too many requests', { 'retry-after': '3' }, { kind: 'refused', by: 'throttling', retryAt: seconds(3) }],
    ...[400, 401, 403, 404, 409, 429, 500].map((code) => [
      code,
      status('admission webhook "a.b.c" denied the request: pods "p" not found', 'DisruptionBudget'),
      { 'retry-after': '300' },
      { kind: 'refused', by: 'webhook', retryAt: seconds(8) },
    ]),
    [500, status('Internal error occurred: failed calling webhook "a.b.c": EOF'), {}, { by: 'failed-webhook' }],
    [
      422,
      status("pods \"p\" is forbidden: ValidatingAdmissionPolicy 'x' with binding 'x' denied request: no"),
      {},
      { by: 'policy' },
    ],
    [503, status('The apiserver is shutting down'), { 'retry-after': '1' }, { by: 'server', retryAt: seconds(1) }],
    [500, status('This pod has more than one PodDisruptionBudget'), {}, { kind: 'budget' }],
    [403, status('being terminated', 'NamespaceTerminating'), {}, { kind: 'namespace-terminating' }],
    [
      403,
      status('pdb disruptions allowed is negative'),
      {},
      { kind: 'refused', message: 'pdb disruptions allowed is negative' },
    ],
    [403, status('User "x" cannot create resource "pods/eviction" in API group ""'), {}, undefined],
    [401, '', {}, undefined],
  ])('%i %s', (code, text, headers, meaning) => {
    const attempt = meaningOf({ status: code, text, headers }, { now: NOW, graceSeconds: 30, budgetVersions: '' });
    expect(attempt).toEqual(meaning && expect.objectContaining(meaning));
  });

  it.each([
    [2, 0.5, 3],
    [32, 1, 37],
  ])('spreads throttled requests: a Retry-After of %i s and luck of %f give %i s', (demanded, luck, pause) => {
    const answer = { status: 429, text: 'Too many requests', headers: { 'retry-after': String(demanded) } };
    expect(meaningOf(answer, { now: NOW, graceSeconds: 30, budgetVersions: '', luck }).retryAt).toBe(seconds(pause));
  });
});
