import type { Api } from '../api/client.js';
import { ignoring } from '../api/client.js';
import type { Pod } from '../api/objects.js';
import { isFinished, isReady, keyOf } from '../api/objects.js';
import type { View } from '../api/view.js';
import { WorkQueue } from '../api/work-queue.js';
import type { Verdict, Webhooks } from './webhooks.js';

/**
 * Small stand-ins for operators that take an eviction or a cordon as their signal to move a pod. Each looks after the
 * pods whose `app` label is its own name, answers as the real one does, and lasts until the sandbox is reset.
 */
export class Operators {
  private stops: (() => void)[] = [];

  constructor(
    private readonly api: Api,
    private readonly view: View,
    private readonly webhooks: Webhooks,
    private readonly report: (error: unknown) => void,
  ) {}

  /** An eviction starts a live migration and is refused. Once the VM has moved, its pod is finished. */
  kubevirt({ migrationMs = 1000 } = {}): Promise<void> {
    const migrating = new Set<string>();
    return this.onEviction('virt-launcher-eviction-interceptor.kubevirt.io', 'virt-launcher', (pod) => {
      if (isFinished(pod)) return 'allow';
      if (pod.metadata.labels?.migratable === 'false') return { code: 429, message: 'The VMI is not live-migratable' };
      if (migrating.has(pod.metadata.uid)) return { code: 429, message: 'Evacuation in progress' };
      migrating.add(pod.metadata.uid);
      this.after(migrationMs, () => this.api.patchStatus('pods', keyOf(pod), { status: { phase: 'Succeeded' } }));
      return { code: 429, message: `Eviction triggered evacuation of VMI "${keyOf(pod)}"` };
    });
  }

  /** The Drain Cleaner marks the pod for the operator to restart. Without `denies`, it leaves the refusal to a budget. */
  strimzi({ denies = true, downForMs = 0, reconcileMs = 500 } = {}): Promise<void> {
    let upAt: number | undefined;
    return this.onEviction('strimzi-drain-cleaner.strimzi.io', 'kafka', (pod) => {
      upAt ??= Date.now() + downForMs;
      if (Date.now() < upAt) return 'allow';
      this.after(reconcileMs, () => this.remove(pod));
      return denies ? { code: 500, message: 'The pod will be rolled by the Strimzi Cluster Operator' } : 'allow';
    });
  }

  /** pod-graceful-drain turns the eviction into a dry run, takes the pod from its owner, and deletes it later. */
  gracefulDrain({ delayMs = 90_000 } = {}): Promise<void> {
    const draining = 'pod-graceful-drain/draining';
    const defer = async (pod: Pod): Promise<Verdict> => {
      if (!pod.metadata.labels?.[draining]) {
        const stripped = Object.fromEntries(Object.keys(pod.metadata.labels ?? {}).map((key) => [key, null]));
        const ownerReferences = pod.metadata.ownerReferences?.map((owner) => ({ ...owner, controller: false }));
        const annotations = { 'sandbox/app': 'behind-balancer' };
        await this.api.patch('pods', keyOf(pod), {
          metadata: { labels: { ...stripped, [draining]: 'true' }, annotations, ownerReferences },
        });
        this.after(delayMs, () => this.remove(pod));
      }
      return { patch: [{ op: 'add', path: '/deleteOptions/dryRun', value: ['All'] }] };
    };
    return this.onEviction('mutate.pod-graceful-drain.io', 'behind-balancer', defer, true);
  }

  /** A cordon of the primary's node makes it switch over, but only once every replica is ready on another node. */
  cloudNativePg(): void {
    this.reconcile(async () => {
      const pods = this.podsOf('postgres');
      const primary = pods.find(({ metadata }) => metadata.labels?.role === 'primary');
      const replicas = pods.filter((pod) => pod !== primary);
      const [next] = replicas;
      if (!primary || !next || !this.isCordoned(primary)) return;
      if (!replicas.every((pod) => isReady(pod) && !this.isCordoned(pod))) return;
      await this.api.patch('pods', keyOf(primary), { metadata: { labels: { role: 'replica' } } });
      await this.api.patch('pods', keyOf(next), { metadata: { labels: { role: 'primary' } } });
    });
  }

  /** Deletes the instance manager's budget once its node is cordoned and has no volume attached. */
  longhorn(): void {
    this.reconcile(async () => {
      for (const pod of this.podsOf('instance-manager')) {
        const isInUse = this.view.attachments.all().some(({ spec }) => spec.nodeName === pod.spec?.nodeName);
        if (this.isCordoned(pod) && !isInUse) await this.removeBudget('instance-manager');
      }
    });
  }

  /** The budget lets one OSD go. Rook then deletes the budget, which lets the node's other OSDs go too. */
  rook(): void {
    this.reconcile(async () => {
      const isDown = (pod: Pod): boolean => pod.metadata.deletionTimestamp !== undefined || !pod.spec?.nodeName;
      if (this.podsOf('rook-ceph-osd').some(isDown)) await this.removeBudget('rook-ceph-osd');
    });
  }

  reset(): void {
    for (const stop of this.stops) stop();
    this.stops = [];
  }

  private onEviction(
    name: string,
    app: string,
    judge: (pod: Pod) => Verdict | Promise<Verdict>,
    isMutating = false,
  ): Promise<void> {
    return this.webhooks.add({
      name,
      on: 'evictions',
      isMutating,
      judge: (request) => {
        const pod = this.podsOf(app).find((each) => keyOf(each) === `${request.namespace}/${request.name}`);
        return pod && !request.dryRun ? judge(pod) : 'allow';
      },
    });
  }

  private reconcile(work: () => Promise<void>): void {
    const queue = new WorkQueue(work, this.report);
    for (const informer of this.view.informers) this.stops.push(informer.onChange(() => queue.add('all')));
    this.stops.push(() => void queue.pause());
  }

  private after(milliseconds: number, work: () => Promise<unknown>): void {
    const timer = setTimeout(() => work().catch(ignoring(404, 409)).catch(this.report), milliseconds).unref();
    this.stops.push(() => clearTimeout(timer));
  }

  private podsOf(app: string): Pod[] {
    return this.view.pods
      .all()
      .filter(({ metadata }) => (metadata.labels?.app ?? metadata.annotations?.['sandbox/app']) === app);
  }

  private isCordoned(pod: Pod): boolean {
    return this.view.nodes.get(pod.spec?.nodeName ?? '')?.spec?.unschedulable === true;
  }

  private remove(pod: Pod): Promise<void> {
    return this.api.delete('pods', keyOf(pod), { preconditions: { uid: pod.metadata.uid } });
  }

  private async removeBudget(name: string): Promise<void> {
    if (this.view.budgets.get(name)) await this.api.delete('poddisruptionbudgets', name).catch(ignoring(404));
  }
}
