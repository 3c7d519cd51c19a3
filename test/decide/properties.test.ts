import fc from 'fast-check';
import { expect, it } from 'vitest';
import { parseConfig } from '../../shared/config/schema.js';
import { admit } from '../../shared/decide/causes.js';
import { claimPlace } from '../../shared/decide/nodes.js';
import { afterUpdate } from '../../shared/decide/preview.js';
import { decide } from '../../shared/decide/remediation.js';
import { aBudget, aCause, aMachine, aNode, anInstance, aPod, aSnapshot, NOW, seconds } from '../support/builders.js';

const RUNS = { seed: 20_270_104, numRuns: 6000 };
const rarely = (value, otherwise = undefined, odds = 5) =>
  fc.oneof({ weight: odds, arbitrary: fc.constant(otherwise) }, { weight: 1, arbitrary: value });
const seldom = (odds = 5) => rarely(fc.constant(true), false, odds);
const time = (min, max) => fc.integer({ min, max }).map(seconds);
const oneOf = fc.constantFrom;

const pod = fc.record({
  owner: oneOf(
    undefined,
    { kind: 'DaemonSet', uid: 'ds' },
    { kind: 'ReplicaSet', uid: 'rs' },
    { kind: 'StatefulSet', uid: 'sts' },
  ),
  labels: oneOf({ app: 'web' }, { app: 'db' }, {}),
  annotations: rarely(
    oneOf(
      { 'drainward/skip': 'true' },
      { 'kubernetes.io/config.mirror': 'x' },
      { 'karpenter.sh/do-not-disrupt': 'true' },
    ),
    {},
    2,
  ),
  priorityClass: rarely(oneOf('system-node-critical')),
  phase: rarely(oneOf('Pending', 'Succeeded'), 'Running'),
  graceSeconds: oneOf(0, 1, 30, 90, 600),
  hasVolumes: seldom(2),
  deletion: rarely(fc.record({ endsAt: time(-200, 400), graceSeconds: oneOf(30, 600) })),
});
const cause = oneOf(
  'hook',
  'spot',
  'maintenance',
  'rebalance',
  'manual',
  'dead-instance',
  'stuck-machine',
  'autoscaler',
).chain((kind) =>
  fc
    .record({
      deadline: ['hook', 'spot', 'maintenance'].includes(kind)
        ? time(-60, 900)
        : kind === 'manual'
          ? rarely(time(-60, 900))
          : fc.constant(undefined),
      force: seldom(),
      state: rarely(oneOf('drained', 'undone'), 'open'),
    })
    .map((fields) => aCause(kind, fields)),
);
const machine = fc
  .record({
    deletedAt: oneOf(undefined, seconds(-10), seconds(-3600), seconds(-3600)),
    isControlPlane: seldom(8),
    belongsToClusterApi: seldom(8),
    preDrainHooks: rarely(oneOf(['theirs']), []),
    preTerminateHooks: rarely(oneOf(['theirs']), []),
    record: rarely(fc.record({ handedOverAt: time(-1200, 0), force: seldom() }), undefined, 1),
  })
  .map(aMachine);
const proof = fc
  .record({
    state: oneOf('running', 'running', 'stopping', 'stopped', 'terminated', 'unknown'),
    checkedAt: rarely(time(-60, 0), NOW),
    isHibernating: seldom(),
    isOurs: rarely(oneOf(false), true),
  })
  .map(({ isOurs, ...rest }) => ({
    ...rest,
    instance:
      rest.state === 'unknown' ? undefined : anInstance('i-a', rest.state, { clusters: [isOurs ? 'prod' : 'other'] }),
  }));

const world = fc
  .record({
    pods: fc.array(pod, { maxLength: 5 }),
    allowed: fc.tuple(fc.nat(2), fc.nat(1)),
    causes: fc.uniqueArray(cause, { maxLength: 3, selector: ({ kind }) => kind }),
    hasAttachment: seldom(),
    isFresh: fc.boolean(),
    cordonedByOthers: seldom(),
    node: fc.record({ isControlPlane: seldom(8), isUpdating: seldom(8), pausedAt: rarely(oneOf(NOW), undefined, 12) }),
    machine: fc.oneof(oneOf('none'), machine),
    proof: rarely(proof, undefined, 0),
    hook: oneOf('open', 'open', 'closed', undefined),
    size: rarely(oneOf('single', 'last'), 'roomy', 8),
    mode: rarely(oneOf('report'), 'enforce', 12),
  })
  .map(({ pods, allowed, causes, hasAttachment, isFresh, cordonedByOthers, node, size, mode, ...rest }) => {
    const base = aSnapshot({
      causes,
      config: { rebalance: 'drain' },
      pods: pods.map((fields, index) => aPod(`p${index}`, fields)),
      budgets: ['web', 'db'].map((app, index) => aBudget(app, { allowed: allowed[index] })),
      attachments: hasAttachment ? [{ name: 'attachment', volume: 'pv' }] : [],
      node: { ...node, ...(isFresh && { record: undefined, isCordoned: cordonedByOthers }) },
      incoming: isFresh ? causes.filter(({ state }) => state === 'open') : [],
      ...rest,
    });
    const others = { single: [], last: [aNode('b', { isCordoned: true })], roomy: [aNode('b')] }[size];
    return { ...base, nodes: [base.node, ...others], profile: { ...base.profile, mode } };
  });

/** Every action that a runner would take from here, each with the snapshot that it was decided on. */
function stepsFrom(start) {
  const steps = [];
  for (let snapshot = start; steps.length < 20; ) {
    const { actions } = decide(snapshot);
    steps.push(...actions.map((action) => ({ action, snapshot })));
    if (actions[0]?.kind !== 'update-node') return steps;
    snapshot = { ...snapshot, node: afterUpdate(actions[0]), incoming: actions[0].record ? [] : snapshot.incoming };
  }
  throw new Error('The writes to the Node never settle');
}

const samples = fc.sample(world, RUNS);
const allSteps = samples.flatMap(stepsFrom);

/** Holds every action that `applies` to the rule, and fails if too few did for that to mean anything. */
function rule(name, applies, check) {
  it(name, () => {
    const steps = allSteps.filter(({ action, snapshot }) => applies(action, snapshot));
    expect(steps.length).toBeGreaterThanOrEqual(5);
    expect(steps.find(({ action, snapshot }) => !check(action, snapshot))).toBeUndefined();
  });
}

const touchesPod = (action) => 'pod' in action;
const isDown = ({ proof: it }) => ['stopped', 'terminated'].includes(it?.state);
const hasFreshProof = (snapshot) => isDown(snapshot) && snapshot.proof.checkedAt >= seconds(-3);
const open = ({ node }) => node.record?.causes.filter(({ state }) => state === 'open') ?? [];
const deadlineOf = (snapshot) =>
  Math.min(...open(snapshot).map(({ deadline }) => deadline ?? Number.POSITIVE_INFINITY));
const isForced = (snapshot) =>
  open(snapshot).some(({ kind, force }) => kind === 'manual' && force) || snapshot.machine.record?.force;
const isLastMoment = ({ graceSeconds, hasVolumes }, snapshot) =>
  deadlineOf(snapshot) - NOW <= (Math.max(1, graceSeconds) + (hasVolumes ? 17 : 2)) * 1000;
const mustLeave = ({ owner, annotations, phase, deletion }) =>
  owner?.kind !== 'DaemonSet' &&
  !annotations['drainward/skip'] &&
  !annotations['kubernetes.io/config.mirror'] &&
  (deletion ? deletion.endsAt >= seconds(-60) : phase !== 'Succeeded');
const isImposed = (snapshot) =>
  open(snapshot).some(({ kind }) => ['hook', 'spot', 'maintenance', 'dead-instance'].includes(kind));
const whileUp = (action, snapshot) => touchesPod(action) && !isDown(snapshot);

rule(
  'DaemonSet and mirror pods are never touched',
  touchesPod,
  ({ pod: it }) => it.owner?.kind !== 'DaemonSet' && !it.annotations['kubernetes.io/config.mirror'],
);
rule('no pod is touched before the cordon', touchesPod, (_, { node }) => node.isCordoned);
rule(
  'a budget gives way only to force or the last moment',
  (action, snapshot) => whileUp(action, snapshot) && action.kind === 'delete' && !action.pod.deletion,
  ({ pod: it }, snapshot) => isForced(snapshot) || isLastMoment(it, snapshot),
);
rule(
  'grace is cut only to fit a deadline, and never below 1 s',
  (action, snapshot) =>
    whileUp(action, snapshot) &&
    !action.pod.deletion &&
    (action.graceSeconds ?? action.pod.graceSeconds) < Math.max(1, action.pod.graceSeconds),
  ({ pod: it, graceSeconds }, snapshot) => graceSeconds >= 1 && isLastMoment(it, snapshot),
);
rule(
  'a later tier waits, until its last moment',
  (action, snapshot) => whileUp(action, snapshot) && action.pod.priorityClass && !action.pod.deletion,
  ({ pod: it }, snapshot) =>
    isLastMoment(it, snapshot) || !snapshot.workload.pods.some((other) => !other.priorityClass && mustLeave(other)),
);
rule(
  'a bare or protected pod holds a drain that could be called off',
  (action, snapshot) =>
    whileUp(action, snapshot) &&
    !action.pod.deletion &&
    (!action.pod.owner || action.pod.annotations['karpenter.sh/do-not-disrupt']),
  ({ pod: it }, snapshot) =>
    isForced(snapshot) || isImposed(snapshot) || isLastMoment(it, snapshot) || snapshot.machine.deletedAt !== undefined,
);
rule(
  'force needs fresh proof, and spares a stopped control plane, a hibernation and bare pods',
  (action) => action.graceSeconds === 0 || action.outOfService === true || action.kind === 'delete-node',
  (action, snapshot) =>
    hasFreshProof(snapshot) &&
    (snapshot.proof.state === 'terminated' ||
      (action.kind !== 'delete-node' &&
        !snapshot.node.isControlPlane &&
        !snapshot.proof.isHibernating &&
        (!action.pod || action.pod.owner))),
);
rule(
  'only our own cordon is lifted, and not during an MCO update',
  (action) => action.cordon === false,
  (_, { node }) => node.record.cordon.ours && !node.isUpdating,
);
rule(
  'a control-plane node is drained only when AWS imposes it',
  (action, { node }) => touchesPod(action) && node.isControlPlane,
  (_, snapshot) => isImposed(snapshot),
);
rule(
  'a single node is never cordoned or drained',
  (_, { nodes }) => nodes.length === 1,
  (action) => !touchesPod(action) && !action.cordon && !action.outOfService && action.kind !== 'terminate',
);
rule(
  'the last schedulable node is cordoned only when it goes anyway',
  (action, { nodes }) => action.cordon && nodes[1]?.isCordoned,
  ({ record }) => record.causes.some(({ kind }) => !['manual', 'rebalance', 'autoscaler'].includes(kind)),
);
rule(
  'a rebalance cordons only with a place',
  (action) =>
    action.cordon && !action.node.record?.cordon && action.record.causes.every(({ kind }) => kind === 'rebalance'),
  ({ needsPlace }) => needsPlace,
);
rule(
  'the brake and report mode let only a hook be completed',
  (_, { node, profile }) => node.pausedAt || profile.mode === 'report',
  ({ kind }) => kind === 'complete-hook',
);
rule(
  'a hook is not completed while there is both work and time left',
  ({ kind }, snapshot) =>
    kind === 'complete-hook' && snapshot.profile.mode === 'enforce' && snapshot.nodes.length > 1 && !isDown(snapshot),
  (_, { node, incoming, workload }) =>
    [...(node.record?.causes ?? []), ...incoming].some(({ kind, deadline }) => kind === 'hook' && deadline <= NOW) ||
    (!node.pausedAt && !workload.pods.some(mustLeave)),
);
rule(
  'only a deleting worker Machine of ours is finished, past no hook and no pod that must leave',
  ({ kind }) => kind === 'update-machine' || kind === 'terminate',
  ({ kind }, snapshot) => {
    const { machine: it, node, workload } = snapshot;
    const isFree =
      it.deletedAt !== undefined &&
      !it.isControlPlane &&
      !node.isControlPlane &&
      !it.belongsToClusterApi &&
      it.preDrainHooks.length === 0;
    const mayEnd = () =>
      it.preTerminateHooks.length === 0 &&
      snapshot.proof.instance.clusters.includes('prod') &&
      it.record.handedOverAt <= seconds(-600);
    return isFree && (isDown(snapshot) || !workload.pods.some(mustLeave)) && (kind !== 'terminate' || mayEnd());
  },
);

it('leaves no open hook without either an action or a time to look again', () => {
  const hooked = samples.filter(
    (it) => it.hook === 'open' && [...open(it), ...it.incoming].some(({ kind }) => kind === 'hook'),
  );
  expect(hooked.length).toBeGreaterThan(100);
  const isStranded = (snapshot) => {
    const { actions, wakeAt } = decide(snapshot);
    return actions.length === 0 && !wakeAt.some((at) => at > NOW);
  };
  expect(hooked.find(isStranded)).toBeUndefined();
});

it('gives the same causes for events in any order, however often they come', () => {
  const event = fc.oneof(
    fc
      .record({ since: time(0, 5), isOver: fc.boolean() })
      .map(({ since, isOver }) =>
        aCause('maintenance', { since, deadline: since + 86_400_000, state: isOver ? 'closed' : 'open' }),
      ),
    time(0, 3).map((since) => aCause('spot', { since, occurrence: String(since), deadline: since + 120_000 })),
    time(0, 3).map((since) => aCause('hook', { since, deadline: since + 3_600_000 })),
  );
  const settle = (events) =>
    events
      .reduce(admit, [])
      .map((it) => JSON.stringify(it))
      .sort();
  const shuffled = fc
    .array(event, { maxLength: 6 })
    .chain((events) =>
      fc.tuple(fc.constant(events), fc.shuffledSubarray([...events, ...events], { minLength: 2 * events.length })),
    );
  fc.assert(
    fc.property(shuffled, ([events, again]) => void expect(settle(again)).toEqual(settle(events))),
    { ...RUNS, numRuns: 1000 },
  );
});

it('never has more nodes out of service than there are places, and always leaves one node', () => {
  const moves = fc.array(fc.tuple(oneOf('claim', 'cordon', 'uncordon'), fc.nat(4)), { maxLength: 40, size: 'max' });
  const check = (maxVoluntaryDrains, list) => {
    const wanting = (name) => aNode(name, { record: { causes: [aCause('rebalance')] } });
    const nodes = ['a', 'b', 'c', 'd', 'e'].map(wanting);
    let places = [];
    for (const [move, index] of list) {
      const node = nodes[index];
      if (move === 'claim' && !node.isCordoned)
        places = claimPlace(node, places, nodes, parseConfig({ maxVoluntaryDrains })) ?? places;
      if (move === 'cordon' && places.includes(node.uid) && !node.record.cordon)
        nodes[index] = { ...node, isCordoned: true, record: { ...node.record, cordon: {} } };
      if (move === 'uncordon') nodes[index] = { ...node, isCordoned: false };
      expect(nodes.filter(({ isCordoned }) => isCordoned).length).toBeLessThanOrEqual(Math.min(4, maxVoluntaryDrains));
    }
  };
  fc.assert(fc.property(fc.nat(6), moves, check), { ...RUNS, numRuns: 500 });
});
