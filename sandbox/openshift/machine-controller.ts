import { type Api, ignoring } from '../api/client.js';
import { hasCondition, instanceIdOf, keyOf, type Machine, timestamp } from '../api/objects.js';
import type { View } from '../api/view.js';
import { WorkQueue } from '../api/work-queue.js';
import type { AwsStandIn } from '../aws/index.js';
import { evictAndWait, isDrainedByKubectl } from './kubectl-drain.js';

export const MACHINE_FINALIZER = 'machine.machine.openshift.io';
const EXCLUDE_DRAIN = 'machine.openshift.io/exclude-node-draining';

/** Upstream tries for 20 s, and backs off from 5 s to 1000 s. The sandbox runs twenty times as fast. */
const ATTEMPT_MS = 1000;
const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 50_000;

/** The Machine API's drain and machine controllers, as far as deletion goes. It starts switched off. */
export class MachineController {
  readonly queue: WorkQueue;
  /** How often each Machine's drain has been requeued. */
  readonly requeues = new Map<string, number>();
  private running: AbortController | undefined;

  constructor(
    private readonly api: Api,
    private readonly view: View,
    private readonly aws: AwsStandIn,
    report: (error: unknown) => void,
  ) {
    this.queue = new WorkQueue((key) => this.sync(key), report);
    view.machines.onChange(({ object }) => this.queue.add(keyOf(object)));
  }

  start(): void {
    this.running = new AbortController();
    for (const machine of this.view.machines.all()) this.queue.add(keyOf(machine));
  }

  stop(): void {
    this.running?.abort();
    this.running = undefined;
    this.requeues.clear();
  }

  private async sync(key: string): Promise<void> {
    const machine = this.view.machines.get(key);
    const signal = this.running?.signal;
    const isPaused = ['ClusterAPI', 'Migrating'].includes(machine?.status?.authoritativeAPI ?? '');
    if (
      !signal ||
      !machine?.metadata.deletionTimestamp ||
      isPaused ||
      !machine.metadata.finalizers?.includes(MACHINE_FINALIZER)
    )
      return;
    if (machine.status?.phase !== 'Deleting') return this.setStatus(key, { phase: 'Deleting' });
    if (!hasCondition(machine, 'Drained')) return this.drain(machine, signal);
    if (machine.spec.lifecycleHooks?.preTerminate?.length) return;

    const instance = this.aws.instances.get(instanceIdOf(machine) ?? '');
    if (instance && instance.state !== 'terminated') {
      this.aws.terminate(instance.id);
      return this.queue.addAfter(key, 100);
    }
    const node = machine.status?.nodeRef?.name;
    if (node) await this.api.delete('nodes', node).catch(ignoring(404));
    const finalizers = machine.metadata.finalizers.filter((finalizer) => finalizer !== MACHINE_FINALIZER);
    const metadata = { finalizers, resourceVersion: machine.metadata.resourceVersion };
    await this.api.patch('machines', key, { metadata }).catch(ignoring(404, 409));
  }

  /** A failed drain leaves no condition behind, only a requeue. */
  private async drain(machine: Machine, signal: AbortSignal): Promise<void> {
    const key = keyOf(machine);
    // Upstream skips the hooks too for a Machine that never had a Node.
    const isExcluded = machine.metadata.annotations?.[EXCLUDE_DRAIN] !== undefined || !machine.status?.nodeRef;
    if (!isExcluded && machine.spec.lifecycleHooks?.preDrain?.length) return;
    if (isExcluded || (await this.drainNode(machine.status?.nodeRef?.name ?? '', signal))) {
      return this.setStatus(key, {
        conditions: [{ type: 'Drained', status: 'True', lastTransitionTime: timestamp() }],
      });
    }
    const requeues = this.requeues.get(machine.metadata.name) ?? 0;
    this.requeues.set(machine.metadata.name, requeues + 1);
    this.queue.addAfter(key, Math.min(LONGEST_BACKOFF_MS, FIRST_BACKOFF_MS * 2 ** requeues));
  }

  private async drainNode(name: string, signal: AbortSignal): Promise<boolean> {
    const node = this.view.nodes.get(name);
    if (!node) return true;
    if (!node.spec?.unschedulable)
      await this.api.patch('nodes', name, { spec: { unschedulable: true } }).catch(ignoring(404));
    const isUnreachable = hasCondition(node, 'Ready', 'Unknown');
    const isLongOver = (time = ''): boolean => isUnreachable && Date.parse(time) + 1000 < Date.now();
    const pods = this.view
      .podsOn(name)
      .filter((pod) => isDrainedByKubectl(pod) && !isLongOver(pod.metadata.deletionTimestamp));
    return evictAndWait(this.api, this.view, pods, {
      timeoutMs: ATTEMPT_MS,
      gracePeriodSeconds: isUnreachable ? 1 : undefined,
      signal,
    });
  }

  private async setStatus(key: string, status: object): Promise<void> {
    await this.api.patchStatus('machines', key, { status }).catch(ignoring(404));
  }
}
