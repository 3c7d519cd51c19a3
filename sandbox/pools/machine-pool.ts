import { ignoring, type Manifest } from '../api/client.js';
import { Informer } from '../api/informer.js';
import { instanceIdOf, type KubeObject, keyOf, type Machine } from '../api/objects.js';
import type { MachineResource, Resource } from '../api/resources.js';
import type { SandboxNode } from '../builders/nodes.js';
import { waitFor } from '../wait.js';
import { Pool, type Resize } from './pool.js';

/** A controller that keeps as many Machines as an object's `spec.replicas` says. The Machines' own controller must run too. */
export abstract class MachinePool extends Pool {
  readonly resizes: Resize[] = [];
  /** The provider's reason, if the next Machines are to get no instance. */
  failure: string | undefined;
  protected generation = 1;
  private informer: Informer<Resource> | undefined;
  private made = 0;
  private replicas = this.options.size;
  /** By the resource version that it has written, why the autoscaler changed the size. */
  private readonly ownWrites = new Map<string, Resize['by']>();

  abstract readonly ownerResource: Resource;
  abstract readonly ownerKey: string;
  protected abstract readonly machines: Informer<MachineResource>;
  protected abstract readonly deleteFirst: string;
  protected abstract createOwner(): Promise<void>;
  protected abstract machineManifest(name: string): Promise<Manifest & { spec: object }>;
  protected abstract statusOf(state: { node?: SandboxNode; failure?: string }): object;
  /** The Machines that it counts, with the one that it would delete first at the front. */
  protected abstract inDeletionOrder(machines: Machine[]): Machine[];

  get size(): number {
    return this.replicas;
  }

  get owner(): KubeObject | undefined {
    return this.informer?.get(this.ownerKey) as KubeObject | undefined;
  }

  machineOf(instanceId: string): Machine | undefined {
    return this.machines.all().find((machine) => instanceIdOf(machine) === instanceId);
  }

  scaleUp(): Promise<void> {
    return this.changeSize(1, 'autoscaler');
  }

  override async stop(): Promise<void> {
    this.informer?.stop();
    await super.stop();
  }

  /** Makes a Machine at once, as if the owner had had it for long. */
  async addMachine(node: SandboxNode | undefined, failure?: string): Promise<string> {
    const { api } = this.world;
    const manifest = await this.machineManifest(`${this.options.name}-${++this.made}`);
    const { resource } = this.machines;
    const key = keyOf(
      await api.create(resource, { ...manifest, spec: { ...manifest.spec, providerID: node?.providerId } }),
    );
    await api.patchStatus(resource, key, { status: this.statusOf({ node, failure }) });
    await waitFor(() => this.machines.get(key)?.status, { what: `machine ${key}` });
    return key;
  }

  protected async create(): Promise<void> {
    await Promise.all([this.createOwner(), this.addFirstNodes({ group: undefined })]);
    for (const node of this.nodes) await this.addMachine(node);
    this.informer = new Informer(this.world.api, this.ownerResource);
    this.informer.onChange(({ object }) => {
      const { metadata, spec } = object as KubeObject;
      const change = Number(spec?.replicas) - this.replicas;
      if (keyOf({ metadata }) !== this.ownerKey || change === 0) return;
      const by = this.ownWrites.get(metadata.annotations?.['sandbox/write'] ?? '') ?? 'drainward';
      this.ownWrites.delete(metadata.annotations?.['sandbox/write'] ?? '');
      this.resizes.push({ at: Date.now(), by, change });
      this.replicas += change;
    });
    await this.informer.start();
  }

  protected async reconcile(): Promise<void> {
    const { api } = this.world;
    const { resource } = this.machines;
    const own = (machine: Machine): boolean => machine.metadata.labels?.pool === this.options.name;
    if (this.inDeletionOrder(this.machines.all().filter(own)).length === this.replicas) return;
    // The two watches may be apart, and the real controller waits until its own has caught up.
    const replicas = Number(((await api.get(this.ownerResource, this.ownerKey)) as KubeObject).spec?.replicas);
    const counted = this.inDeletionOrder((await api.list(resource)).filter(own));
    if (counted.length < replicas) return this.provision(await this.addMachine(undefined, this.failure));
    for (const machine of counted
      .slice(0, counted.length - replicas)
      .filter(({ metadata }) => !metadata.deletionTimestamp)) {
      const instanceId = instanceIdOf(machine);
      if (instanceId && machine.metadata.annotations?.[this.deleteFirst] !== 'autoscaler')
        this.retired.push({ instanceId, at: Date.now() });
      await api.delete(resource, keyOf(machine)).catch(ignoring(404));
    }
  }

  protected async scaleDown(instanceId: string): Promise<void> {
    const machine = this.machineOf(instanceId);
    if (!machine || machine.metadata.deletionTimestamp) return;
    await this.world.api.patch(this.machines.resource, keyOf(machine), {
      metadata: { annotations: { [this.deleteFirst]: 'autoscaler' } },
    });
    await this.changeSize(-1, 'taken-back');
  }

  private async provision(key: string): Promise<void> {
    if (this.failure) return;
    const { api } = this.world;
    const { resource } = this.machines;
    const joined = (node: SandboxNode): Promise<unknown> =>
      api.patchStatus(resource, key, { status: this.statusOf({ node }) }).catch(ignoring(404));
    const { id, zone } = this.launch({ zone: this.zones[0] }, joined);
    await api.patch(resource, key, { spec: { providerID: `aws:///${zone}/${id}` } });
  }

  private async changeSize(change: number, by: Resize['by']): Promise<void> {
    const id = String(Math.random());
    this.ownWrites.set(id, by);
    await this.world.api.update(this.ownerResource, this.ownerKey, (object) => {
      const { metadata, spec } = object as KubeObject;
      metadata.annotations = { ...metadata.annotations, 'sandbox/write': id };
      Object.assign(spec ?? {}, { replicas: Number(spec?.replicas) + change });
    });
  }
}
