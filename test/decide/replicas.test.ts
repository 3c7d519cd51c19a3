import { expect, it } from 'vitest';
import { aPod, aSnapshot, fates, seconds } from '../support/builders.js';

it("does not take a detached pod for its own replacement while its namespace's list lags", () => {
  const owner = { kind: 'ReplicaSet', name: 'web-1', uid: 'web-1' };
  const listed = aPod('web', { owner, labels: { app: 'web', 'pod-template-hash': '1' } });
  const detached = { ...listed, labels: { app: 'web' }, detached: { hash: '1', since: seconds(0) } };
  const workloads = {
    pods: new Map([['deployment/shop/web', [listed]]]),
    controllers: {
      deployments: [{ uid: 'web', replicas: 1, maxSurge: 1, minReady: 0 }],
      replicaSets: [{ uid: 'web-1', deploymentUid: 'web', selectsOnHash: true }],
    },
    surroundings: { hashUsers: [], shareableClaims: new Set() },
  };
  const snapshot = aSnapshot({ pods: [detached], config: { surge: true } });
  const contents = { ...snapshot.contents, workloads: new Map([['shop', workloads]]) };
  expect(fates({ ...snapshot, contents })).toEqual({ web: 'surging' });
});
