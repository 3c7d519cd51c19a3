import type { Api } from './client.js';
import { Informer } from './informer.js';
import type { Pod } from './objects.js';
import type { Resource } from './resources.js';

/** The cluster as last seen by a watch. Reading it costs no request; it lags the API server by milliseconds. */
export class View {
  readonly pods: Informer<'pods'>;
  readonly nodes: Informer<'nodes'>;
  readonly attachments: Informer<'volumeattachments'>;
  readonly budgets: Informer<'poddisruptionbudgets'>;
  /** Stays empty on a cluster without the Machine API. */
  readonly machines: Informer<'machines'>;
  private readonly podsByNode = new Map<string, Map<string, Pod>>();

  constructor(api: Api) {
    this.pods = new Informer(api, 'pods');
    this.nodes = new Informer(api, 'nodes');
    this.attachments = new Informer(api, 'volumeattachments');
    this.budgets = new Informer(api, 'poddisruptionbudgets');
    this.machines = new Informer(api, 'machines');
    this.pods.onChange(({ type, object }) => this.index(object, type === 'DELETED'));
  }

  get informers(): Informer<Resource>[] {
    return [this.pods, this.nodes, this.attachments, this.budgets, this.machines] as Informer<Resource>[];
  }

  async start(hasMachines: boolean): Promise<void> {
    const served = this.informers.filter(({ resource }) => hasMachines || resource !== 'machines');
    await Promise.all(served.map((informer) => informer.start()));
  }

  stop(): void {
    for (const informer of this.informers) informer.stop();
  }

  podsOn(node: string): Pod[] {
    return [...(this.podsByNode.get(node)?.values() ?? [])];
  }

  isEmpty(): boolean {
    return this.informers.every((informer) => informer.all().length === 0);
  }

  private index(pod: Pod, isGone: boolean): void {
    const node = pod.spec?.nodeName;
    if (!node) return;
    const pods = this.podsByNode.get(node) ?? new Map<string, Pod>();
    this.podsByNode.set(node, pods);
    if (isGone) pods.delete(pod.metadata.uid);
    else pods.set(pod.metadata.uid, pod);
  }
}
