import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { decide } from '../../shared/decide/remediation.js';
import { readAttachment } from '../../shared/kubernetes/read.js';
import { readClusterApiMachine } from '../../shared/machines/cluster-api.js';
import { readNodeClaim } from '../../shared/machines/karpenter.js';
import { isValidationRefusal } from '../../shared/machines/write.js';
import { planDrain } from '../../shared/preview/pure/plan.js';
import { preview } from '../../shared/preview/pure/preview.js';
import { aBudget, aCause, aMachine, anInstance, aPod, aSnapshot, fates, NOW, seconds } from '../support/builders.js';

const CONFIG = { machineHook: true, machineKinds: ['openshift', 'cluster-api', 'karpenter'] };
const KARPENTER = { kind: 'karpenter', finalizers: ['karpenter.sh/termination'] };
const CLUSTER_API = { kind: 'cluster-api', finalizers: ['machine.cluster.x-k8s.io'], clusterName: 'prod' };
const HOOKED = { hasOurHook: true, deletedAt: seconds(-10) };
const TERMINATION_TIME = 'karpenter.sh/nodeclaim-termination-timestamp';
const DAEMON = { owner: { kind: 'DaemonSet', uid: 'ds' } };
const SKIPPED = { annotations: { 'drainward/skip': 'true' } };

const proofOf = (state) => ({ checkedAt: NOW, state, instance: anInstance('i-a', state) });

function deleting(machine, { rules = [], failure = undefined, config = {}, ...rest } = {}) {
  const snapshot = aSnapshot({ causes: [], config: { ...CONFIG, ...config }, proof: proofOf('running'), ...rest });
  const drainRules = {
    rules: rules.map((rule, index) => ({
      namespace: 'api',
      name: `${index}`,
      order: 0,
      machines: [],
      pods: [],
      ...rule,
    })),
    clusters: new Map([['api/prod', { stage: 'production' }]]),
    namespaces: new Map([['shop', { team: 'shop' }]]),
    failure,
  };
  return { ...snapshot, machine: aMachine(machine), contents: { ...snapshot.contents, drainRules } };
}
const decisionOn = (snapshot) => preview(snapshot).decision;
const steps = (snapshot) => decisionOn(snapshot).actions.map(({ kind }) => kind);
const app = (name) => [{ selector: { matchLabels: { app: name } } }];

describe('our hook', () => {
  const pods = [aPod('app')];

  it.each([
    ['a silent node', {}, { node: { isReady: false } }],
    ['a silent node under the brake', {}, { node: { isReady: false, pausedAt: NOW, attachedVolumes: ['disk'] } }],
    ["the owner's drain timeout", { drainLimit: 10_000 }, {}],
    ['rules that may not be read', CLUSTER_API, { failure: { message: 'no', isDenied: true } }],
  ])('yields to %s before any eviction', (_, machine, rest) => {
    expect(steps(deleting({ ...HOOKED, ...machine }, { pods, ...rest }))).toEqual(['remove-hook']);
  });

  it("holds until the owner's timeout, and wakes then", () => {
    const { actions, wakeAt } = decisionOn(deleting({ ...HOOKED, drainLimit: 11_000 }, { pods }));
    expect([actions[0].kind, wakeAt.includes(seconds(1))]).toEqual(['evict', true]);
  });

  it('holds, and evicts nothing, while the rules cannot be read for the moment', () => {
    const failure = { message: 'timeout', isDenied: false };
    expect(decisionOn(deleting({ ...HOOKED, ...CLUSTER_API }, { pods, failure }))).toMatchObject({
      actions: [],
      blockers: [{ kind: 'drain-rules-unread' }],
    });
  });

  it('keeps a silent Node for its volumes first, and waits for volumes only as long as the owner allows', () => {
    const attachments = [{ name: 'attachment', volume: 'pv' }];
    const silent = deleting(HOOKED, { attachments, node: { isReady: false } });
    expect(decide(silent).actions).toMatchObject([{ kind: 'add-node-finalizer' }]);
    const late = deleting({ ...HOOKED, deletedAt: seconds(-3600) }, { attachments, node: { isReady: false } });
    expect(decide(late).actions).toMatchObject([{ kind: 'remove-hook' }]);
    const after = (volumeWaitLimit) => steps(deleting({ ...HOOKED, volumeWaitLimit }, { attachments }));
    expect([after(0), after(5000)]).toEqual([['remove-hook'], []]);
  });
});

describe('a Machine that no longer validates', () => {
  const refusal = { message: 'no', since: NOW, retryAt: seconds(15), isInvalid: true };
  const trapped = (machine, rest) => deleting({ ...HOOKED, ...machine }, { machineRefusal: refusal, ...rest });

  it.each([
    ['is terminated once it is drained', {}, {}, ['terminate']],
    ['is drained first', {}, { pods: [aPod('app')] }, ['evict']],
    ['is held by the budget of a pod that stays', {}, { pods: [aPod('db', SKIPPED)], budgets: [aBudget('db')] }, []],
    ["is held by another owner's hook", { preTerminateHooks: ['theirs'] }, {}, []],
    ['is asked again if the refusal is old', {}, { machineRefusal: { ...refusal, retryAt: NOW } }, ['remove-hook']],
    ["is not ended for another webhook's refusal", {}, { machineRefusal: { ...refusal, isInvalid: false } }, []],
    ['gives its controller time if it has no hook', { hasOurHook: false, deletedAt: seconds(-899) }, {}, []],
    ['is then terminated too', { hasOurHook: false, deletedAt: seconds(-900) }, {}, ['terminate']],
  ])('%s', (_, machine, rest, expected) => expect(steps(trapped(machine, rest))).toEqual(expected));

  it('loses its finalizer once its instance and its Node have gone', () => {
    const snapshot = { ...trapped({}, { proof: proofOf('terminated') }), node: undefined, contents: undefined };
    expect(decide(snapshot)).toMatchObject({
      actions: [{ kind: 'remove-finalizer' }],
      unfinished: ['machine-deletion', 'restore'],
    });
  });

  it("is told by its own webhook's denial alone", () => {
    const messages = [
      'admission webhook "validation.machine.machine.openshift.io" denied the request: no',
      'admission webhook "regular-user-validation.managed.openshift.io" denied the request: no',
      'Internal error occurred: failed calling webhook "validation.machine.machine.openshift.io": timeout',
    ];
    expect(messages.map(isValidationRefusal)).toEqual([true, false, false]);
  });
});

describe('do-not-disrupt', () => {
  const marked = (value, changes = {}) =>
    aPod('job', { ...changes, annotations: { 'karpenter.sh/do-not-disrupt': value, ...changes.annotations } });

  it.each([
    ['holds without limit', KARPENTER, marked('true'), 'do-not-disrupt'],
    ['holds until only its grace is left', { ...KARPENTER, waitsEndAt: seconds(31) }, marked('true'), 'do-not-disrupt'],
    ['gives way then', { ...KARPENTER, waitsEndAt: seconds(30) }, marked('true'), 'evict'],
    ['holds for its duration', KARPENTER, marked('2h'), 'do-not-disrupt'],
    ['ends with its duration', KARPENTER, marked('1h'), 'evict'],
    ['gives way to --force', { ...KARPENTER, record: { force: true } }, marked('true'), 'evict'],
    ['holds rung 2 on a DaemonSet pod', KARPENTER, marked('true', DAEMON), 'do-not-disrupt'],
    ['holds rung 2 on a pod that drainward skips', KARPENTER, marked('true', SKIPPED), 'do-not-disrupt'],
    [
      'means nothing if Karpenter spares the pod',
      KARPENTER,
      marked('true', { tolerations: [{ operator: 'Exists' }] }),
      'evict',
    ],
    ["means nothing to OpenShift's controller", {}, marked('true'), 'evict'],
  ])('%s', (_, machine, pod, fate) => expect(fates(deleting(machine, { pods: [pod] }))).toEqual({ job: fate }));

  it('gives way to a Spot warning at its last moment', () => {
    const causes = [aCause('spot', { since: seconds(-110), deadline: seconds(10) })];
    expect(fates(deleting(KARPENTER, { causes, pods: [marked('true')] }))).toEqual({ job: 'evict' });
  });
});

describe('a MachineDrainRule', () => {
  const waits = { behavior: 'WaitCompleted' };
  const matching = (labels) => ({ matchLabels: labels });

  it.each([
    ['holds a pod', [waits], 'wait-completed'],
    ['leaves one', [{ behavior: 'Skip' }], undefined],
    ['holds one for a behaviour that is unknown', [{ behavior: 'Migrate' }], 'wait-completed'],
    ['counts only if it is the first to match', [{ behavior: 'Drain' }, waits], 'evict'],
    ['is for its own namespace', [{ ...waits, namespace: 'other' }], 'evict'],
    ['selects pods', [{ ...waits, pods: app('other') }], 'evict'],
    ['selects namespaces', [{ ...waits, pods: [{ namespaceSelector: matching({ team: 'other' }) }] }], 'evict'],
    ['selects Machines', [{ ...waits, machines: [{ selector: matching({ pool: 'gpu' }) }] }], 'evict'],
    ['selects Clusters', [{ ...waits, machines: [{ clusterSelector: matching({ stage: 'test' }) }] }], 'evict'],
    ['needs only one entry to match', [{ ...waits, pods: [...app('other'), ...app('job')] }], 'wait-completed'],
  ])('%s', (_, rules, fate) => expect(fates(deleting(CLUSTER_API, { rules, pods: [aPod('job')] })).job).toBe(fate));

  it("holds rung 2 for a pod that drainward skips, and ends with the controller's own drain", () => {
    expect(fates(deleting(CLUSTER_API, { rules: [waits], pods: [aPod('job', SKIPPED)] })).job).toBe('wait-completed');
    const timedOut = { ...CLUSTER_API, waitsEndAt: NOW };
    expect(fates(deleting(timedOut, { rules: [waits], pods: [aPod('job')] })).job).toBe('evict');
  });

  it('orders the pods, and a node service still goes last', () => {
    const orders = { early: -5, late: 100, later: 2_000_000, helper: -9 };
    const rules = Object.entries(orders).map(([name, order]) => ({ behavior: 'Drain', order, pods: app(name) }));
    const pods = [
      ...['later', 'late', 'plain', 'early'].map((name) => aPod(name)),
      aPod('dns', { priorityClass: 'system-cluster-critical' }),
      aPod('helper', { annotations: { 'cluster-autoscaler.kubernetes.io/daemonset-pod': 'true' } }),
    ];
    const { tiers } = planDrain(deleting(CLUSTER_API, { rules, pods }));
    expect(tiers.map((tier) => tier.pods.map(({ pod }) => pod.slice(5)).join())).toEqual(
      'early plain dns late later helper'.split(' '),
    );
  });
});

describe('a lever', () => {
  const timeSet = (snapshot) => Date.parse(decisionOn(snapshot).actions[0]?.skipAnnotations[TERMINATION_TIME]);

  it("leaves each of Karpenter's tiers its grace, and never puts off the owner's time", () => {
    const daemons = fc.array(fc.tuple(fc.integer({ min: 1, max: 900 }), fc.boolean()), { maxLength: 4 });
    const check = (drawn, limit) => {
      const pods = drawn.map(([graceSeconds, isCritical], index) =>
        aPod(`p${index}`, { ...DAEMON, graceSeconds, priorityClass: isCritical ? 'system-node-critical' : undefined }),
      );
      const longest = (tier) => Math.max(0, ...drawn.filter(([, isCritical]) => isCritical === tier).map(([it]) => it));
      const time = timeSet(deleting({ ...KARPENTER, waitsEndAt: seconds(limit) }, { pods }));
      if (Number.isNaN(time)) return limit <= longest(false) + longest(true) + 20;
      return time >= seconds(longest(false) + longest(true)) && time < seconds(limit);
    };
    fc.assert(fc.property(daemons, fc.nat(3000), check), { seed: 23, numRuns: 300 });
  });

  it('is brought forward once those pods have gone, and undo still knows what it was', () => {
    const record = { handedOverAt: seconds(-5), leversWere: { [TERMINATION_TIME]: null } };
    const machine = { ...KARPENTER, record, waitsEndAt: seconds(35), skipAnnotations: { [TERMINATION_TIME]: 'ours' } };
    expect(steps(deleting(machine, { pods: [aPod('shipper', DAEMON)] }))).toEqual([]);
    expect([timeSet(deleting(machine)), decisionOn(deleting(machine)).actions[0].record]).toMatchObject([NOW, record]);
  });

  it.each([
    ['rung 2', {}, 'update-machine'],
    ['rung 3', { record: { handedOverAt: seconds(-900) } }, 'terminate'],
  ])('waits with %s for a pod that the controller is stopping', (_, machine, step) => {
    const until = (left) => [aPod('p', { ...SKIPPED, deletion: { endsAt: seconds(left), graceSeconds: 30 } })];
    expect([5, -2].map((left) => steps(deleting(machine, { pods: until(left) })))).toEqual([[], [step]]);
  });

  it("does not wait out an hour's grace that a silent kubelet has never heard of", () => {
    const pods = [aPod('slow', { deletion: { endsAt: seconds(3000), graceSeconds: 3600 } })];
    const on = (isReady) => steps(deleting({ record: { requestedAt: NOW } }, { pods, node: { isReady } }));
    expect([on(true), on(false)]).toEqual([[], ['update-machine']]);
  });
});

describe('a deleted Node with a volume', () => {
  const lost = (changes) => ({
    ...aSnapshot({ lostNode: { name: 'a', instanceId: 'i-a' }, proof: proofOf('terminated'), ...changes }),
    node: undefined,
    contents: undefined,
  });

  it.each([
    ['is created again', {}, ['recreate-node']],
    ['needs fresh proof', { proof: { ...proofOf('terminated'), checkedAt: seconds(-4) } }, ['check-instance']],
    ['is left while its instance is only stopped', { proof: proofOf('stopped') }, []],
    ['is left if EC2 does not list its instance', { proof: { checkedAt: NOW, state: 'terminated' } }, []],
    ['is left under the brake', { state: { pausedAt: NOW } }, []],
    ['is left in report mode', { profile: { mode: 'report' } }, []],
    ['is left if it may have been out of scope', { config: { nodeSelector: 'pool' } }, []],
  ])('%s', (_, changes, expected) => expect(steps(lost(changes))).toEqual(expected));

  it("is known by its attachment's annotation, or by its name", () => {
    const id = 'i-0123456789abcdef0';
    const instanceOf = (nodeName, nodeId) =>
      readAttachment({
        metadata: { annotations: { 'csi.alpha.kubernetes.io/node-id': nodeId } },
        spec: { nodeName, source: {} },
      }).instanceId;
    expect([instanceOf('a', id), instanceOf(`${id}.ec2.internal`), instanceOf('a', 'a')]).toEqual([id, id, undefined]);
  });
});

it("reads the owners' limits", () => {
  const metadata = { deletionTimestamp: new Date(NOW).toISOString() };
  const status = { deletion: { nodeDrainStartTime: new Date(seconds(5)).toISOString() } };
  const read = (spec) => readClusterApiMachine({ metadata, spec, status }, '');
  expect([
    read({ deletion: { nodeDrainTimeoutSeconds: 10, nodeVolumeDetachTimeoutSeconds: 0 } }),
    read({ nodeDrainTimeout: '0s', nodeVolumeDetachTimeout: '1m30s' }),
    readNodeClaim({ metadata, spec: { terminationGracePeriod: '48h0m0s' } }, ''),
  ]).toMatchObject([
    { drainLimit: 10_000, volumeWaitLimit: undefined, waitsEndAt: seconds(15) },
    { drainLimit: undefined, volumeWaitLimit: 90_000, waitsEndAt: undefined },
    { waitsEndAt: seconds(48 * 3600) },
  ]);
});
