import fc from 'fast-check';
import { CAUSE_KINDS } from '../../shared/model/record.js';
import { aBudget, aCause, aMachine, aNode, anInstance, aPod, aSnapshot, NOW, seconds } from './builders.js';

const rarely = (value, otherwise = undefined, odds = 5) =>
  fc.oneof({ weight: odds, arbitrary: fc.constant(otherwise) }, { weight: 1, arbitrary: value });
const seldom = (odds = 5) => rarely(fc.constant(true), false, odds);
export const time = (min, max) => fc.integer({ min, max }).map(seconds);
export const oneOf = fc.constantFrom;

const CA = 'cluster-autoscaler.kubernetes.io';

const CONTROLLERS_FINALIZERS = ['machine.machine.openshift.io', 'machine.cluster.x-k8s.io', 'karpenter.sh/termination'];

const pod = fc.record({
  owner: oneOf(
    undefined,
    { kind: 'DaemonSet', uid: 'ds' },
    { kind: 'ReplicaSet', uid: 'rs' },
    { kind: 'StatefulSet', uid: 'sts' },
    { kind: 'Job', uid: 'job' },
  ),
  labels: oneOf({ app: 'web' }, { app: 'db' }, { app: 'db', guarded: 'twice' }, {}, {}),
  annotations: rarely(
    oneOf(
      { 'drainward/skip': 'true' },
      { 'kubernetes.io/config.mirror': 'x' },
      { 'karpenter.sh/do-not-disrupt': 'true' },
      { [`${CA}/safe-to-evict`]: 'false' },
      { [`${CA}/safe-to-evict`]: 'on-completion' },
      { 'drainward/order': 'soon' },
    ),
    {},
    1,
  ),
  priorityClass: rarely(oneOf('system-node-critical')),
  phase: rarely(oneOf('Pending', 'Succeeded'), 'Running'),
  graceSeconds: oneOf(0, 1, 30, 90, 600),
  hasVolumes: seldom(2),
  isCsiPlugin: seldom(1),
  tolerations: rarely(oneOf([{ operator: 'Exists' }]), []),
  deletion: rarely(fc.record({ endsAt: time(-200, 400), graceSeconds: oneOf(30, 600) })),
  attempt: rarely(
    oneOf(
      { kind: 'sending', at: seconds(-8), spends: true },
      { kind: 'accepted', at: seconds(-6), since: seconds(-6), retryAt: seconds(2), graceSeconds: 30 },
      { kind: 'namespace-terminating' },
      { kind: 'refused', by: 'webhook', at: seconds(-3), since: seconds(-3), retryAt: seconds(5), message: 'no' },
      {
        kind: 'budget',
        at: seconds(-3),
        since: seconds(-3),
        retryAt: seconds(5),
        budgetVersions: '1',
        message: 'no room',
      },
    ),
  ),
});

const SILENT_SINCE = seconds(-600);

const FAULT = { type: 'KernelDeadlock', status: 'True', reason: '', since: seconds(-4000) };
const FAULT_OCCURRENCE = `${FAULT.type} ${new Date(FAULT.since).toISOString().replace('.000', '')}`;
const REPAIR = { condition: FAULT.type, status: 'True', reason: '', remedy: 'drain', count: 1 };
const CLOSED = [{ start: '0 22 * * *', duration: '1h', timeZone: 'UTC' }];

const DEADLINES = {
  hook: time(-60, 900),
  spot: time(-60, 900),
  maintenance: time(-60, 8000),
  manual: rarely(time(-60, 900)),
};

const cause = (kind) =>
  fc
    .record({
      deadline: DEADLINES[kind] ?? fc.constant(undefined),
      since: oneOf(seconds(-10), seconds(-3000)),
      isPutOff: kind === 'maintenance' ? seldom(2) : fc.constant(undefined),
      force: seldom(),
      state: rarely(oneOf('drained', 'undone'), 'open'),
      ...(kind === 'unhealthy' && { occurrence: oneOf(FAULT_OCCURRENCE), repair: oneOf(REPAIR) }),
      ...(kind === 'manual' && { waitForJobs: oneOf(undefined, undefined, 5000, 3_600_000, 3_600_000) }),
      ...(kind === 'fence' && { occurrence: oneOf(new Date(SILENT_SINCE).toISOString()), isRequested: fc.boolean() }),
    })
    .map((fields) => aCause(kind, fields));

const machine = (deletedAt, hasOurHook = seldom(10)) =>
  fc
    .record({
      deletedAt,
      hasOurHook,
      kind: rarely(oneOf('cluster-api', 'karpenter'), 'openshift'),
      isPaused: seldom(20),
      isControlPlane: seldom(12),
      authority: rarely(oneOf('ClusterAPI'), undefined, 12),
      finalizers: rarely(oneOf(['example.com/audit']), CONTROLLERS_FINALIZERS, 8),
      preDrainHooks: rarely(oneOf(['theirs']), [], 8),
      preTerminateHooks: rarely(oneOf(['theirs']), []),
      record: rarely(fc.record({ handedOverAt: time(-1500, 0), force: seldom() }), undefined, 1),
    })
    .map(aMachine);

const proof = (...states) =>
  fc
    .record({
      state: oneOf(...states),
      checkedAt: rarely(time(-60, 0), NOW),
      isHibernating: seldom(),
      isOurs: rarely(oneOf(false), true),
      launchedAt: rarely(time(-300, -20), seconds(-90_000)),
      isManaged: seldom(8),
      hasInstanceStore: rarely(oneOf(true, undefined), false),
      tagKeys: oneOf([], ['aws:autoscaling:groupName']),
    })
    .map(({ isOurs, launchedAt, isManaged, tagKeys, ...rest }) => ({
      ...rest,
      instance:
        rest.state === 'unknown'
          ? undefined
          : anInstance('i-a', rest.state, { launchedAt, isManaged, tagKeys, clusters: [isOurs ? 'prod' : 'other'] }),
    }));

const anyProof = proof('running', 'running', 'stopping', 'stopped', 'terminated', 'unknown');
const anyMachine = fc.oneof(oneOf('none'), machine(oneOf(undefined, seconds(-10), seconds(-3600))));
const mostly = (usual, other) => fc.oneof({ weight: 6, arbitrary: usual }, { weight: 1, arbitrary: other });

function machineBehind(kinds) {
  const isStuck = kinds.includes('stuck-machine');
  if (kinds.includes('machine-deletion')) return machine(oneOf(seconds(isStuck ? -1800 : -10)), oneOf(true));
  return isStuck ? machine(oneOf(seconds(-3600))) : oneOf('none');
}

/** The facts mostly bear the causes out, or few snapshots would get past the first check. Sometimes they contradict them. */
const facts = (kinds) => ({
  machine: mostly(machineBehind(kinds), anyMachine),
  machineHook: mostly(fc.constant(kinds.includes('machine-deletion')), fc.boolean()),
  machineKinds: mostly(oneOf(['openshift', 'cluster-api', 'karpenter']), oneOf(['openshift'])),
  machineRefusal: rarely(oneOf({ message: 'no', since: NOW, retryAt: seconds(5) }), undefined, 20),
  proof: mostly(
    kinds.includes('dead-instance')
      ? proof('stopped', 'terminated')
      : proof('running', 'running', 'running', 'unknown'),
    anyProof,
  ),
  hook: mostly(oneOf('open'), oneOf('closed', undefined)),
  isScaledDown: mostly(fc.constant(kinds.includes('autoscaler')), fc.boolean()),
  remedy: mostly(
    kinds.includes('unhealthy') ? oneOf('drain', 'drain', 'reboot', 'replace') : oneOf(undefined),
    oneOf(undefined, 'drain'),
  ),
  isStorm: seldom(8),
  windows: rarely(oneOf(CLOSED)),
  isFrozen: seldom(8),
  waitForJobs: rarely(oneOf('1h'), '0s'),
  fenceAfter: mostly(oneOf(kinds.includes('fence') ? '5m' : undefined), oneOf(undefined, '5m', '1h')),
});

const cordon = fc.record({
  at: rarely(oneOf(seconds(-1)), seconds(-10)),
  ours: rarely(oneOf(false), true),
  excludedAt: fc.constant(seconds(-10)),
  emptyAt: rarely(oneOf(seconds(-5), seconds(-400))),
  chased: rarely(oneOf({ rs: [] })),
});

const withCauses = (kinds) =>
  fc
    .record({
      causes: fc.tuple(...kinds.map(cause)),
      pods: fc.oneof(fc.constant([]), fc.array(pod, { maxLength: 5 }), fc.array(pod, { minLength: 2, maxLength: 5 })),
      allowed: fc.tuple(fc.nat(2), fc.nat(1)),
      hasAttachment: seldom(3),
      isFresh: fc.boolean(),
      cordonedByOthers: seldom(),
      cordon,
      node: fc.record({
        isControlPlane: seldom(12),
        isUpdating: seldom(8),
        refusesDisruption: seldom(12),
        isReady: kinds.includes('fence') ? seldom(8) : rarely(oneOf(false), true),
        readyChangedAt: oneOf(SILENT_SINCE),
        pausedAt: rarely(oneOf(NOW), undefined, 16),
      }),
      recordFault: rarely(oneOf('corrupt', 'newer'), undefined, 16),
      size: rarely(oneOf('single', 'last', 'no node'), 'roomy', 6),
      mode: rarely(oneOf('report'), 'enforce', 20),
      loadBalancerDelay: rarely(oneOf('30s'), '0s'),
      maxVoluntaryDrains: rarely(oneOf(0), 1),
      resumedAt: rarely(oneOf(seconds(-1)), undefined, 12),
      nodeLostAt: rarely(oneOf(seconds(-5)), undefined, 1),
      ...facts(kinds),
    })
    .map(assemble);

function assemble(drawn) {
  const { causes, pods, allowed, hasAttachment, isFresh, cordonedByOthers, cordon, node, recordFault, ...more } = drawn;
  const {
    size,
    mode,
    loadBalancerDelay,
    maxVoluntaryDrains,
    machineHook,
    machineKinds,
    isScaledDown,
    fenceAfter,
    remedy,
    isStorm,
    windows,
    isFrozen,
    waitForJobs,
    ...rest
  } = more;
  const repair = remedy && [{ condition: FAULT.type, status: 'True', for: '10m', then: remedy }];
  const keys = {
    loadBalancerDelay,
    maxVoluntaryDrains,
    machineHook,
    machineKinds,
    fenceAfter,
    windows,
    waitForJobs,
    repair,
  };
  const base = aSnapshot({
    config: { rebalance: 'drain', ...keys },
    state: isFrozen ? { places: [], freezes: [{ from: seconds(-5000), until: seconds(5000) }] } : undefined,
    pods: pods.map(({ attempt: _, ...fields }, index) => aPod(`p${index}`, fields)),
    attempts: pods.flatMap(({ attempt }, index) => (attempt ? [[`uid-p${index}`, attempt]] : [])),
    budgets: [
      ...['web', 'db'].map((app, index) => aBudget(app, { allowed: allowed[index] })),
      aBudget('second', { selector: { matchLabels: { guarded: 'twice' } } }),
    ],
    attachments: hasAttachment ? [{ name: 'attachment', volume: 'pv' }] : [],
    node: {
      ...node,
      conditions: remedy && [FAULT],
      taints: [
        ...(isScaledDown ? [{ key: 'ToBeDeletedByClusterAutoscaler', value: '1', effect: 'NoSchedule' }] : []),
        ...(rest.machine.kind === 'karpenter' ? [{ key: 'karpenter.sh/disrupted', effect: 'NoSchedule' }] : []),
      ],
      record: { version: 1, uid: 'uid-a', causes, cordon },
      ...(isFresh && { record: undefined, recordFault, isCordoned: cordonedByOthers }),
    },
    incoming: isFresh ? causes.filter(({ state }) => state === 'open') : [],
    ...rest,
  });
  const profile = { ...base.profile, mode };
  if (size === 'no node')
    return { ...base, profile, node: undefined, contents: undefined, nodes: [aNode('b'), aNode('c')] };
  const others = {
    single: [],
    last: [aNode('b', { isCordoned: true })],
    roomy: [aNode('b', { conditions: isStorm ? [FAULT] : undefined })],
  }[size];
  return { ...base, profile, nodes: [base.node, ...others] };
}

const anyCauses = oneOf(0, 1, 1, 1, 2, 2, 2, 3)
  .chain((length) => fc.shuffledSubarray(CAUSE_KINDS, { minLength: length, maxLength: length }))
  .chain(withCauses);

/** So much must be true for a Machine's last rung that chance alone would seldom get there. */
const lastRung = fc
  .tuple(
    fc
      .shuffledSubarray(CAUSE_KINDS, { maxLength: 1 })
      .chain((other) => withCauses([...new Set(['stuck-machine', ...other])])),
    anyProof,
    seldom(2),
  )
  .map(([snapshot, proof, hasNoNode]) => ({
    ...snapshot,
    proof,
    machine: aMachine({ record: { handedOverAt: seconds(-900) } }),
    ...(hasNoNode && { node: undefined, contents: undefined, nodes: [aNode('b'), aNode('c')] }),
  }));

const HASH = 'pod-template-hash';
const replica = (name, changes = {}) =>
  aPod(name, {
    owner: { kind: 'ReplicaSet', name: 'api-1', uid: 'api-1' },
    labels: { app: 'api', [HASH]: '1' },
    ...changes,
  });

/** A Deployment with a pod on the node, at any point of a surge. */
const surgeScene = fc.record({
  isOn: rarely(oneOf(false), true),
  isDetached: fc.boolean(),
  wish: rarely(oneOf({ 'drainward/surge': 'true' }, { 'drainward/surge': 'false' }), {}),
  claims: rarely(oneOf(['shop/disk']), []),
  deployment: fc.record({
    replicas: rarely(oneOf(0, 2), 1),
    maxSurge: rarely(oneOf(0), 1),
    isRecreated: seldom(8),
    isRollingOut: seldom(8),
    minReady: oneOf(0),
  }),
  other: oneOf(undefined, undefined, { isReady: true }, { isReady: false }, { isReady: false, trouble: 'no room' }),
  attempt: rarely(oneOf({ kind: 'failed', message: 'no', retryAt: seconds(5) }), undefined, 3),
  surgedAt: rarely(oneOf({ 'uid-api': seconds(-900) }), undefined, 3),
});

function withSurge([snapshot, { isOn, isDetached, wish, claims, deployment, other, attempt, surgedAt }]) {
  const detached = isDetached && { labels: { app: 'api' }, detached: { hash: '1', since: seconds(-5) } };
  const pod = replica('api', { annotations: wish, claims, ...detached });
  const workloads = {
    pods: new Map([['deployment/shop/api', [pod, ...(other ? [replica('other', { node: 'b', ...other })] : [])]]]),
    controllers: {
      deployments: [{ uid: 'api', ...deployment }],
      replicaSets: [{ uid: 'api-1', deploymentUid: 'api', selectsOnHash: true }],
    },
    surroundings: { hashUsers: [], shareableClaims: new Set() },
  };
  const contents = snapshot.contents && {
    ...snapshot.contents,
    pods: [...snapshot.contents.pods, pod],
    workloads: new Map([['shop', workloads]]),
    surgeAttempts: new Map(attempt ? [[pod.uid, attempt]] : []),
  };
  return withCordon({ ...snapshot, contents, config: { ...snapshot.config, surge: isOn } }, { surgedAt });
}

function withCordon(snapshot, changes) {
  const { node, nodes } = snapshot;
  if (!node?.record) return snapshot;
  const changed = { ...node, record: { ...node.record, cordon: { ...node.record.cordon, ...changes } } };
  return { ...snapshot, node: changed, nodes: nodes.with(0, changed) };
}

/** What the balancers may have said of the node, or failed to. */
const balancerPoll = fc
  .record({
    answer: oneOf(undefined, null, { balancer: 'shop', state: 'draining' }),
    failure: rarely(fc.record({ message: oneOf('denied'), isNotSetUp: fc.boolean() }), undefined, 2),
  })
  .map(({ answer, failure }) => ({
    failure,
    reading: { nextAt: NOW, answers: { [`uid-a/${seconds(-10)}/0`]: answer } },
  }));

function withBalancers([snapshot, poll]) {
  return { ...snapshot, balancerPoll: poll, config: { ...snapshot.config, waitForLoadBalancers: true } };
}

/** A fence needs a pod that cannot move, and little else may be wrong. */
const fenced = fc
  .tuple(
    fc.shuffledSubarray(CAUSE_KINDS, { maxLength: 1 }).chain((other) => withCauses([...new Set(['fence', ...other])])),
    seldom(),
  )
  .map(([snapshot, areManySilent]) => ({
    ...snapshot,
    nodes: [...snapshot.nodes, ...(areManySilent ? [aNode('z', { isReady: false })] : [])],
    contents: snapshot.contents && {
      ...snapshot.contents,
      pods: [...snapshot.contents.pods, aPod('held', { owner: { kind: 'StatefulSet', name: 'held', uid: 'held' } })],
    },
  }));

/** Any cluster, around a node with up to three causes. */
export const anySnapshot = fc.oneof(
  { weight: 15, arbitrary: anyCauses },
  { weight: 1, arbitrary: lastRung },
  { weight: 3, arbitrary: fc.tuple(anyCauses, surgeScene).map(withSurge) },
  { weight: 2, arbitrary: fc.tuple(anyCauses, balancerPoll).map(withBalancers) },
  { weight: 2, arbitrary: fenced },
);

/** The snapshot of a Cluster API Machine as it is when its MachineDrainRules cannot be read. Any other gives nothing. */
export function withUnreadRules(snapshot) {
  const failure = { message: 'no', isDenied: false };
  const drainRules = { rules: [], clusters: new Map(), namespaces: new Map(), failure };
  const { machine, contents } = snapshot;
  return machine.kind === 'cluster-api' && contents ? { ...snapshot, contents: { ...contents, drainRules } } : [];
}
