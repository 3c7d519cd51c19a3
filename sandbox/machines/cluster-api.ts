import type { Api } from '../api/client.js';
import { ignoring } from '../api/client.js';
import type { Machine, Node, Pod } from '../api/objects.js';
import { hasCondition, isDaemonSetPod, keyOf } from '../api/objects.js';
import type { View } from '../api/view.js';
import type { AwsStandIn } from '../aws/index.js';
import { isDrainedByKubectl } from '../openshift/kubectl-drain.js';
import { volumesOf } from '../simulators/volume-names.js';
import { DeletionController } from './controller.js';

export const CLUSTER_API_FINALIZER = 'machine.cluster.x-k8s.io';
export const PRE_DRAIN = 'pre-drain.delete.hook.machine.cluster.x-k8s.io';
export const PRE_TERMINATE = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io';
export const SKIP_DRAIN = 'machine.cluster.x-k8s.io/exclude-node-draining';
export const SKIP_VOLUME_WAIT = 'machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach';

/** Upstream looks again every 20 s. */
const RETRY_MS = 250;

export function isSkippedByClusterApi({ metadata }: Pod): boolean {
  return metadata.labels?.['cluster.x-k8s.io/drain'] === 'skip';
}

/** Cluster API's Machine controller with its AWS provider, as far as deletion goes. */
export class ClusterApiController extends DeletionController {
  constructor(api: Api, view: View, aws: AwsStandIn, report: (error: unknown) => void) {
    super(api, view, aws, view.clusterApiMachines, CLUSTER_API_FINALIZER, report);
  }

  protected async carryOn(machine: Machine): Promise<void> {
    const keys = Object.keys(machine.metadata.annotations ?? {});
    const has = (prefix: string): boolean => keys.some((key) => key.startsWith(prefix));
    if (has('cluster.x-k8s.io/paused') || has(PRE_DRAIN)) return;
    const node = this.nodeOf(machine);
    const isWaiting =
      node && ((!has(SKIP_DRAIN) && !(await this.drain(node))) || (!has(SKIP_VOLUME_WAIT) && this.hasVolumes(node)));
    if (isWaiting) return this.queue.addAfter(keyOf(machine), RETRY_MS);
    if (has(PRE_TERMINATE) || !this.terminate(machine)) return;
    if (node) await this.api.delete('nodes', node.metadata.name).catch(ignoring(404));
    await this.removeFinalizer(machine);
  }

  private async drain(node: Node): Promise<boolean> {
    const { name } = node.metadata;
    if (!node.spec?.unschedulable)
      await this.api.patch('nodes', name, { spec: { unschedulable: true } }).catch(ignoring(404));
    const isUnreachable = hasCondition(node, 'Ready', 'Unknown');
    const pods = this.view.podsOn(name).filter((pod) => isDrainedByKubectl(pod) && !isSkippedByClusterApi(pod));
    const running = pods.filter(({ metadata }) => !metadata.deletionTimestamp);
    const gracePeriodSeconds = isUnreachable ? 1 : undefined;
    await Promise.all(running.map((pod) => this.api.evict(pod, { gracePeriodSeconds }).catch(ignoring(404, 429, 500))));
    return (isUnreachable ? running : pods).length === 0;
  }

  private hasVolumes(node: Node): boolean {
    if (hasCondition(node, 'Ready', 'Unknown')) return false;
    const staying = this.view
      .podsOn(node.metadata.name)
      .filter((pod) => isDaemonSetPod(pod) || isSkippedByClusterApi(pod));
    return this.view.attachments
      .all()
      .some(
        ({ spec }) =>
          spec.nodeName === node.metadata.name &&
          !staying.flatMap(volumesOf).includes(spec.source.persistentVolumeName ?? ''),
      );
  }
}
