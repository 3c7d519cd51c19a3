import { describe, expect, it } from 'vitest';
import { manualCause } from '../../shared/decide/causes/manual.js';
import { pauseAfterRefusal } from '../../shared/kubernetes/pure/retry-delays.js';
import { preview } from '../../shared/preview/pure/preview.js';
import { REAL_TIMINGS } from '../../shared/timings.js';
import { aBudget, aCause, aPod, aSnapshot, aWarning, fates, NOW, seconds } from '../support/builders.js';

const helper = aPod('helper', { graceSeconds: 600, labels: { 'app.kubernetes.io/name': 'juicefs-mount' } });

describe('a node service', () => {
  it.each([
    [110, 94],
    [40, 29],
    [10, 5],
    [3, 1],
  ])('with %i s left has its users stop within %i s', (left, graceSeconds) => {
    const pods = [aPod('app', { graceSeconds: 3600 }), helper];
    expect(preview(aSnapshot({ causes: [aWarning(left)], pods })).decision.actions).toMatchObject([
      { pod: { name: 'app' }, graceSeconds },
    ]);
  });

  it('is told to stop just before the deadline, even if a user is still there', () => {
    const pods = [aPod('app', { deletion: { endsAt: seconds(-5), graceSeconds: 30 } }), helper];
    expect([3, 2].map((left) => fates(aSnapshot({ causes: [aWarning(left)], pods })).helper)).toEqual([
      undefined,
      'evict',
    ]);
  });

  it('waits for a pod with a volume that has asked to go last', () => {
    const pods = [aPod('db', { hasVolumes: true, annotations: { 'drainward/order': 'last' } }), helper];
    expect(fates(aSnapshot({ pods }))).toEqual({ db: 'evict' });
  });
});

it('counts a deadline that a person adds later from then, not from the start of the drain', () => {
  const old = aCause('manual', { since: seconds(-3600) });
  const snapshot = aSnapshot({
    causes: [old],
    incoming: [manualCause({ deadline: 600_000 }, NOW)],
    pods: [aPod('db', { graceSeconds: 3600 })],
    budgets: [aBudget('db')],
  });
  expect(preview(snapshot).decision.blockers).toMatchObject([{ kind: 'budget', givesWayAt: seconds(300) }]);
});

it('asks a refused pod again within 10 s at first, and at least once a minute however many there are', () => {
  const pauses = (count) =>
    [0, 8, 60, 86_400].map(
      (waited) => pauseAfterRefusal(waited * 1000, count, REAL_TIMINGS.firstPauseAfterRefusal) / 1000,
    );
  expect([pauses(1), pauses(120)]).toEqual([
    [8, 8, 20, 55],
    [8, 40, 40, 55],
  ]);
});

it('does not take a busy server for a refusal that lets the critical tier go ahead', () => {
  const pods = [aPod('app'), aPod('dns', { priorityClass: 'system-cluster-critical' })];
  const fate = (by) =>
    fates(
      aSnapshot({ pods, attempts: [['uid-app', { kind: 'refused', by, since: seconds(-40), retryAt: seconds(3) }]] }),
    ).dns;
  expect(['webhook', 'throttling', 'server'].map(fate)).toEqual(['evict', undefined, undefined]);
});

it('does not take a reboot before the window for the maintenance itself', () => {
  const cause = aCause('maintenance', { state: 'drained', deadline: seconds(600), bootId: 'first' });
  const { snapshot } = preview(aSnapshot({ causes: [cause], node: { bootId: 'second' } }));
  const isCordonedInWindow = (bootId) =>
    preview({ ...snapshot, now: seconds(700), node: { ...snapshot.node, bootId } }).snapshot.node.isCordoned;
  expect(['second', 'third'].map(isCordonedInWindow)).toEqual([true, false]);
});
