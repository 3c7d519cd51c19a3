import type { Api } from '../api/client.js';
import { ignoring } from '../api/client.js';
import type { Informer } from '../api/informer.js';
import type { Machine, Node } from '../api/objects.js';
import { instanceIdOf, keyOf } from '../api/objects.js';
import type { MachineResource, Resource } from '../api/resources.js';
import type { View } from '../api/view.js';
import { WorkQueue } from '../api/work-queue.js';
import type { AwsStandIn } from '../aws/index.js';

/** What the controllers that own instances share. Each starts switched off, and looks only at deletions. */
export abstract class DeletionController {
  readonly queue: WorkQueue;
  private running: AbortController | undefined;
  private worksOn: ((machine: Machine) => boolean) | undefined;

  constructor(
    protected readonly api: Api,
    protected readonly view: View,
    protected readonly aws: AwsStandIn,
    private readonly machines: Informer<MachineResource>,
    private readonly finalizer: string,
    report: (error: unknown) => void,
  ) {
    this.queue = new WorkQueue((key) => this.sync(key), report);
    machines.onChange(({ object }) => this.queue.add(keyOf(object)));
    // A real controller polls EC2 more often than drainward does, so this one hears of each change at once.
    aws.onStateChange(({ id }) => {
      for (const machine of machines.all()) if (instanceIdOf(machine) === id) this.queue.add(keyOf(machine));
    });
  }

  /** Starts the controller. To simulate it being stuck on a Machine, make `worksOn` return false for that Machine. */
  start(worksOn: (machine: Machine) => boolean = () => true): void {
    this.worksOn = worksOn;
    this.running = new AbortController();
    for (const machine of this.machines.all()) this.queue.add(keyOf(machine));
  }

  stop(): void {
    this.running?.abort();
    this.running = undefined;
  }

  protected get isRunning(): boolean {
    return this.running !== undefined;
  }

  protected abstract carryOn(machine: Machine, signal: AbortSignal): Promise<void>;

  /** What follows when a Machine has gone, whether or not the controller runs. */
  protected async afterRemoval(_key: string): Promise<void> {}

  protected nodeOf(machine: Machine): Node | undefined {
    return this.view.nodes.all().find((node) => instanceIdOf(node) === instanceIdOf(machine));
  }

  /** Says whether the instance has gone. */
  protected terminate(machine: Machine): boolean {
    const instance = this.aws.instances.get(instanceIdOf(machine) ?? '');
    if (!instance || instance.state === 'terminated') return true;
    this.aws.terminate(instance.id);
    return false;
  }

  protected async removeFinalizer(object: Machine | Node, resource: Resource = this.machines.resource): Promise<void> {
    const { finalizers = [], resourceVersion } = object.metadata;
    const metadata = { finalizers: finalizers.filter((each) => each !== this.finalizer), resourceVersion };
    await this.api.patch(resource, keyOf(object), { metadata }).catch(ignoring(404, 409));
  }

  private async sync(key: string): Promise<void> {
    const machine = this.machines.get(key);
    if (!machine) return this.afterRemoval(key);
    const { deletionTimestamp, finalizers = [] } = machine.metadata;
    if (this.running && this.worksOn?.(machine) && deletionTimestamp && finalizers.includes(this.finalizer))
      await this.carryOn(machine, this.running.signal);
  }
}
