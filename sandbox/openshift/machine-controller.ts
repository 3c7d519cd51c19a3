import { type Api, ignoring } from '../api/client.js';
import { hasCondition, keyOf, type Machine, timestamp } from '../api/objects.js';
import type { View } from '../api/view.js';
import type { AwsStandIn } from '../aws/index.js';
import { DeletionController } from '../machines/controller.js';
import { evictAndWait, isDrainedByKubectl, isLongOver } from './kubectl-drain.js';

export const MACHINE_FINALIZER = 'machine.machine.openshift.io';
const EXCLUDE_DRAIN = 'machine.openshift.io/exclude-node-draining';

/** Upstream tries for 20 s, and backs off from 5 s to 1000 s. The sandbox runs twenty times as fast. */
const ATTEMPT_MS = 1000;
const FIRST_BACKOFF_MS = 250;
const LONGEST_BACKOFF_MS = 50_000;

/** The Machine API's drain and machine controllers, as far as deletion goes. They wait for no volume. */
export class MachineController extends DeletionController {
  /** How often each Machine's drain has been requeued. */
  readonly requeues = new Map<string, number>();

  constructor(api: Api, view: View, aws: AwsStandIn, report: (error: unknown) => void) {
    super(api, view, aws, view.machines, MACHINE_FINALIZER, report);
  }

  override stop(): void {
    super.stop();
    this.requeues.clear();
  }

  protected async carryOn(machine: Machine, signal: AbortSignal): Promise<void> {
    if (['ClusterAPI', 'Migrating'].includes(machine.status?.authoritativeAPI ?? '')) return;
    if (machine.status?.phase !== 'Deleting') return this.setStatus(keyOf(machine), { phase: 'Deleting' });
    if (!hasCondition(machine, 'Drained')) return this.drain(machine, signal);
    if (machine.spec.lifecycleHooks?.preTerminate?.length || !this.terminate(machine)) return;
    const node = machine.status?.nodeRef?.name;
    if (node) await this.api.delete('nodes', node).catch(ignoring(404));
    await this.removeFinalizer(machine);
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
    const pods = this.view.podsOn(name).filter((pod) => isDrainedByKubectl(pod) && !(isUnreachable && isLongOver(pod)));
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
