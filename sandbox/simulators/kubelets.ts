import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Api, ignoring } from '../api/client.js';
import { hasCondition, timestamp } from '../api/objects.js';
import type { View } from '../api/view.js';
import { WorkQueue } from '../api/work-queue.js';
import type { InstanceState } from '../aws/model.js';
import type { JournalEntry, Note } from './journal.js';
import { kubeletTimes } from './kubelet-times.js';
import { Mounts } from './mounts.js';
import { PodWorkers } from './pod-workers.js';
import { volumesOf } from './volume-names.js';

export { BEHAVIOUR } from './behaviour.js';

/** `wedged` is Ready, but its runtime starts and stops nothing. `unready` sends heartbeats with Ready=False. `silent` does nothing at all. */
export type Health = 'healthy' | 'wedged' | 'unready' | 'silent';

const READY: Record<Health, string> = { healthy: 'True', wedged: 'True', unready: 'False', silent: 'Unknown' };

/** The kubelets of every node, on one watch. */
export class Kubelets {
  journal: JournalEntry[] = [];
  readonly queues: WorkQueue[];
  private readonly workers: PodWorkers;
  private readonly mounts: Mounts;
  private readonly health = new Map<string, Health>();
  private readonly silences: WorkQueue;
  /** By node, when the control plane will notice that its kubelet has died. */
  private readonly unnoticed = new Map<string, number>();
  /** By node, the last write of its Ready condition. The next one waits for it, so that they arrive in order. */
  private readonly writes = new Map<string, Promise<unknown>>();

  constructor(
    private readonly api: Api,
    private readonly view: View,
    report: (error: unknown) => void,
  ) {
    const mountsMayHaveChanged = (node: string): void => this.workers.revisit(node, (pod) => volumesOf(pod).length > 0);
    const host = {
      note: this.note,
      isSilent: (node: string) => this.health.get(node) === 'silent',
      isWedged: (node: string) => this.health.get(node) === 'wedged',
      onReport: mountsMayHaveChanged,
    };
    this.mounts = new Mounts(api, view, host, report);
    this.workers = new PodWorkers(api, view, this.mounts, host, report);
    this.silences = new WorkQueue((node) => this.notice(node), report);
    this.queues = [this.workers.queue, this.mounts.queue, this.silences];
    // A Node that has registered again has an empty status.
    view.nodes.onChange(({ type, object }) => {
      if (type === 'ADDED') this.mounts.reportAgain(object.metadata.name);
    });
    view.attachments.onChange(({ object }) => mountsMayHaveChanged(object.spec.nodeName));
  }

  /** The Node shows it at once, as if it had been so for a while. `powerOff` takes the real time. */
  async setHealth(node: string, health: Health, { hasRebooted = false } = {}): Promise<void> {
    const wasSilent = this.health.get(node) === 'silent';
    const current = this.view.nodes.get(node);
    const wasReady = current && hasCondition(current, 'Ready') && (!wasSilent || this.unnoticed.has(node));
    const conditions = [
      {
        type: 'Ready',
        status: READY[health],
        lastHeartbeatTime: health === 'silent' ? undefined : timestamp(),
        lastTransitionTime: wasReady && READY[health] === 'True' ? undefined : timestamp(),
      },
    ];
    this.unnoticed.delete(node);
    this.health.set(node, health);
    if (hasRebooted) {
      this.note({ node, event: 'rebooted' });
      this.workers.loseContainers(node);
    }
    const status = { conditions, nodeInfo: hasRebooted ? { bootID: randomUUID() } : undefined };
    const write = (): Promise<unknown> =>
      this.api.patchStatus('nodes', node, { status }, 'strategic').catch(ignoring(404));
    const written = (this.writes.get(node) ?? Promise.resolve()).then(write, write);
    this.writes.set(node, written);
    await written;
    this.workers.revisit(node);
    if (wasSilent) this.mounts.reportAgain(node);
  }

  /** The containers run on. Each stop that was under way begins again, with its preStop hook and its whole grace. */
  restart(node: string): void {
    this.note({ node, event: 'kubelet-restarted' });
    this.workers.forgetStops(node);
    this.workers.revisit(node);
  }

  /** The kubelet does nothing from now on, but its Node stays Ready for a while. */
  powerOff(node: string, noticedAfterMs = kubeletTimes.powerLossNoticedAfter): void {
    if (this.health.get(node) === 'silent') return;
    this.note({ node, event: 'powered-off' });
    this.health.set(node, 'silent');
    this.unnoticed.set(node, Date.now() + noticedAfterMs);
    this.silences.add(node);
  }

  /** Resolves when the Node is Ready with a new boot id, which is before its pods run again. */
  async reboot(node: string, { downMs = 0 } = {}): Promise<void> {
    this.powerOff(node);
    if (downMs > 0) await sleep(downMs);
    await this.setHealth(node, 'healthy', { hasRebooted: true });
  }

  /** A kubelet runs while its instance does. */
  async followInstance(node: string, state: InstanceState): Promise<void> {
    if (state === 'running') await this.setHealth(node, 'healthy', { hasRebooted: true });
    else this.powerOff(node, state === 'shutting-down' ? kubeletTimes.shutdownNoticedAfter : undefined);
  }

  /** Renews the node's Lease, which a real kubelet does every ten seconds. */
  async heartbeat(node: string, at = Date.now()): Promise<void> {
    const spec = { holderIdentity: node, renewTime: new Date(at).toISOString().replace('Z', '000Z') };
    await this.api.create('leases', { metadata: { name: node, namespace: 'kube-node-lease' } }).catch(ignoring(409));
    await this.api.patch('leases', `kube-node-lease/${node}`, { spec });
  }

  reset(): void {
    this.journal = [];
    for (const map of [this.unnoticed, this.health, this.writes]) map.clear();
    this.workers.reset();
    this.mounts.reset();
  }

  private readonly note: Note = (entry) => void this.journal.push({ pod: '', uid: '', at: Date.now(), ...entry });

  private async notice(node: string): Promise<void> {
    const at = this.unnoticed.get(node);
    if (at === undefined) return;
    if (Date.now() < at) this.silences.addAfter(node, at - Date.now());
    else await this.setHealth(node, 'silent');
  }
}
