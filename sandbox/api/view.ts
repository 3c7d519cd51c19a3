import type { Api } from './client.js';
import { Informer } from './informer.js';
import type { Pod } from './objects.js';
import type { ClusterApiResource, MachineResource, Resource } from './resources.js';

/** The cluster as last seen by a watch. Reading it costs no request; it lags the API server by milliseconds. */
export class View {
  readonly pods: Informer<'pods'>;
  readonly nodes: Informer<'nodes'>;
  readonly attachments: Informer<'volumeattachments'>;
  readonly budgets: Informer<'poddisruptionbudgets'>;
  readonly deployments: Informer<'deployments'>;
  /** Stays empty on a cluster without the Machine API. */
  readonly machines: Informer<MachineResource>;
  readonly clusterApiMachines: Informer<MachineResource>;
  readonly nodeClaims: Informer<MachineResource>;
  private readonly podsByNode = new Map<string, Map<string, Pod>>();

  constructor(api: Api, clusterApi: ClusterApiResource = 'cluster-api-v1beta2') {
    this.clusterApiMachines = new Informer<MachineResource>(api, clusterApi);
    this.nodeClaims = new Informer<MachineResource>(api, 'nodeclaims');
    this.pods = new Informer(api, 'pods');
    this.nodes = new Informer(api, 'nodes');
    this.attachments = new Informer(api, 'volumeattachments');
    this.budgets = new Informer(api, 'poddisruptionbudgets');
    this.deployments = new Informer(api, 'deployments');
    this.machines = new Informer<MachineResource>(api, 'machines');
    this.pods.onChange(({ type, object }) => this.index(object, type === 'DELETED'));
  }

  get informers(): Informer<Resource>[] {
    return [
      this.pods,
      this.nodes,
      this.attachments,
      this.budgets,
      this.deployments,
      ...this.machineInformers,
    ] as Informer<Resource>[];
  }

  get machineInformers(): Informer<MachineResource>[] {
    return [this.machines, this.clusterApiMachines, this.nodeClaims];
  }

  /** `installed` has the kinds of Machine that the cluster serves. */
  async start(installed: readonly Resource[]): Promise<void> {
    const absent: unknown[] = this.machineInformers.filter(({ resource }) => !installed.includes(resource));
    const served = this.informers.filter((informer) => !absent.includes(informer));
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
