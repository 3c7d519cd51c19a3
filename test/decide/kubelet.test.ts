import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { graceWithin, lastMoment } from '../../shared/decide/facts/deadlines.js';
import { wedgedAfter } from '../../shared/decide/facts/wedged.js';
import { costsIn, costsOf } from '../../shared/history/pure/costs.js';
import { readPod } from '../../shared/kubernetes/read-pod.js';
import { preview } from '../../shared/preview/pure/preview.js';
import { aCause, aPod, aSnapshot, aWarning, fates, NOW, seconds } from '../support/builders.js';

const helper = aPod('helper', { labels: { 'longhorn.io/component': 'instance-manager' } });
const stopping = (endsIn, graceSeconds, changes = {}) =>
  aPod('app', { graceSeconds, deletion: { endsAt: seconds(endsIn), graceSeconds }, ...changes });
const byHand = (deadline) => [aCause('manual', { since: seconds(-100), deadline })];

describe("a kubelet's real times", () => {
  const preStop = { containers: [{ lifecycle: { preStop: { sleep: { seconds: 25 } } } }] };

  it.each([
    ['a plain pod', { containers: [{}], initContainers: [{}] }, 88, 19],
    ['a preStop hook', preStop, 86, 17],
    ['a sidecar', { containers: [{}], initContainers: [{ restartPolicy: 'Always' }] }, 86, 17],
    ['a grace of 1', { containers: [{}], terminationGracePeriodSeconds: 1 }, 116, 1],
    ['a volume', { containers: [{}], volumes: [{ persistentVolumeClaim: { claimName: 'data' } }] }, 73, 7],
  ])('%s: its last moment of 120 s, and its grace within 20 s', (_, spec, moment, grace) => {
    const pod = readPod({ spec });
    expect([lastMoment(pod, seconds(120)), graceWithin(pod, seconds(20), NOW)]).toEqual([seconds(moment), grace]);
  });

  it('end the processes and leave time for the status report by the deadline, whenever any grace would', () => {
    const anyPod = fc.record({ graceSeconds: fc.nat(200), hasVolumes: fc.boolean(), isSignalledLate: fc.boolean() });
    const holds = (fields, left) => {
      const pod = aPod('p', fields);
      const lasts = (grace) => 1000 * Math.max(2, grace + (pod.isSignalledLate ? 2 : 0));
      const fits = (grace) => lasts(grace) + (pod.hasVolumes ? 12_000 : 0) <= left;
      const grace = graceWithin(pod, NOW + left, NOW);
      expect(grace).toSatisfy((it) => it >= 1 && it <= Math.max(1, pod.graceSeconds));
      expect(fits(grace)).toBe(fits(1));
      expect(graceWithin(pod, NOW + left, lastMoment(pod, NOW + left) + 2000)).toBe(Math.max(1, pod.graceSeconds));
    };
    fc.assert(fc.property(anyPod, fc.integer({ min: -5000, max: 90_000 }), holds), { seed: 23, numRuns: 2000 });
  });

  it('give up no clean stop for a report that cannot come in time', () => {
    expect(graceWithin(aPod('db', { hasVolumes: true }), seconds(12), NOW)).toBe(8);
  });
});

describe('a pod that is stopping already', () => {
  const decided = (pod, left) => preview(aSnapshot({ causes: byHand(seconds(left)), pods: [pod, helper] })).decision;

  it('is not asked again, and its helper stays until the last 2 s', () => {
    const fate = (left) => fates(aSnapshot({ causes: byHand(seconds(left)), pods: [stopping(70, 70), helper] }));
    expect([fate(30), fate(3), fate(2)]).toEqual([
      { app: 'terminating' },
      { app: 'terminating' },
      { app: 'terminating', helper: 'evict' },
    ]);
  });

  it.each([
    ['ends later', stopping(70, 70), 1],
    ['ends in time', stopping(29, 70), 0],
    ['can overrun the deadline in its preStop hook', stopping(29, 70, { isSignalledLate: true }), 1],
    ['has exited', stopping(70, 70, { phase: 'Succeeded' }), 0],
  ])('is noted only if it may outlive the deadline: one that %s', (_, pod, count) => {
    expect(decided(pod, 30).notes.filter(({ kind }) => kind === 'outlives-deadline')).toHaveLength(count);
  });

  it('is in the history only once the deadline has come, and never as having had its grace cut', () => {
    const pod = stopping(40, 70);
    expect([1, 0].map((left) => costsIn(decided(pod, left).notes, NOW).map(({ what }) => what))).toEqual([
      [],
      ['was still running at the deadline, because it was stopping already with a grace that lasted 40s longer'],
    ]);
    expect(costsOf({ kind: 'evict', pod, graceSeconds: 1 }, [])).toEqual([]);
  });
});

describe('a pod is wedged', () => {
  const shortened = stopping(0, 1, { graceSeconds: 600 });

  it.each([
    ['after overdueAfter, if that covers a second grace', stopping(0, 30), {}, 60],
    ['after a second grace, if that is longer', stopping(0, 80), {}, 86],
    [
      'after a whole grace from when its kubelet came back',
      stopping(0, 30),
      { node: { readyChangedAt: seconds(50) } },
      86,
    ],
    ['after its first grace, if a second one may have been ignored', shortened, {}, 606],
    ['after a grace that was cut for a deadline', shortened, { causes: [aWarning(1)] }, 60],
    ['after overdueAfter, if it has exited', stopping(0, 80, { phase: 'Failed' }), {}, 60],
    ['after overdueAfter from a late exit', stopping(0, 80, { phase: 'Failed', exitedAt: seconds(72) }), {}, 132],
    ['after overdueAfter, if its node is not Ready', stopping(0, 80), { node: { isReady: false } }, 60],
  ])('%s', (_, pod, around, after) => expect(wedgedAfter(pod, aSnapshot(around))).toBe(seconds(after)));

  it('not while a kubelet that restarted at 72 s of 80 still runs it, so its helper waits', () => {
    const fate = (elapsed) => fates(aSnapshot({ pods: [stopping(80 - elapsed, 80), helper] }));
    expect([fate(152), fate(167)]).toEqual([{ app: 'terminating' }, { app: 'wedged', helper: 'evict' }]);
  });
});

it('waits for a pod that it has stopped and a finalizer keeps, but not for one that had ended before the cordon', () => {
  const fate = (endsIn) => fates(aSnapshot({ pods: [stopping(endsIn, 0, { phase: 'Succeeded' })] })).app;
  expect([fate(-5), fate(-20)]).toEqual(['terminating', undefined]);
});

describe('a node service', () => {
  const service = aPod('helper', { annotations: { 'cluster-autoscaler.kubernetes.io/daemonset-pod': 'true' } });
  const daemon = aPod('agent', { owner: { kind: 'DaemonSet' }, hasVolumes: true, claims: ['shop/logs'] });
  const attachments = ['pv-logs', 'pv-data'].map((volume) => ({ name: volume, uid: volume, volume, node: 'a' }));

  it.each([
    ['waits while the Node lists a volume as in use', { node: { mountCount: 1 } }, 'unmounting'],
    ['goes when it lists none', {}, 'evict'],
    ['does not wait for a silent kubelet', { node: { mountCount: 1, isReady: false } }, 'evict'],
    ['waits beyond its own last moment', { node: { mountCount: 1 }, causes: [aWarning(3)] }, 'unmounting'],
    ['goes in the last 2 s', { node: { mountCount: 1 }, causes: [aWarning(2)] }, 'evict'],
  ])('%s', (_, around, fate) => expect(fates(aSnapshot({ pods: [helper], ...around })).helper).toBe(fate));

  it.each([
    ['with', attachments],
    ['without', []],
  ])('does not wait for the volume of a pod that stays, %s the attachments', (_, listed) => {
    const fate = (mountCount) => {
      const snapshot = aSnapshot({ pods: [service, daemon], attachments: listed, node: { mountCount } });
      snapshot.contents.volumesByClaim.set('shop/logs', 'pv-logs');
      return fates(snapshot).helper;
    };
    expect([fate(2), fate(1)]).toEqual(['unmounting', 'evict']);
  });

  it('has the claims of the pods that stay read first', () => {
    const { actions } = preview(aSnapshot({ pods: [service, daemon], attachments, node: { mountCount: 1 } })).decision;
    expect(actions).toEqual([{ kind: 'read-claims', claims: ['shop/logs'] }]);
  });

  it('waits for volumeDetachTimeout at most, counted from a time that is stored', () => {
    const { snapshot } = preview(aSnapshot({ pods: [helper], node: { mountCount: 1 } }));
    expect([299, 300].map((later) => fates({ ...snapshot, now: seconds(later) }).helper)).toEqual([
      'unmounting',
      'evict',
    ]);
  });
});
