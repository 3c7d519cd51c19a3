import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseConfig, SCOPED_CAUSES } from '../../shared/config/schema.js';
import { admit } from '../../shared/decide/causes/refresh.js';
import { STAGES } from '../../shared/decide/drain/index.js';
import { afterUpdate } from '../../shared/decide/facts/marks.js';
import { decide } from '../../shared/decide/remediation.js';
import { claimPlace } from '../../shared/decide/rules/places.js';
import { checkedAgainst, sealOf } from '../../shared/kubernetes/seal.js';
import { machineOf } from '../../shared/model/decision.js';
import { CAUSE_KINDS } from '../../shared/model/record.js';
import { decideUndo } from '../../shared/reconcile/pure/undo.js';
import { whyNotFinish } from '../../shared/targets/refusals.js';
import { aCause, aNode, aPod, aSnapshot, BLOCKER_KINDS, NOW, seconds } from '../support/builders.js';
import { anySnapshot, oneOf, time, withUnreadRules } from '../support/snapshots.js';

const RUNS = { seed: 20_270_104, numRuns: 9000 };
/** Every decision that a runner would make from here, each with the snapshot that it was made on. */
function decisionsFrom(start, stages = STAGES) {
  const made = [];
  for (let snapshot = start; made.length < 20; ) {
    const decision = decide(snapshot, stages);
    const [first] = decision.actions;
    made.push({ snapshot, decision });
    if (first?.kind !== 'update-node') return made;
    snapshot = { ...snapshot, node: afterUpdate(first), incoming: first.record ? [] : snapshot.incoming };
  }
  throw new Error('The writes to the Node never settle');
}

const samples = fc.sample(anySnapshot, RUNS);
const decisions = samples.flatMap((start) => decisionsFrom(start));

const WAITS = { name: 'waits', decide: () => ({ isDone: false, blockers: [{ kind: 'test-wait', object: 'node/a' }] }) };
/** Each kind of drain with a stage that waits for ever, at each position that a stage can have. */
const POSITIONS = Object.entries(STAGES).flatMap(([kind, stages]) =>
  ['beforeCordon', 'beforeEmptying', 'afterwards'].flatMap((list) =>
    Array.from({ length: stages[list].length + 1 }, (_, index) => ({
      position: `${kind} ${list} ${index}`,
      stages: { ...STAGES, [kind]: { ...stages, [list]: stages[list].toSpliced(index, 0, WAITS) } },
    })),
  ),
);
const drains = samples.filter((start) => decide(start).drain);
const withWaitingStage = POSITIONS.flatMap(({ position, stages }, turn) =>
  drains
    .filter((_, index) => index % 8 === turn % 8)
    .flatMap((start) => decisionsFrom(start, stages).map((made) => ({ ...made, position }))),
);

/** Every rule below is held with a waiting stage too. */
const allSteps = [...decisions, ...withWaitingStage].flatMap(({ snapshot, decision }) =>
  decision.actions.map((action) => ({ action, snapshot })),
);

/** The same snapshots where the cordon is refused, decided until only pods and hooks are left to act on. */
const unwritable = samples.flatMap((start) => {
  let [update] = decide(start).actions;
  if (!update?.cordon || update.waitAtMost === undefined) return [];
  for (let pass = 0; pass < 20; pass++) {
    const snapshot = { ...start, unwritten: { update, message: 'no', since: NOW, retryAt: seconds(5) } };
    const decision = decide(snapshot);
    [update] = decision.actions;
    if (!update?.isOnlyNoted) return [{ snapshot, decision }];
  }
  throw new Error('The notes never settle');
});

it('asks the pods of a node that cannot be cordoned only for AWS, and only at their last moment', () => {
  const asked = unwritable.flatMap(({ decision }) =>
    decision.actions
      .filter(({ pod, kind }) => pod && !pod.deletion && kind !== 'put-back')
      .map(({ pod }) => ({ pod, ...decision.drain.options })),
  );
  expect(asked.length).toBeGreaterThan(20);
  const isEarly = ({ pod, isImposed, halfway, deadline }) =>
    !isImposed || NOW < halfway || deadline - NOW > (Math.max(2, pod.graceSeconds) + 17) * 1000;
  expect(asked.find(isEarly)).toBeUndefined();
});

/** Nodes that drainward has not touched, with every cause out of scope in one of the three ways. */
const outOfScope = samples
  .filter(
    ({ node, incoming, machine }) =>
      !node?.record && !machine.record && !incoming.some((it) => it.kind === 'manual' || it.isRequested),
  )
  .flatMap((start, index) => {
    const level = ['report', 'ignore', undefined][index % 3];
    const scope = parseConfig(
      level ? { causes: Object.fromEntries(SCOPED_CAUSES.map((kind) => [kind, level])) } : { nodeSelector: 'pool' },
    );
    const config = { ...start.config, causes: scope.causes, nodeSelector: scope.nodeSelector };
    return start.node || level ? decisionsFrom({ ...start, config }) : [];
  });

it('only lets go of what is out of scope, and completes its hook at once', () => {
  expect(SCOPED_CAUSES.toSorted()).toEqual(CAUSE_KINDS.filter((kind) => kind !== 'manual').sort());
  expect(outOfScope.length).toBeGreaterThan(500);
  const acts = ({ kind, record, cordon }) =>
    kind === 'update-node'
      ? record || cordon
      : !/^(complete-hook|put-back|remove-hook|remove-node-finalizer)$/.test(kind);
  expect(outOfScope.find(({ decision }) => decision.actions.some(acts))).toBeUndefined();
  const hooked = outOfScope.filter(
    ({ snapshot }) => snapshot.hook === 'open' && snapshot.incoming.some(({ kind }) => kind === 'hook'),
  );
  expect(hooked.length).toBeGreaterThan(50);
  expect(hooked.find(({ decision }) => decision.actions.length === 0)).toBeUndefined();
});

/** The same snapshots as a kubelet could have written them, with no fact that bears a cause out. */
const unsealed = samples
  .filter(({ node, machine }) => node?.record && machine === 'none')
  .flatMap((start) => {
    const node = { ...start.node, taints: [], record: checkedAgainst(undefined, start.node.record) };
    const proof = { ...start.proof, state: 'running' };
    return decisionsFrom({
      ...start,
      node,
      nodes: start.nodes.with(0, node),
      proof,
      config: { ...start.config, fenceAfter: undefined },
    });
  });

it('lets an unsealed record ask for a drain, and for nothing more', () => {
  const steps = unsealed.flatMap(({ snapshot, decision }) => decision.actions.map((action) => ({ action, snapshot })));
  expect(steps.filter(({ action }) => action.kind === 'evict').length).toBeGreaterThan(100);
  const usesPower = ({ action: { kind, pod, graceSeconds, record }, snapshot }) => {
    if (kind === 'update-node') return sealOf(record) !== undefined;
    if (kind === 'complete-hook') return snapshot.contents.pods.some(mustLeave);
    if (kind !== 'evict') return kind === 'delete' || kind === 'stop';
    const objects = !pod.owner || pod.annotations['karpenter.sh/do-not-disrupt'];
    return objects || graceSeconds < pod.graceSeconds || snapshot.node.isControlPlane;
  };
  expect(steps.find(usesPower)).toBeUndefined();
});

it('seals no power that a kubelet has hidden in a cause that was over', () => {
  const powers = { deadline: seconds(60), force: true, isRequested: true, kubectl: { deletes: true } };
  const taints = [{ key: 'ToBeDeletedByClusterAutoscaler', value: '1', effect: 'NoSchedule' }];
  const written = CAUSE_KINDS.flatMap((kind) =>
    ['drained', 'closed', 'undone'].flatMap((state) => {
      const start = aSnapshot({ causes: [aCause(kind, { ...powers, state })], machine: 'none' });
      const node = { ...start.node, isCordoned: false, taints, record: checkedAgainst(undefined, start.node.record) };
      const updates = decisionsFrom({ ...start, node }).flatMap(({ decision }) => decision.actions);
      return [...updates, decideUndo(node, { forgets: false })].flatMap((update) => update?.record ?? []);
    }),
  );
  expect(written.length).toBeGreaterThan(20);
  expect(written.find(sealOf)).toBeUndefined();
});

it('does nothing about an instance from its stale Node', () => {
  const stale = samples
    .filter(({ node }) => node && !node.isReady)
    .flatMap((start) => decisionsFrom({ ...start, nodes: [...start.nodes, aNode('again', { instanceId: 'i-a' })] }))
    .filter(({ snapshot }) => !isDown(snapshot) && snapshot.profile.mode === 'enforce' && !snapshot.node.pausedAt);
  expect(stale.length).toBeGreaterThan(500);
  const isAboutInstance = ({ kind }) => ['stop', 'terminate', 'update-machine', 'remove-hook'].includes(kind);
  expect(stale.find(({ decision }) => decision.actions.some(isAboutInstance))).toBeUndefined();
});

describe('the generated snapshots reach', () => {
  const unreached = (wanted, reachedBy, among = decisions) => {
    const reached = new Set(among.flatMap(({ decision, snapshot }) => reachedBy(decision, snapshot)));
    return wanted.filter((each) => !reached.has(each));
  };

  it('every cause as the work of a drain, alone and in every pair', () => {
    const kinds = CAUSE_KINDS.toSorted();
    const pairs = kinds.flatMap((first, index) => kinds.slice(index + 1).map((second) => `${first},${second}`));
    expect(
      unreached([...kinds, ...pairs], ({ drain, unfinished }) => (drain ? unfinished.toSorted().join() : [])),
    ).toEqual([]);
  });

  it('every stage, with one cause and with two', () => {
    const wanted = [
      { name: 'cordon' },
      ...[STAGES.orderly, STAGES.forced].flatMap(({ empty, afterwards }) => [empty, ...afterwards]),
    ].flatMap(({ name }) => [`${name} 1`, `${name} 2`]);
    expect(unreached(wanted, ({ drain, unfinished }) => `${drain?.stage} ${unfinished.length}`)).toEqual([]);
  });

  it('every rung, alone and beside another cause', () => {
    const rungs = ['evict', 'update-machine', 'terminate', 'delete-node'];
    const wanted = [
      ...rungs.slice(0, 3).map((kind) => `${kind} 1`),
      ...rungs.map((kind) => `${kind} 2`),
      'remove-finalizer 1',
    ];
    const reachedBy = ({ actions, unfinished }) =>
      unfinished.includes('stuck-machine') ? actions.map(({ kind }) => `${kind} ${unfinished.length}`) : [];
    expect(unreached(wanted, reachedBy)).toEqual([]);
  });

  it('every blocker', () => {
    const reachedBy = ({ blockers, notes }, snapshot) => {
      const refusal = machineOf(snapshot) && whyNotFinish(snapshot.machine, snapshot);
      return [...blockers, ...notes, ...(refusal?.kind === 'not-deleting' ? [refusal] : [])].map(({ kind }) => kind);
    };
    const flooded = aSnapshot({
      causes: Array.from({ length: 60 }, (_, day) =>
        aCause('maintenance', { occurrence: `${day}`, deadline: seconds((day + 1) * 86_400) }),
      ),
    });
    const ruleless = samples.flatMap(withUnreadRules).map((snapshot) => ({ snapshot, decision: decide(snapshot) }));
    const unmounting = aSnapshot({ pods: [aPod('mounter', { namespace: 'mount-s3' })], node: { mountCount: 1 } });
    const returned = aSnapshot({ pods: [aPod('web', { tolerations: [{ operator: 'Exists' }] })] });
    Object.assign(returned.node.record.cordon, { chased: { 'owner-web': ['uid-earlier'] }, chasedFor: ['manual 1'] });
    const built = [flooded, unmounting, returned].flatMap((start) => decisionsFrom(start));
    const rare = [...ruleless, ...unwritable, ...outOfScope, ...unsealed, ...built];
    // `undo`, `finish`, `status` and `roll` say these, and their own tests reach them.
    const fromCommands = [
      'stays-cordoned',
      'machine-hook-held',
      'machine-out-of-reach',
      'mco-rollout-stalled',
      'machine-invalid',
      'node-silent',
      'aws-machine-left',
      'not-ready-elsewhere',
      'node-not-back',
      'node-not-whole',
      'roll-claimed',
      'roll-delay',
      ...['bad-condition', 'fault-remains', 'not-rescheduled'],
      ...[
        'awaiting-replacement',
        'replacement-unfit',
        'no-owner',
        'another-chosen',
        'call-unconfirmed',
        'extra-instance',
      ],
      ...['owner-at-limit', 'owner-busy', 'owner-changing', 'owner-unread'],
    ];
    const decided = BLOCKER_KINDS.filter((kind) => !fromCommands.includes(kind));
    expect(unreached(decided, reachedBy, [...decisions, ...rare])).toEqual([]);
  });
});

/** Holds every action that `applies` to the rule, and fails if too few did for that to mean anything. */
function rule(name, applies, check) {
  it(name, () => {
    const steps = allSteps.filter(({ action, snapshot }) => applies(action, snapshot));
    expect(steps.length).toBeGreaterThanOrEqual(5);
    expect(steps.find(({ action, snapshot }) => !check(action, snapshot))).toBeUndefined();
  });
}

const mayBeAwaited = ({ owner }, snapshot) =>
  owner?.kind === 'Job' && (snapshot.config.waitForJobs > 0 || open(snapshot).some(({ waitForJobs }) => waitForJobs));
const isOnlyFor = (kinds, { causes }) => causes.every(({ kind, state }) => state !== 'open' || kinds.includes(kind));
const begins =
  (kinds) =>
  ({ kind, cordon, record, cause }) =>
    kind === 'ask-for-roll' ? kinds.includes(cause.kind) : cordon === true && isOnlyFor(kinds, record);

describe('the calendar and repair', () => {
  rule(
    'begin no rebalance outside a window or in a freeze',
    begins(['rebalance']),
    (_, { config, state }) => !config.windows && !state,
  );
  rule(
    'begin no repair in a freeze or a storm, without a fault, or on a node that must stay',
    begins(['unhealthy']),
    (_, { state, node, nodes }) =>
      !state && node.conditions && !nodes[1].conditions && !nodes[1].isCordoned && !node.isControlPlane,
  );
  rule(
    'remove the pod of a Job that is awaited only for a deadline, for force or for a dead instance',
    ({ pod }, snapshot) =>
      pod?.owner?.kind === 'Job' && !pod.deletion && open(snapshot).some(({ waitForJobs }) => waitForJobs > 60_000),
    ({ pod }, snapshot) =>
      isLastMoment(pod, snapshot) ||
      isForced(snapshot) ||
      isDown(snapshot) ||
      snapshot.node.isControlPlane ||
      snapshot.nodes[1].isCordoned,
  );

  it('hold nothing but voluntary causes, and keep no runner for those', () => {
    const opened = (snapshot) => ({
      ...snapshot,
      state: undefined,
      config: { ...snapshot.config, windows: undefined },
    });
    const held = decisions.filter(({ snapshot }) => snapshot.state || snapshot.config.windows);
    const lost = held.flatMap(({ snapshot, decision }) =>
      decide(opened(snapshot)).unfinished.filter((kind) => !decision.unfinished.includes(kind)),
    );
    expect([...new Set(lost)].sort()).toEqual(['maintenance', 'rebalance', 'unhealthy']);
  });
});

const touchesPod = (action) => 'pod' in action && action.kind !== 'put-back';
const isDown = ({ proof: it }) => ['stopped', 'terminated'].includes(it?.state);
const hasFreshProof = (snapshot) => isDown(snapshot) && snapshot.proof.checkedAt >= seconds(-3);
const open = ({ node }) => node?.record?.causes.filter(({ state }) => state === 'open') ?? [];
const deadlineOf = (snapshot) =>
  Math.min(...open(snapshot).map(({ deadline }) => deadline ?? Number.POSITIVE_INFINITY));
const isForced = (snapshot) =>
  open(snapshot).some(({ kind, force }) => ['manual', 'machine-deletion'].includes(kind) && force) ||
  snapshot.machine.record?.force;
const isLastMoment = ({ graceSeconds, hasVolumes }, snapshot) =>
  deadlineOf(snapshot) - NOW <= (Math.max(2, graceSeconds) + (hasVolumes ? 17 : 2)) * 1000;
const mustLeave = ({ owner, annotations, phase, deletion, tolerations }) =>
  // One that tolerates the cordon may be a replacement, which is not chased.
  !(owner?.uid === 'rs' && tolerations.length > 0) &&
  owner?.kind !== 'DaemonSet' &&
  !annotations['drainward/skip'] &&
  !annotations['kubernetes.io/config.mirror'] &&
  (deletion ? deletion.endsAt >= seconds(-60) : phase !== 'Succeeded');
/** A Machine's deletion does not wait out a grace that a silent kubelet has never heard of. */
const holdsUp =
  ({ node, machine }) =>
  (pod) =>
    mustLeave(pod) && !(pod.deletion && !node.isReady && machine.deletedAt);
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
  'a long grace cancels nothing in the first half of the time',
  (action, snapshot) =>
    whileUp(action, snapshot) && action.kind === 'delete' && !action.pod.deletion && !isForced(snapshot),
  (_, snapshot) =>
    open(snapshot).some(
      ({ kind, since, deadline }) =>
        NOW >= (kind === 'maintenance' ? deadline - 3_600_000 : Math.min(deadline, (since + deadline) / 2)),
    ),
);
rule(
  'grace is cut only to fit a deadline, and never below 1 s',
  (action, snapshot) =>
    whileUp(action, snapshot) &&
    !action.pod.deletion &&
    (action.graceSeconds ?? action.pod.graceSeconds) < Math.max(1, action.pod.graceSeconds),
  ({ pod: it, graceSeconds }, snapshot) => graceSeconds >= 1 && isLastMoment(it, snapshot),
);
rule('a pod that is stopping is not asked again', whileUp, ({ pod: it }) => !it.deletion);
rule(
  'a later tier waits, until its last moment',
  (action, snapshot) => whileUp(action, snapshot) && action.pod.priorityClass && !action.pod.deletion,
  ({ pod: it }, snapshot) =>
    isLastMoment(it, snapshot) ||
    !snapshot.contents.pods.some(
      (other) => !other.priorityClass && !mayBeAwaited(other, snapshot) && holdsUp(snapshot)(other),
    ),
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
  'the brake and report mode only let go',
  (_, { node, profile }) => node?.pausedAt || profile.mode === 'report',
  ({ kind }) => ['complete-hook', 'remove-hook', 'put-back'].includes(kind),
);
rule(
  'a hook is not completed while there is both work and time left',
  ({ kind }, snapshot) =>
    kind === 'complete-hook' &&
    snapshot.node &&
    snapshot.profile.mode === 'enforce' &&
    snapshot.nodes.length > 1 &&
    !isDown(snapshot),
  (_, { node, incoming, contents }) =>
    [...(node.record?.causes ?? []), ...incoming].some(({ kind, deadline }) => kind === 'hook' && deadline <= NOW) ||
    (!node.pausedAt && !contents.pods.some(mustLeave)),
);
rule(
  'only a deleting worker Machine of ours is finished, past no hook and no pod that must leave',
  ({ kind }) => kind === 'update-machine' || kind === 'terminate',
  ({ kind }, snapshot) => {
    const { machine: it, node, contents } = snapshot;
    const isFree =
      it.deletedAt !== undefined &&
      !it.isControlPlane &&
      !node?.isControlPlane &&
      !it.authority &&
      it.preDrainHooks.length === 0;
    const mayEnd = () =>
      it.preTerminateHooks.length === 0 &&
      snapshot.proof.instance.clusters.includes('prod') &&
      it.record.handedOverAt <= seconds(-600);
    return (
      isFree && (isDown(snapshot) || !contents?.pods.some(holdsUp(snapshot))) && (kind !== 'terminate' || mayEnd())
    );
  },
);

rule(
  'our Machine hook holds a live node until it is drained, or its time is up',
  ({ kind }, { node, nodes, config, profile }) =>
    kind === 'remove-hook' && node && nodes.length > 1 && config.machineHook && profile.mode === 'enforce',
  ({ machine: it }, snapshot) =>
    it.isControlPlane ||
    it.authority ||
    snapshot.node.isControlPlane ||
    !snapshot.config.machineKinds.includes(it.kind) ||
    it.kind === 'karpenter' ||
    it.deletedAt <= seconds(-3600) ||
    !snapshot.node.isReady ||
    isDown(snapshot) ||
    !snapshot.contents.pods.some(mustLeave),
);

const workloadIn = ({ contents }) => {
  const { pods, controllers } = contents.workloads.get('shop');
  return { ...controllers.deployments[0], other: pods.get('deployment/shop/api')[1] };
};

rule(
  'a second copy runs only with the key, and where its owner allows one',
  ({ kind }) => kind === 'detach',
  ({ pod: it }, snapshot) => {
    const { maxSurge, isRecreated, replicas } = workloadIn(snapshot);
    const isAllowed = maxSurge > 0 && replicas > 0 && !isRecreated && it.annotations['drainward/surge'] !== 'false';
    return snapshot.config.surge && isAllowed && it.claims.length === 0;
  },
);
rule(
  'a surged pod goes only once it is replaced, no longer wanted, or out of time',
  (action, snapshot) => whileUp(action, snapshot) && action.pod.detached && snapshot.config.surge,
  ({ pod: it }, snapshot) => {
    const { other, maxSurge, isRecreated, replicas } = workloadIn(snapshot);
    const hasTimedOut =
      snapshot.node.record.cordon.surgedAt?.[it.uid] <= seconds(-600) &&
      open(snapshot).some(({ kind }) => !['manual', 'rebalance'].includes(kind));
    return (
      other?.isReady || maxSurge === 0 || isRecreated || replicas === 0 || hasTimedOut || isLastMoment(it, snapshot)
    );
  },
);
rule(
  'an instance is stopped only under a lone silent worker of ours, cordoned, with no instance store',
  ({ kind }) => kind === 'stop',
  (_, snapshot) => {
    const { node, nodes, proof: it, config } = snapshot;
    const isDue = config.fenceAfter <= 600_000 || open(snapshot).some(({ kind }) => kind === 'fence');
    const isLone = nodes.length > 1 && nodes.filter(({ isReady }) => !isReady).length === 1;
    const isSafe =
      it.hasInstanceStore === false && it.checkedAt >= seconds(-3) && it.instance.clusters.includes('prod');
    return isDue && isLone && isSafe && node.isCordoned && !node.isReady && !node.isControlPlane && !node.isUpdating;
  },
);

describe('a stage that waits', () => {
  const waiting = withWaitingStage.filter(({ decision }) => decision.drain?.stage === WAITS.name);

  it('is reached at every position, and says what it waits for', () => {
    expect(new Set(waiting.map(({ position }) => position)).size).toBe(POSITIONS.length);
    const isQuiet = ({ decision }) => !decision.blockers.some(({ kind }) => kind === 'test-wait');
    expect(waiting.find(isQuiet)).toBeUndefined();
  });

  it('lets no node be cordoned before its turn, and no cause count as drained', () => {
    const isEarly = ({ position, decision: { actions, causes } }) =>
      actions.some(
        ({ cordon, record }) =>
          (cordon && position.includes('beforeCordon')) ||
          record?.causes.filter(({ state }) => state === 'drained').length >
            causes.filter(({ state }) => state === 'drained').length,
      );
    expect(waiting.find(isEarly)).toBeUndefined();
  });

  it('is skipped in the second half of the time up to a deadline, and at once for what AWS imposes', () => {
    const holdsPods = ({ position, decision: { drain } }) => {
      const { deadline, halfway, isImposed } = drain.options;
      return position.includes('afterwards')
        ? NOW >= deadline
        : deadline !== undefined && (isImposed || NOW >= halfway);
    };
    expect(waiting.find(holdsPods)).toBeUndefined();
    const early = waiting.filter(
      ({ position, decision }) => !position.includes('afterwards') && decision.drain.options.deadline,
    );
    expect(early.length).toBeGreaterThan(20);
    expect(early.find(({ decision }) => !decision.wakeAt.includes(decision.drain.options.halfway))).toBeUndefined();
  });

  it('never has a hook completed while a pod has not been told to stop', () => {
    const completes = ({ decision }) =>
      decision.drain?.options.deadline &&
      decision.causes.some(({ kind, state }) => kind === 'hook' && state === 'open') &&
      decision.actions.some(({ kind }) => kind === 'complete-hook');
    const completions = withWaitingStage.filter(completes);
    expect(completions.length).toBeGreaterThan(100);
    const leavesPodsUnasked = ({ decision: { drain } }) => !drain.isEmpty && !['evict', 'free'].includes(drain.stage);
    expect(completions.find(leavesPodsUnasked)).toBeUndefined();
  });
});

it('leaves no pod detached without a drain that is surging it', () => {
  const detached = decisions.filter(
    ({ snapshot: { contents, node } }) => contents?.pods.some((pod) => pod.detached) && node.recordFault !== 'newer',
  );
  expect(detached.length).toBeGreaterThan(100);
  const isForgotten = ({ snapshot, decision: { actions, blockers, drain, unfinished } }) =>
    !(snapshot.config.surge && (drain || (unfinished.length > 0 && blockers.length === 0))) &&
    // A write to the Node or the Machine comes alone, and another decision follows it at once.
    !actions.some(({ kind, pod }) => pod?.detached || kind === 'remove-hook' || kind === 'update-node') &&
    !blockers.some(({ kind }) => kind === 'not-put-back');
  expect(detached.find(isForgotten)).toBeUndefined();
});

it('leaves our hook on no deleting Machine without either a write or a time to look again', () => {
  const hooked = decisions.filter(({ snapshot: { machine } }) => machine.hasOurHook && machine.deletedAt);
  expect(hooked.length).toBeGreaterThan(100);
  const isStranded = ({ decision }) => decision.actions.length === 0 && !decision.wakeAt.some((at) => at > NOW);
  expect(hooked.find(isStranded)).toBeUndefined();
});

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
        places = claimPlace(node, places, nodes, { now: NOW, config: parseConfig({ maxVoluntaryDrains }) }) ?? places;
      if (move === 'cordon' && places.includes(node.uid) && !node.record.cordon)
        nodes[index] = { ...node, isCordoned: true, record: { ...node.record, cordon: {} } };
      if (move === 'uncordon') nodes[index] = { ...node, isCordoned: false };
      expect(nodes.filter(({ isCordoned }) => isCordoned).length).toBeLessThanOrEqual(Math.min(4, maxVoluntaryDrains));
    }
  };
  fc.assert(fc.property(fc.nat(6), moves, check), { ...RUNS, numRuns: 500 });
});
