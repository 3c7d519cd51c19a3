import { randomUUID } from 'node:crypto';
import { type Api, ignoring } from '../api/client.js';
import { hasCondition, isFinished, isReady, keyOf, type Pod, timestamp } from '../api/objects.js';
import type { View } from '../api/view.js';
import { WorkQueue } from '../api/work-queue.js';
import type { InstanceState } from '../aws/model.js';
import { inUseName, volumesOf } from './volume-names.js';

/** Annotations that tell a simulated kubelet how a pod behaves. */
export const BEHAVIOUR = {
  startMs: 'sandbox/start-ms',
  stopMs: 'sandbox/stop-ms',
  /** Never finishes stopping, whatever its grace. */
  wedged: 'sandbox/wedged',
  crashLoops: 'sandbox/crash-loops',
  csiPlugin: 'sandbox/csi-plugin',
} as const;

export interface JournalEntry {
  readonly pod: string;
  readonly uid: string;
  readonly node: string;
  /** `killed` ran out of grace. `error` stopped, but could not unmount. */
  readonly event: 'started' | 'sigterm' | 'stopped' | 'killed' | 'error';
  readonly at: number;
}

/** `wedged` is Ready, but its runtime starts and stops nothing. `unready` sends heartbeats with Ready=False. `silent` does nothing at all. */
export type Health = 'healthy' | 'wedged' | 'unready' | 'silent';

const READY: Record<Health, string> = { healthy: 'True', wedged: 'True', unready: 'False', silent: 'Unknown' };

/** A Node stays Ready for this long after its instance has begun to shut down. In the world it is up to a minute. */
const NOTICED_AFTER_MS = 15_000;

/** The kubelets of every node, on one watch. */
export class Kubelets {
  journal: JournalEntry[] = [];
  readonly queues: WorkQueue[];
  private readonly pods: WorkQueue;
  private readonly mounts: WorkQueue;
  private readonly health = new Map<string, Health>();
  private readonly silences: WorkQueue;
  /** By node, when the control plane will notice that its kubelet has died. */
  private readonly unnoticed = new Map<string, number>();
  private addresses = 0;
  private readonly times = new Map<string, number>();

  constructor(
    private readonly api: Api,
    private readonly view: View,
    report: (error: unknown) => void,
  ) {
    this.pods = new WorkQueue((key) => this.syncPod(key), report);
    this.mounts = new WorkQueue((node) => this.syncMounts(node), report);
    this.silences = new WorkQueue((node) => this.notice(node), report);
    this.queues = [this.pods, this.mounts, this.silences];
    view.pods.onChange(({ object: pod }) => {
      const node = pod.spec?.nodeName;
      if (!node) return;
      this.pods.add(keyOf(pod));
      if (volumesOf(pod).length > 0) this.mounts.add(node);
      if (has(pod, BEHAVIOUR.csiPlugin)) this.revisit(node);
    });
    // A Node that has registered again has an empty status.
    view.nodes.onChange(({ type, object }) => {
      if (type === 'ADDED' && view.podsOn(object.metadata.name).length > 0) this.mounts.add(object.metadata.name);
    });
    view.attachments.onChange(({ object }) => this.revisit(object.spec.nodeName));
  }

  /** The control plane would take 40 s to notice a silent node; the sandbox says so at once. */
  async setHealth(node: string, health: Health, { hasRebooted = false } = {}): Promise<void> {
    this.health.set(node, health);
    this.unnoticed.delete(node);
    const conditions = [
      {
        type: 'Ready',
        status: READY[health],
        lastHeartbeatTime: health === 'silent' ? undefined : timestamp(),
        lastTransitionTime: timestamp(),
      },
    ];
    const status = { conditions, nodeInfo: hasRebooted ? { bootID: randomUUID() } : undefined };
    await this.api.patchStatus('nodes', node, { status }, 'strategic').catch(ignoring(404));
    this.revisit(node);
    this.mounts.add(node);
  }

  /** A kubelet runs while its instance does. If the instance shuts down, the Node is slow to show it. */
  async followInstance(node: string, state: InstanceState): Promise<void> {
    if (state === 'running') return this.setHealth(node, 'healthy', { hasRebooted: true });
    if (state === 'shutting-down') {
      this.health.set(node, 'silent');
      this.unnoticed.set(node, Date.now() + NOTICED_AFTER_MS);
      this.silences.add(node);
    }
    if (!this.unnoticed.has(node)) await this.setHealth(node, 'silent');
  }

  /** Renews the node's Lease, which a real kubelet does every ten seconds. */
  async heartbeat(node: string, at = Date.now()): Promise<void> {
    const spec = { holderIdentity: node, renewTime: new Date(at).toISOString().replace('Z', '000Z') };
    await this.api.create('leases', { metadata: { name: node, namespace: 'kube-node-lease' } }).catch(ignoring(409));
    await this.api.patch('leases', `kube-node-lease/${node}`, { spec });
  }

  reset(): void {
    this.journal = [];
    this.unnoticed.clear();
    this.health.clear();
    this.times.clear();
  }

  private async notice(node: string): Promise<void> {
    const at = this.unnoticed.get(node);
    if (at === undefined) return;
    if (Date.now() < at) this.silences.addAfter(node, at - Date.now());
    else await this.setHealth(node, 'silent');
  }

  private revisit(node: string): void {
    for (const pod of this.view.podsOn(node)) this.pods.add(keyOf(pod));
  }

  private async syncPod(key: string): Promise<void> {
    const pod = this.view.pods.get(key);
    const health = this.health.get(pod?.spec?.nodeName ?? '');
    if (!pod?.spec?.nodeName || health === 'silent') return;
    if (pod.metadata.deletionTimestamp) return this.stop(pod, health === 'wedged' || has(pod, BEHAVIOUR.wedged));
    if (isFinished(pod)) return;
    if (health !== 'wedged') return this.start(pod);
    if (pod.status?.phase === 'Running' || pod.status?.containerStatuses) return;
    await this.setStatus(pod, 'Pending', { waiting: { reason: 'CreateContainerError' } });
  }

  private async start(pod: Pod): Promise<void> {
    const crashLoops = has(pod, BEHAVIOUR.crashLoops);
    if (pod.status?.phase === 'Running' && hasCondition(pod, 'Ready') !== crashLoops) return;
    const attached = this.view.attachments
      .all()
      .filter(({ spec, status }) => spec.nodeName === pod.spec?.nodeName && status?.attached);
    if (!volumesOf(pod).every((volume) => attached.some(({ spec }) => spec.source.persistentVolumeName === volume)))
      return;
    const left = this.firstTime(pod, 'seen') + milliseconds(pod, BEHAVIOUR.startMs) - Date.now();
    if (left > 0) return this.pods.addAfter(keyOf(pod), left);
    this.note(pod, 'started');
    await this.setStatus(pod, 'Running', crashLoops ? { waiting: { reason: 'CrashLoopBackOff' } } : undefined);
  }

  private async stop(pod: Pod, isWedged: boolean): Promise<void> {
    const signalledAt = this.note(pod, 'sigterm');
    if (isWedged || pod.metadata.deletionGracePeriodSeconds === 0) return;
    const needs = pod.status?.phase === 'Running' ? milliseconds(pod, BEHAVIOUR.stopMs) : 0;
    const grace = (pod.metadata.deletionGracePeriodSeconds ?? 0) * 1000;
    const left = signalledAt + Math.min(needs, grace) - Date.now();
    if (left > 0) return this.pods.addAfter(keyOf(pod), left);

    const hasPlugin = this.view
      .podsOn(pod.spec?.nodeName ?? '')
      .some((other) => has(other, BEHAVIOUR.csiPlugin) && isReady(other));
    if (volumesOf(pod).length > 0 && pod.status?.phase !== 'Pending' && !hasPlugin) {
      this.note(pod, 'error');
      if (!isFinished(pod)) await this.setStatus(pod, 'Failed', { terminated: { exitCode: 1, reason: 'Error' } });
      return;
    }
    this.note(pod, needs > grace ? 'killed' : 'stopped');
    await this.api
      .delete('pods', keyOf(pod), { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata.uid } })
      .catch(ignoring(404, 409));
  }

  /** With `trouble`, the pod is unready and its container is in that state. */
  private async setStatus(pod: Pod, phase: string, trouble?: object): Promise<void> {
    const conditions = [{ type: 'Ready', status: trouble ? 'False' : 'True', lastTransitionTime: timestamp() }];
    const containerStatuses = trouble
      ? [{ name: 'main', image: 'none', imageID: '', ready: false, restartCount: 0, state: trouble }]
      : null;
    const podIP = pod.status?.podIP ?? this.nextAddress();
    const status = {
      phase,
      conditions,
      containerStatuses,
      podIP,
      podIPs: [{ ip: podIP }],
      startTime: pod.status?.startTime ?? timestamp(),
    };
    const metadata = { resourceVersion: pod.metadata.resourceVersion };
    await this.api.patchStatus('pods', keyOf(pod), { metadata, status }, 'strategic').catch(ignoring(404, 409));
  }

  private nextAddress(): string {
    const count = ++this.addresses;
    return `10.${128 + ((count >> 16) % 128)}.${(count >> 8) % 256}.${count % 256}`;
  }

  private async syncMounts(name: string): Promise<void> {
    const node = this.view.nodes.get(name);
    if (!node || this.health.get(name) === 'silent') return;
    const mounted = this.view.podsOn(name).filter((pod) => !isFinished(pod) || pod.metadata.deletionTimestamp);
    const volumesInUse = [...new Set(mounted.flatMap(volumesOf).map(inUseName))].sort();
    await this.api.patchStatus('nodes', name, { status: { volumesInUse } }).catch(ignoring(404));
  }

  private firstTime(pod: Pod, event: string): number {
    const key = `${pod.metadata.uid} ${event}`;
    if (!this.times.has(key)) this.times.set(key, Date.now());
    return this.times.get(key) ?? 0;
  }

  private note(pod: Pod, event: JournalEntry['event']): number {
    const isNew = !this.times.has(`${pod.metadata.uid} ${event}`);
    const at = this.firstTime(pod, event);
    if (isNew) this.journal.push({ pod: keyOf(pod), uid: pod.metadata.uid, node: pod.spec?.nodeName ?? '', event, at });
    return at;
  }
}

function has(pod: Pod, annotation: string): boolean {
  return pod.metadata.annotations?.[annotation] !== undefined;
}

function milliseconds(pod: Pod, annotation: string): number {
  return Number(pod.metadata.annotations?.[annotation] ?? 0);
}
