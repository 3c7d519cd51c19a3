import { type Api, ignoring } from '../api/client.js';
import { hasCondition, isFinished, isReady, keyOf, type Pod, timestamp } from '../api/objects.js';
import type { View } from '../api/view.js';
import { WorkQueue } from '../api/work-queue.js';
import { behaves, lengthOf } from './behaviour.js';
import type { Note, PodEvent } from './journal.js';
import { kubeletTimes } from './kubelet-times.js';
import type { Mounts } from './mounts.js';
import { type StopStep, stopSteps } from './stop-steps.js';
import { volumesOf } from './volume-names.js';

const FIRST_UNMOUNT_PAUSE_MS = 500;

/** What a kubelet knows of one pod. It outlasts the pod's object, as the processes do after a forced deletion. */
interface Worker {
  pod: Pod;
  isGone?: boolean;
  startsAt?: number;
  hasRun?: boolean;
  /** Set from a reboot until the kubelet has found that the containers are dead. */
  oldReadyUntil?: number;
  /** What is still to come. It is worked out once, so a later deletion with less grace changes nothing. */
  steps?: StopStep[];
  pastSteps?: StopStep[];
  unmountRetry?: { at: number; pause: number };
  readonly done: Set<PodEvent>;
}

export interface WorkersHost {
  readonly note: Note;
  isSilent(node: string): boolean;
  isWedged(node: string): boolean;
}

/** Starts and stops the pods of every node. */
export class PodWorkers {
  readonly queue: WorkQueue;
  private readonly workers = new Map<string, Worker>();
  private addresses = 0;

  constructor(
    private readonly api: Api,
    private readonly view: View,
    private readonly mounts: Mounts,
    private readonly host: WorkersHost,
    report: (error: unknown) => void,
  ) {
    this.queue = new WorkQueue((uid) => this.sync(uid), report);
    view.pods.onChange(({ type, object: pod }) => {
      if (!pod.spec?.nodeName) return;
      const { uid } = pod.metadata;
      const worker = this.workers.get(uid) ?? { pod, done: new Set() };
      this.workers.set(uid, Object.assign(worker, { pod, isGone: type === 'DELETED' }));
      this.queue.add(uid);
    });
  }

  revisit(node: string, isConcerned = (_: Pod): boolean => true): void {
    for (const { pod } of this.on(node)) if (isConcerned(pod)) this.queue.add(pod.metadata.uid);
  }

  /** A new kubelet does not know how far a stop had come. */
  forgetStops(node: string): void {
    for (const worker of this.on(node)) if (worker.steps?.length) worker.steps = undefined;
  }

  loseContainers(node: string): void {
    for (const worker of this.on(node)) {
      if (!worker.hasRun || isFinished(worker.pod)) continue;
      worker.oldReadyUntil = Date.now() + kubeletTimes.oldReadyLasts;
      worker.startsAt = undefined;
    }
  }

  reset(): void {
    this.workers.clear();
  }

  private on(node: string): Worker[] {
    return [...this.workers.values()].filter(({ pod }) => pod.spec?.nodeName === node);
  }

  private async sync(uid: string): Promise<void> {
    const worker = this.workers.get(uid);
    const node = worker?.pod.spec?.nodeName;
    if (!worker || !node || this.host.isSilent(node) || this.waits(worker, worker.oldReadyUntil)) return;
    const { pod } = worker;
    if (pod.metadata.deletionTimestamp || worker.isGone) return this.stop(worker, node);
    if (isFinished(pod)) return this.mounts.release(pod);
    this.mounts.want(pod);
    if (worker.oldReadyUntil !== undefined) {
      if (!(await this.setStatus(pod, 'Running', { terminated: { exitCode: 255, reason: 'Unknown' } }))) return;
      worker.oldReadyUntil = undefined;
      return this.note(worker, 'unready');
    }
    if (!this.host.isWedged(node)) return this.start(worker);
    if (pod.status?.phase === 'Running' || pod.status?.containerStatuses) return;
    await this.setStatus(pod, 'Pending', { waiting: { reason: 'CreateContainerError' } });
  }

  private async start(worker: Worker): Promise<void> {
    const { pod } = worker;
    const crashLoops = behaves(pod, 'crashLoops');
    if (pod.status?.phase === 'Running' && hasCondition(pod, 'Ready') !== crashLoops) return;
    if (!this.mounts.canMount(pod)) return;
    if (worker.startsAt === undefined) worker.done.delete('started');
    worker.startsAt ??= Date.now() + lengthOf(pod, 'startMs');
    if (this.waits(worker, worker.startsAt)) return;
    worker.hasRun = true;
    this.noteOnce(worker, 'started');
    await this.setStatus(pod, 'Running', crashLoops ? { waiting: { reason: 'CrashLoopBackOff' } } : undefined);
  }

  private async stop(worker: Worker, node: string): Promise<void> {
    const { pod, done } = worker;
    const { uid } = pod.metadata;
    if (!this.endContainers(worker, node)) return;
    if (!worker.isGone && !isFinished(pod) && !done.has('succeeded') && !done.has('failed')) {
      const isClean = worker.hasRun && !done.has('killed');
      const exit = isClean ? { exitCode: 0, reason: 'Completed' } : { exitCode: 137, reason: 'Error' };
      const terminated = { ...exit, finishedAt: timestamp() };
      await this.setStatus(pod, isClean ? 'Succeeded' : 'Failed', { terminated }, { uid });
      this.note(worker, isClean ? 'succeeded' : 'failed');
    }
    if (!this.unpublish(worker, node)) return;
    if (worker.isGone) return void this.workers.delete(uid);
    if (done.has('removed')) return;
    const at = Date.now();
    await this.api
      .delete('pods', keyOf(pod), { gracePeriodSeconds: 0, preconditions: { uid } })
      .catch(ignoring(404, 409));
    this.note(worker, 'removed', at);
  }

  /** Returns whether they have all ended. */
  private endContainers(worker: Worker, node: string): boolean {
    const { pod } = worker;
    if (worker.oldReadyUntil !== undefined) {
      worker.oldReadyUntil = undefined;
      worker.steps = [{ event: 'killed', at: 0 }];
    }
    worker.steps ??= isFinished(pod) ? [] : stopSteps(pod, Date.now(), worker.pastSteps ?? []);
    const isWedged = this.host.isWedged(node) || behaves(pod, 'wedged');
    for (let step = worker.steps[0]; step; step = worker.steps[0]) {
      if (this.waits(worker, step.at) || (isWedged && /stopped|killed/.test(step.event))) return false;
      this.note(worker, step.event);
      worker.pastSteps = [...(worker.pastSteps ?? []), step];
      worker.steps.shift();
    }
    return !isWedged;
  }

  /** Returns whether its volumes are unpublished. That needs the node's CSI plugin. */
  private unpublish(worker: Worker, node: string): boolean {
    const { pod, unmountRetry } = worker;
    if (worker.hasRun && volumesOf(pod).length > 0 && !worker.done.has('unpublished')) {
      if (this.waits(worker, unmountRetry?.at)) return false;
      const isServing = (other: Pod): boolean =>
        behaves(other, 'csiPlugin') && isReady(other) && !this.workers.get(other.metadata.uid)?.oldReadyUntil;
      if (!this.view.podsOn(node).some(isServing)) {
        const wanted = unmountRetry ? 2 * unmountRetry.pause : FIRST_UNMOUNT_PAUSE_MS;
        const pause = Math.min(wanted, kubeletTimes.longestUnmountPause);
        worker.unmountRetry = { at: Date.now() + pause, pause };
        this.noteOnce(worker, 'error');
        this.queue.addAfter(pod.metadata.uid, pause);
        return false;
      }
      this.note(worker, 'unpublished');
    }
    this.mounts.release(pod);
    return true;
  }

  /** Whether that time is still to come. If so, the pod is looked at again then. */
  private waits({ pod }: Worker, until = 0): boolean {
    const left = until - Date.now();
    if (left > 0) this.queue.addAfter(pod.metadata.uid, left);
    return left > 0;
  }

  /** With `trouble`, the pod is unready and its container is in that state. Returns nothing if the pod has changed. */
  private setStatus(
    pod: Pod,
    phase: string,
    trouble?: object,
    metadata: object = { resourceVersion: pod.metadata.resourceVersion },
  ): Promise<Pod | undefined> {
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
    return this.api.patchStatus('pods', keyOf(pod), { metadata, status }, 'strategic').catch(ignoring(404, 409));
  }

  private nextAddress(): string {
    const count = ++this.addresses;
    return `10.${128 + ((count >> 16) % 128)}.${(count >> 8) % 256}.${count % 256}`;
  }

  private note({ pod, done }: Worker, event: PodEvent, at = Date.now()): void {
    done.add(event);
    this.host.note({ pod: keyOf(pod), uid: pod.metadata.uid, node: pod.spec?.nodeName ?? '', event, at });
  }

  private noteOnce(worker: Worker, event: PodEvent): void {
    if (!worker.done.has(event)) this.note(worker, event);
  }
}
