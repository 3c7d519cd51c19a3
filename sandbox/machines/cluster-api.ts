import type { Api } from '../api/client.js';
import { ignoring } from '../api/client.js';
import type { Machine, Node, Pod } from '../api/objects.js';
import { hasCondition, isFinished, keyOf, timestamp } from '../api/objects.js';
import type { ClusterApiResource } from '../api/resources.js';
import type { View } from '../api/view.js';
import type { AwsStandIn } from '../aws/index.js';
import { isDrainedByKubectl, isLongOver } from '../openshift/kubectl-drain.js';
import { volumesOf } from '../simulators/volume-names.js';
import { DeletionController } from './controller.js';
import { readTreatments, type Treatment } from './drain-rules.js';

export const CLUSTER_API_FINALIZER = 'machine.cluster.x-k8s.io';
export const AWS_MACHINE_FINALIZER = 'awsmachine.infrastructure.cluster.x-k8s.io';
export const PRE_DRAIN = 'pre-drain.delete.hook.machine.cluster.x-k8s.io';
export const PRE_TERMINATE = 'pre-terminate.delete.hook.machine.cluster.x-k8s.io';
export const SKIP_DRAIN = 'machine.cluster.x-k8s.io/exclude-node-draining';
export const SKIP_VOLUME_WAIT = 'machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach';

/** Upstream looks again every 20 s. */
const RETRY_MS = 250;

const WAITS = {
  nodeDrain: { exclusion: SKIP_DRAIN, start: 'nodeDrainStartTime' },
  nodeVolumeDetach: { exclusion: SKIP_VOLUME_WAIT, start: 'waitForNodeVolumeDetachStartTime' },
} as const;
export type Wait = keyof typeof WAITS;

/** The owner's limit on a wait. Of the older version's durations, the sandbox understands only seconds. */
export function timeoutMsOf({ spec }: Machine, wait: Wait): number {
  const seconds = spec.deletion?.[`${wait}TimeoutSeconds`] ?? Number.parseInt(spec[`${wait}Timeout`] ?? '', 10);
  return seconds * 1000 || Number.POSITIVE_INFINITY;
}

/** Cluster API's Machine controller with its AWS provider, as far as deletion goes. */
export class ClusterApiController extends DeletionController {
  constructor(api: Api, view: View, aws: AwsStandIn, report: (error: unknown) => void) {
    super(api, view, aws, view.clusterApiMachines, CLUSTER_API_FINALIZER, report);
  }

  private get version(): ClusterApiResource {
    return this.view.clusterApiMachines.resource as ClusterApiResource;
  }

  protected async carryOn(machine: Machine): Promise<void> {
    const keys = Object.keys(machine.metadata.annotations ?? {});
    const has = (prefix: string): boolean => keys.some((key) => key.startsWith(prefix));
    // The hooks come before the exclusions, and before any timeout begins to count.
    if (has('cluster.x-k8s.io/paused') || has(PRE_DRAIN)) return;
    const node = this.nodeOf(machine);
    if (node) {
      const treat = await readTreatments(this.api, this.version, machine);
      const isWaiting =
        ((await this.mayWait(machine, 'nodeDrain')) && !(await this.drain(node, treat))) ||
        ((await this.mayWait(machine, 'nodeVolumeDetach')) && this.hasVolumes(node, treat));
      if (isWaiting) return this.queue.addAfter(keyOf(machine), RETRY_MS);
    }
    if (has(PRE_TERMINATE)) return;
    await this.api.delete('awsmachines', keyOf(machine)).catch(ignoring(404));
    if (!this.terminate(machine)) return;
    await this.api.patch('awsmachines', keyOf(machine), { metadata: { finalizers: [] } }).catch(ignoring(404));
    if (node) await this.api.delete('nodes', node.metadata.name).catch(ignoring(404));
    await this.removeFinalizer(machine);
  }

  /** The garbage collector deletes the AWSMachine. Its provider does nothing without the Machine, so it stays. */
  protected override async afterRemoval(key: string): Promise<void> {
    await this.api.delete('awsmachines', key).catch(ignoring(404));
  }

  /** Notes when the wait began, and says whether its owner still allows it. */
  private async mayWait(machine: Machine, wait: Wait): Promise<boolean> {
    const { exclusion, start } = WAITS[wait];
    if (exclusion in (machine.metadata.annotations ?? {})) return false;
    const since = machine.status?.deletion?.[start];
    if (since) return Date.now() < Date.parse(since) + timeoutMsOf(machine, wait);
    const status = { deletion: { [start]: timestamp() } };
    await this.api.patchStatus(this.version, keyOf(machine), { status }).catch(ignoring(404));
    return true;
  }

  /** Evicts the pods of the lowest order. Unlike OpenShift's drain, it never shortens the grace of a pod that is stopping. */
  private async drain(node: Node, treat: (pod: Pod) => Treatment): Promise<boolean> {
    const { name } = node.metadata;
    if (!node.spec?.unschedulable)
      await this.api.patch('nodes', name, { spec: { unschedulable: true } }).catch(ignoring(404));
    const isUnreachable = hasCondition(node, 'Ready', 'Unknown');
    const pods = this.view
      .podsOn(name)
      .filter((pod) => isDrainedByKubectl(pod) && !(isUnreachable && isLongOver(pod)))
      .filter((pod) => ({ Drain: true, Skip: false, WaitCompleted: !isFinished(pod) })[treat(pod).behavior]);
    const orderOf = (pod: Pod): number => treat(pod).order ?? 0;
    const order = Math.min(...pods.map(orderOf));
    const next = pods.filter(
      (pod) => treat(pod).behavior === 'Drain' && orderOf(pod) === order && !pod.metadata.deletionTimestamp,
    );
    const gracePeriodSeconds = isUnreachable ? 1 : undefined;
    await Promise.all(next.map((pod) => this.api.evict(pod, { gracePeriodSeconds }).catch(ignoring(404, 429, 500))));
    return pods.length === 0;
  }

  private hasVolumes(node: Node, treat: (pod: Pod) => Treatment): boolean {
    if (hasCondition(node, 'Ready', 'Unknown')) return false;
    const kept = this.view
      .podsOn(node.metadata.name)
      .filter((pod) => !isDrainedByKubectl(pod) || treat(pod).behavior === 'Skip')
      .flatMap(volumesOf);
    return this.view.attachments
      .all()
      .some(
        ({ spec }) => spec.nodeName === node.metadata.name && !kept.includes(spec.source.persistentVolumeName ?? ''),
      );
  }
}
