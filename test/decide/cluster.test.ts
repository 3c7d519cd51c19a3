import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../shared/config/schema.js';
import { hookCause } from '../../shared/decide/causes/hook.js';
import { afterUpdate } from '../../shared/decide/facts/marks.js';
import { decide } from '../../shared/decide/remediation.js';
import { placeCount } from '../../shared/decide/rules/places.js';
import { waitSeconds } from '../../shared/deployed/pure/pacing.js';
import { waveLastsUntil } from '../../shared/dispatch/pure/wave.js';
import { decideMco } from '../../shared/guards/pure/mco.js';
import { decideSriov } from '../../shared/guards/pure/sriov.js';
import { isMcoUpdating } from '../../shared/kubernetes/node-updates.js';
import { parseProviderId } from '../../shared/model/instance.js';
import { proofOf } from '../../shared/observe/pure/proof.js';
import { withAffinity, withoutAffinity } from '../../shared/openshift/mco-affinity.js';
import { preview } from '../../shared/preview/pure/preview.js';
import { resolveTargets } from '../../shared/targets/choice.js';
import { subjectsOf } from '../../shared/targets/subjects.js';
import { aCause, aMachine, aNode, anInstance, aPod, aSnapshot, NOW, seconds } from '../support/builders.js';

describe("EC2's empty answer", () => {
  const stateOf = (node, witness = aNode('b'), listed = ['i-b']) =>
    proofOf('i-a', {
      now: NOW,
      node,
      nodes: [node, witness],
      instances: new Map(listed.map((id) => [id, anInstance(id)])),
    }).state;
  const silent = aNode('a', { isReady: false });

  it('is proof for an old, silent node when EC2 knows its neighbours', () =>
    expect(stateOf(silent)).toBe('terminated'));
  it('is none for a new one', () => expect(stateOf({ ...silent, createdAt: seconds(-60) })).toBe('unknown'));
  it('is none for one that is Ready', () => expect(stateOf(aNode('a'))).toBe('unknown'));
  it('is none from the wrong account', () => expect(stateOf(silent, aNode('b'), [])).toBe('unknown'));
  it('is none from the wrong region', () =>
    expect(stateOf(silent, aNode('b', { zone: 'eu-west-1a' }))).toBe('unknown'));
});

it('sees a hibernation in over half the workers, also while they wake, but not in replacements', () => {
  const isHibernating = (...others) => {
    const nodes = ['a', 'b', 'c', 'd'].map((name, index) => aNode(name, others[index - 1]?.node));
    const instances = [
      anInstance('i-a', 'stopped', { stoppedAt: seconds(-300) }),
      ...['b', 'c', 'd'].map((name, index) => anInstance(`i-${name}`, 'running', others[index])),
    ];
    return proofOf('i-a', { now: NOW, node: nodes[0], nodes, instances: new Map(instances.map((it) => [it.id, it])) })
      .isHibernating;
  };
  const [stopped, woken] = [{ state: 'stopped' }, { launchedAt: seconds(-30) }];
  const replacement = { ...woken, node: { createdAt: seconds(-10) } };
  expect([
    isHibernating(stopped),
    isHibernating(stopped, stopped),
    isHibernating(woken, woken),
    isHibernating(replacement, replacement),
  ]).toEqual([false, true, true, false]);
});

it('asks EC2 again before any force, if its answer is some seconds old', () => {
  const actionsAt = (age) => {
    const proof = { state: 'stopped', checkedAt: seconds(-age), instance: anInstance('i-a', 'stopped') };
    return decide(aSnapshot({ causes: [], proof, pods: [aPod('db')] })).actions;
  };
  expect([actionsAt(0), actionsAt(4)]).toMatchObject([
    [{ kind: 'update-node', outOfService: true }],
    [{ kind: 'check-instance' }],
  ]);
});

it('declares a node empty only 2 s after its cordon', () => {
  const actionAt = (now) =>
    preview(aSnapshot({ causes: [aCause('hook', { deadline: seconds(600) })], hook: 'open', now })).decision.actions[0]
      ?.kind;
  expect([actionAt(seconds(-8.1)), actionAt(seconds(-8))]).toEqual([undefined, 'complete-hook']);
});

it("keeps a hook's deadline within Auto Scaling's own limit", () => {
  const minutes = (heartbeatTimeout, maxDrainTime) =>
    (hookCause({ since: NOW, heartbeatTimeout }, parseConfig({ maxDrainTime })).deadline - NOW) / 60_000;
  expect([minutes(300, '1h'), minutes(30, '1h'), minutes(undefined, '1h'), minutes(7200, '3d')]).toEqual([
    60,
    49,
    49,
    48 * 60 - 1,
  ]);
});

it('waits longer each time, but not past a timer or a heartbeat', () => {
  expect([0, 1, 2, 3, 4, 50].map((idleSteps) => waitSeconds({ idleSteps }))).toEqual([2, 5, 10, 20, 30, 60]);
  expect([
    waitSeconds({ idleSteps: 50 }, 25_000),
    waitSeconds({ idleSteps: 50, hook: { heartbeatSeconds: 10 } }),
    waitSeconds({}, 0),
  ]).toEqual([20, 10, 1]);
});

it('holds evictions while a wave of cordons lasts, but not for long, nor near a deadline', () => {
  const warned = (name, age, left = 110) =>
    aNode(name, { record: { causes: [aCause('spot', { deadline: seconds(left) })], cordon: { at: seconds(-age) } } });
  const until = (node, other) => waveLastsUntil(node, [node, other], NOW);
  expect([
    until(warned('a', 0), aNode('b')),
    until(warned('a', 1), warned('b', 0.5)),
    until(warned('a', 1), warned('b', 2)),
    until(warned('a', 11), warned('b', 0)),
    until(warned('a', 1, 30), warned('b', 0)),
  ]).toEqual([undefined, seconds(1), undefined, undefined, undefined]);
});

it('rounds a share of the nodes up', () => {
  const count = (maxVoluntaryDrains, nodes) => placeCount(parseConfig({ maxVoluntaryDrains }), nodes);
  expect([count('10%', 3), count('10%', 30), count('10%', 31), count('0%', 9), count(2, 500), count('2', 1)]).toEqual([
    1, 3, 4, 0, 2, 2,
  ]);
});

it.each([
  ['ready', { isReady: true }, false],
  ['unready for a moment', { isReady: false, readyChangedAt: seconds(-59) }, false],
  ['unready for overdueAfter', { isReady: false, readyChangedAt: seconds(-60) }, true],
  ['within its grace', { deletion: { endsAt: seconds(500) } }, false],
  ['long past its grace', { deletion: { endsAt: seconds(-60) } }, true],
])('hides a deleting worker whose daemon is %s: %j gives %s', (_, daemon, isHidden) => {
  const hidden = (machine) =>
    decideMco([{ node: aNode(), machine }], [aPod('daemon', daemon)], NOW, parseConfig({})).toIgnore.length === 1;
  expect([aMachine(), aMachine({ isControlPlane: true }), aMachine({ deletedAt: undefined })].map(hidden)).toEqual([
    isHidden,
    false,
    false,
  ]);
});

it('takes the affinity out as it put it in, and keeps a term that matches no node', () => {
  const zone = { matchExpressions: [{ key: 'zone', operator: 'Exists' }] };
  for (const terms of [
    [],
    [zone],
    [zone, { matchFields: [{ key: 'metadata.name', operator: 'In', values: ['a'] }] }],
    [zone, {}],
  ]) {
    expect(withAffinity(withAffinity(terms))).toEqual(withAffinity(terms));
    expect(withoutAffinity(withAffinity(terms))).toEqual(terms);
  }
  expect(withAffinity([{}])).toEqual([{}]);
});

it.each([
  [{}, false],
  [{ state: 'Done', currentConfig: 'a', desiredConfig: 'a' }, false],
  [{ state: 'Done', currentConfig: 'a', desiredConfig: 'b' }, true],
  [{ desiredImage: 'b' }, true],
  [{ desiredDrain: 'drain-b', lastAppliedDrain: 'uncordon-a' }, true],
  [{ state: 'Degraded' }, true],
])('reads the MCO annotations %j as updating: %s', (values, expected) => {
  expect(
    isMcoUpdating(
      Object.fromEntries(
        Object.entries(values).map(([key, value]) => [`machineconfiguration.openshift.io/${key}`, value]),
      ),
    ),
  ).toBe(expected);
});

it('sets the SR-IOV guard through 4.18, and restores the old value exactly', () => {
  const alone = { isSingleNode: true, isUpdating: false };
  expect(
    ['4.9.0', '4.18.30', '4.19.0', '5.0.0', undefined].map((release) => decideSriov({ ...alone, release }).kind),
  ).toEqual(['set', 'set', 'report', 'report', 'set']);
  expect(
    ['false', 'unset', undefined].map((was) => decideSriov({ isSingleNode: false, disableDrain: true, was })),
  ).toEqual([{ kind: 'restore', to: false }, { kind: 'restore', to: null }, { kind: 'nothing' }]);
});

it.each([
  ['aws:///us-east-1a/i-0123456789abcdef0', 'i-0123456789abcdef0'],
  ['aws:////i-01234567', 'i-01234567'],
  ['i-01234567', 'i-01234567'],
  ['aws:///us-east-1a/abc/fargate-10.0.0.1', undefined],
  ['gce://project/zone/i-01234567', undefined],
  ['', undefined],
])('reads the providerID "%s" as %s', (providerId, instanceId) => {
  expect(parseProviderId(providerId).instanceId).toBe(instanceId);
});

describe('targets', () => {
  const nodes = [
    aNode('a'),
    aNode('m', { instanceId: 'i-a1' }),
    aNode('ip-10-0-0-1.ec2.internal', { instanceId: undefined }),
  ];
  const resolve = (...targets) => resolveTargets(targets, subjectsOf(nodes, [aMachine()])).map(({ node }) => node.name);

  it('may be written in any form, and count once', () => {
    expect(
      resolve(
        'a',
        'node/a',
        'nodes/a',
        'machine/m',
        'machine.machine.openshift.io/m',
        'i-a',
        'aws:///us-east-1a/i-a',
        'a\r',
      ),
    ).toEqual(['a']);
  });

  it('are refused when ambiguous, with the candidates', () => {
    expect(() => resolve('m')).toThrow('"m" could mean machine/m or node/m.');
  });

  it('get a suggestion, and are all named at once', () => {
    expect(() => resolve('ip-10-0-0-1', '../pods')).toThrow(/Did you mean "ip-10-0-0-1.ec2.internal"\?\n.*"..\/pods"/);
  });
});

it('completes a hook soon after its deadline even if a webhook refuses to let a pod go', () => {
  const attempts = [['uid-p', { kind: 'refused', retryAt: seconds(15), message: 'denied', wasDeletion: true }]];
  const actionsAfter = (late) =>
    preview(
      aSnapshot({ causes: [aCause('hook', { deadline: seconds(-late) })], hook: 'open', pods: [aPod('p')], attempts }),
    ).decision.actions;
  expect([actionsAfter(9), actionsAfter(10)]).toMatchObject([[], [{ kind: 'complete-hook' }]]);
});

describe('after somebody has uncordoned a node', () => {
  const uncordoned = (causes, incoming = []) =>
    aSnapshot({ causes, incoming, config: { rebalance: 'drain' }, node: { isCordoned: false } });

  it('a new voluntary drain of it needs a place again', () => {
    const snapshot = uncordoned([aCause('manual', { state: 'drained' })], [aCause('rebalance')]);
    const [wish] = decide(snapshot).actions;
    expect(wish.cordon).toBeUndefined();
    expect(decide({ ...snapshot, node: afterUpdate(wish) }).actions).toMatchObject([
      { cordon: true, needsPlace: true },
    ]);
  });

  it('voluntary maintenance is called off, and what AWS imposes is not', () => {
    const isCordonedAgain = (left) =>
      preview(uncordoned([aCause('maintenance', { deadline: seconds(left) })])).snapshot.node.isCordoned;
    expect([isCordonedAgain(3600), isCordonedAgain(60)]).toEqual([false, true]);
  });
});

it('restores a node that was drained for Spot only if its instance has started since the cordon', () => {
  const staysCordoned = (launchedAgo, ...others) => {
    const proof = {
      state: 'running',
      checkedAt: NOW,
      instance: anInstance('i-a', 'running', { launchedAt: seconds(-launchedAgo) }),
    };
    return preview(
      aSnapshot({
        causes: [aCause('spot', { state: 'drained', since: seconds(-200), deadline: seconds(-80) }), ...others],
        proof,
      }),
    ).snapshot.node.isCordoned;
  };
  expect([
    staysCordoned(11),
    staysCordoned(9),
    staysCordoned(11, aCause('dead-instance', { state: 'drained' })),
  ]).toEqual([true, false, false]);
});
