import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../shared/config/schema.js';
import { timingsFrom } from '../../shared/config/timings.js';
import { latestReading } from '../../shared/decide/drain/balancers.js';
import { decide } from '../../shared/decide/remediation.js';
import { meaningOf } from '../../shared/kubernetes/evict.js';
import { preview } from '../../shared/preview/pure/preview.js';
import { instanceCheckFor } from '../../shared/reconcile/pure/instance-checks.js';
import { explainAll } from '../../shared/text/blockers.js';
import { aCause, aPod, aSnapshot, fates, NOW, seconds } from '../support/builders.js';

const withTimings = (snapshot, timings) => ({
  ...snapshot,
  config: { ...snapshot.config, timings: { ...snapshot.config.timings, ...timings } },
});

describe.each([
  ['the real timings', {}, { deadlock: 30, scheduler: 1, whileDown: 2, turn: 20 }],
  [
    'other timings',
    { deadlockAfter: 5000, schedulerHearsWithin: 500, checkWhileDownEvery: 7000, balancerClaimLasts: 3000 },
    { deadlock: 5, scheduler: 0.5, whileDown: 7, turn: 3 },
  ],
])('with %s', (_, timings, expected) => {
  it(`the critical tier goes ahead after ${expected.deadlock} s of refusals`, () => {
    const pods = [aPod('app'), aPod('dns', { priorityClass: 'system-cluster-critical' })];
    const fateAfter = (waited) => {
      const refusal = { kind: 'refused', by: 'webhook', since: seconds(-waited), retryAt: seconds(3) };
      return fates(withTimings(aSnapshot({ pods, attempts: [['uid-app', refusal]] }), timings)).dns;
    };
    expect([expected.deadlock - 0.01, expected.deadlock].map(fateAfter)).toEqual([undefined, 'evict']);
  });

  it(`the scheduler gets ${expected.scheduler} s to hear of a cordon`, () => {
    const base = withTimings(preview(aSnapshot({ pods: [aPod('app')] })).snapshot, timings);
    const cordonSeenAt = base.node.record.cordon.at;
    const contents = { ...base.contents, pods: [], bindings: { cordonSeenAt, askedAt: 0, mayBeInFlight: true } };
    const actionsAfter = (waited) => decide({ ...base, contents, now: cordonSeenAt + waited * 1000 }).actions;
    expect([expected.scheduler - 0.01, expected.scheduler].map(actionsAfter)).toEqual([
      [],
      [{ kind: 'check-bindings' }],
    ]);
  });

  it(`EC2 is asked about an instance that is down every ${expected.whileDown} s`, () => {
    const snapshot = withTimings(aSnapshot({ causes: [aCause('dead-instance')] }), timings);
    expect(instanceCheckFor({ cause: 'dead-instance' }, snapshot).every).toBe(expected.whileDown * 1000);
  });

  it(`a claim to ask the balancers is ignored if it is for more than twice ${expected.turn} s`, () => {
    const nextAt = (time) =>
      latestReading(withTimings(aSnapshot({ state: { balancers: { nextAt: time, answers: {} } } }), timings)).nextAt;
    const limit = seconds(2 * expected.turn);
    expect([limit, limit + 1].map(nextAt)).toEqual([limit, 0]);
  });
});

it('repeats an eviction that a webhook has refused after 8 s, and says in the JSON who refused', () => {
  const text = JSON.stringify({ kind: 'Status', message: 'admission webhook "guard" denied the request: no' });
  const refusal = meaningOf({ status: 403, text, headers: {} }, { now: NOW, graceSeconds: 30, budgetVersions: '' });
  const snapshot = aSnapshot({ pods: [aPod('app')], attempts: [['uid-app', refusal]] });
  expect([7.99, 8].map((after) => fates({ ...snapshot, now: seconds(after) }).app)).toEqual([
    'eviction-refused',
    'evict',
  ]);
  expect(explainAll(preview(snapshot).decision.blockers, snapshot, 'a')).toMatchObject([{ refusedBy: 'webhook' }]);
});

describe('DRAINWARD_TIMINGS', () => {
  it('changes only the timings that it names', () => {
    const real = parseConfig({}).timings;
    expect(timingsFrom({})).toEqual(real);
    expect(timingsFrom({ DRAINWARD_TIMINGS: '{"deadlockAfter":5}' })).toEqual({ ...real, deadlockAfter: 5 });
  });

  it.each([
    ['{"deadlock":5}', /DRAINWARD_TIMINGS.*deadlock/s],
    ['{"deadlockAfter":"5s"}', /DRAINWARD_TIMINGS.*deadlockAfter/s],
    ['{"deadlockAfter":0}', /DRAINWARD_TIMINGS.*deadlockAfter/s],
    ['quick', /DRAINWARD_TIMINGS/],
  ])('may not be %s', (text, message) => {
    expect(() => timingsFrom({ DRAINWARD_TIMINGS: text })).toThrow(message);
  });

  it('has no counterpart among the keys of the configuration', () => {
    expect(() => parseConfig({ timings: { deadlockAfter: 5 } })).toThrow('timings');
  });
});
