import { setTimeout as sleep } from 'node:timers/promises';
import type { Api } from '../api/client.js';
import { isDaemonSetPod, isMirrorPod, keyOf, type Node, type Pod } from '../api/objects.js';
import type { View } from '../api/view.js';
import { evictAndWait } from './kubectl-drain.js';

const CANDIDATE = { key: 'DeletionCandidateOfClusterAutoscaler', effect: 'PreferNoSchedule' };
const TO_BE_DELETED = { key: 'ToBeDeletedByClusterAutoscaler', effect: 'NoSchedule' };
const PREFIX = 'cluster-autoscaler.kubernetes.io';

/** The cluster autoscaler's scale-down of an occupied node, with OpenShift's flags. */
export class Autoscaler {
  /** From 4.22 on, it cordons as it taints, and a restart clears its taints from cordoned nodes too. */
  release: '4.11' | '4.22' = '4.11';
  constructor(
    private readonly api: Api,
    private readonly view: View,
  ) {}

  markCandidate(node: string): Promise<void> {
    return this.setTaint(node, CANDIDATE, true);
  }

  markForDeletion(node: string): Promise<void> {
    return this.setTaint(node, TO_BE_DELETED, true);
  }

  backOut(node: string): Promise<void> {
    return this.setTaint(node, TO_BE_DELETED, false);
  }

  /** After a restart the autoscaler has forgotten its scale-downs, and removes their taints once. */
  async restart(): Promise<void> {
    const isCleared = ({ spec }: Node): boolean =>
      spec?.taints?.some(({ key }) => key === TO_BE_DELETED.key) === true &&
      (this.release === '4.22' || !spec.unschedulable);
    await Promise.all(
      (await this.api.list('nodes')).filter(isCleared).map(({ metadata }) => this.backOut(metadata.name)),
    );
  }

  /** Upstream waits 5 s after the taint (none before 4.13), and over ten minutes for the pods. */
  async scaleDown(node: string, { delayMs = 0, timeoutMs = 4000 } = {}): Promise<'ScaleDown' | 'ScaleDownFailed'> {
    await this.markForDeletion(node);
    await sleep(delayMs);
    const pods = this.view.podsOn(node).filter((pod) => !isMirrorPod(pod));
    const daemons = pods
      .filter(countsAsDaemon)
      .filter(({ metadata }) => (metadata.annotations?.[`${PREFIX}/enable-ds-eviction`] ?? 'true') === 'true');
    const { signal } = new AbortController();
    // The DaemonSet pods are evicted together with the applications, which is what causes the incident. Only the
    // applications are waited for.
    const [, isEmpty] = await Promise.all([
      Promise.all(daemons.map((pod) => this.api.evict(pod))),
      evictAndWait(
        this.api,
        this.view,
        pods.filter((pod) => !countsAsDaemon(pod)),
        { timeoutMs, signal },
      ),
    ]);
    if (!isEmpty) {
      await this.backOut(node);
      return 'ScaleDownFailed';
    }
    // Upstream lowers the MachineSet's replicas, and the MachineSet deletes the marked Machine.
    for (const machine of this.view.machines.all().filter(({ status }) => status?.nodeRef?.name === node)) {
      await this.api.patch('machines', keyOf(machine), {
        metadata: { annotations: { 'machine.openshift.io/delete-machine': 'true' } },
      });
      await this.api.delete('machines', keyOf(machine));
    }
    return 'ScaleDown';
  }

  private async setTaint(name: string, taint: { key: string; effect: string }, isOn: boolean): Promise<void> {
    await this.api.update('nodes', name, (node) => {
      const others = (node.spec?.taints ?? []).filter(({ key }) => key !== taint.key);
      node.spec = {
        ...node.spec,
        ...(this.release === '4.22' && taint === TO_BE_DELETED && { unschedulable: isOn }),
        taints: isOn ? [...others, { ...taint, value: String(Math.floor(Date.now() / 1000)) }] : others,
      };
    });
  }
}

function countsAsDaemon(pod: Pod): boolean {
  return isDaemonSetPod(pod) || pod.metadata.annotations?.[`${PREFIX}/daemonset-pod`] === 'true';
}
