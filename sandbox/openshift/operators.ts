import type { Api } from '../api/client.js';
import type { View } from '../api/view.js';
import { evictAndWait, isDrainedByKubectl } from './kubectl-drain.js';

export const MCO_NAMESPACE = 'openshift-machine-config-operator';
export const MCO_DAEMON = `${MCO_NAMESPACE}/machine-config-daemon`;
export const SRIOV_NAMESPACE = 'openshift-sriov-network-operator';
export const SRIOV_CONFIG = `${SRIOV_NAMESPACE}/default`;

export interface Rollout {
  readonly passes: boolean;
  readonly desired: number;
  readonly ready: number;
}

/** The MCO's `waitForDaemonsetRollout`, on the counts of the real DaemonSet controller. */
export async function mcoRollout(api: Api): Promise<Rollout> {
  const { metadata, status } = await api.get('daemonsets', MCO_DAEMON);
  const desired = status?.desiredNumberScheduled ?? 0;
  const isObserved = (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);
  const passes = isObserved && (status?.updatedNumberScheduled ?? 0) === desired && !status?.numberUnavailable;
  return { passes, desired, ready: status?.numberReady ?? 0 };
}

/** What the SR-IOV operator of 4.14 does about a new policy: a full drain, unless `disableDrain` is set. */
export async function applySriovPolicy(api: Api, view: View, node: string): Promise<'drained' | 'not drained'> {
  if ((await api.get('sriovoperatorconfigs', SRIOV_CONFIG)).spec?.disableDrain) return 'not drained';
  const setState = (state: string, unschedulable: boolean): Promise<unknown> =>
    api.patch('nodes', node, {
      metadata: { annotations: { 'sriovnetwork.openshift.io/state': state } },
      spec: { unschedulable },
    });
  await setState('Draining', true);
  const { signal } = new AbortController();
  await evictAndWait(api, view, view.podsOn(node).filter(isDrainedByKubectl), { timeoutMs: 20_000, signal });
  await setState('Idle', false);
  return 'drained';
}
