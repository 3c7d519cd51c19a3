import { setTimeout as sleep } from 'node:timers/promises';
import { type Api, ignoring } from '../api/client.js';
import { instanceIdOf, isDaemonSetPod, type Node } from '../api/objects.js';
import type { View } from '../api/view.js';
import type { AwsStandIn, Instance, NewInstance } from '../aws/index.js';
import { CLUSTER_TAGS, type Nodes, type SandboxNode } from '../builders/nodes.js';
import type { Kubelets } from '../simulators/kubelets.js';

export interface PoolWorld {
  readonly api: Api;
  readonly view: View;
  readonly aws: AwsStandIn;
  readonly nodes: Nodes;
  readonly kubelets: Kubelets;
  report(error: unknown): void;
}

export interface PoolOptions {
  /** Its nodes are labelled `pool: <name>`. */
  readonly name: string;
  readonly size: number;
  readonly zones?: readonly string[];
  readonly allocatable?: Record<string, string>;
  /** From a launch until the Node is Ready. It registers shortly before that. Real ones take a minute or more. */
  readonly bootMs?: number;
  /** How often the owner compares what it has with its size. Auto Scaling takes about ten seconds. */
  readonly reactMs?: number;
}

/** A change of the owner's size. When the autoscaler removes a node that drainward has launched, that is `taken-back`. */
export interface Resize {
  readonly at: number;
  readonly by: 'drainward' | 'autoscaler' | 'taken-back';
  readonly change: number;
}

const SHIELD = 'cluster-autoscaler.kubernetes.io/scale-down-disabled';

/** Some nodes with what launches and ends them, and the cluster autoscaler beside it. */
export abstract class Pool {
  /** The nodes that it began with, in the order of their zones and names. */
  readonly nodes: SandboxNode[] = [];
  readonly launched: { readonly instanceId: string; readonly at: number }[] = [];
  /** The instances that it has ended because it was told to, or had too many. */
  readonly retired: { readonly instanceId: string; readonly at: number }[] = [];
  /** What the next instances do. */
  image: 'good' | 'never-joins' | 'never-ready' = 'good';
  /** The autoscaler removes a new node that has been empty for this long. The real one waits ten minutes. */
  removesEmptyAfterMs = Number.POSITIVE_INFINITY;
  /** A controller that is down does nothing about its size. */
  isDown = false;
  protected readonly zones: readonly string[];
  protected readonly stopping = new AbortController();
  private readonly running = new Set<Promise<unknown>>();
  private readonly emptySince = new Map<string, number>();

  constructor(
    protected readonly world: PoolWorld,
    readonly options: PoolOptions,
  ) {
    this.zones = options.zones ?? ['us-east-1a'];
  }

  /** What the owner wants now. */
  abstract get size(): number;
  abstract get resizes(): readonly Resize[];
  /** The autoscaler asks for one more node. */
  abstract scaleUp(): Promise<void>;
  /** From now on the owner launches differently. */
  abstract changeTemplate(): Promise<void>;
  protected abstract create(): Promise<void>;
  protected abstract reconcile(): Promise<void>;
  protected abstract scaleDown(instanceId: string): Promise<void>;

  /** The instances that it began with or has launched, and that have not begun to end. */
  get instances(): Instance[] {
    const all = [...this.nodes, ...this.launched].flatMap(
      ({ instanceId }) => this.world.aws.instances.get(instanceId) ?? [],
    );
    return all.filter(({ endingAt }) => endingAt === undefined);
  }

  nodeOf(instanceId: string): Node | undefined {
    return this.world.view.nodes.all().find((node) => instanceIdOf(node) === instanceId);
  }

  async start(): Promise<this> {
    await this.create();
    const order = (node: SandboxNode): string => `${this.world.aws.instance(node.instanceId).zone} ${node.name}`;
    this.nodes.sort((a, b) => (order(a) < order(b) ? -1 : 1));
    this.background(async () => {
      for (;;) {
        await this.pause(this.options.reactMs ?? 200);
        if (!this.isDown) await this.reconcile();
        await this.removeEmptyNodes();
      }
    });
    return this;
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    await Promise.all(this.running);
  }

  protected pause(milliseconds: number): Promise<void> {
    return sleep(milliseconds, undefined, { signal: this.stopping.signal });
  }

  protected background(work: () => Promise<void>): void {
    const running = work()
      .catch((error: unknown) => this.stopping.signal.aborted || this.world.report(error))
      .finally(() => this.running.delete(running));
    this.running.add(running);
  }

  protected async addFirstNodes(instance: NewInstance): Promise<void> {
    const { size, name, allocatable } = this.options;
    const add = (index: number): Promise<SandboxNode> =>
      this.world.nodes.add({
        labels: { pool: name },
        allocatable,
        instance: { ...instance, zone: this.zones[index % this.zones.length] },
      });
    this.nodes.push(...(await Promise.all(Array.from({ length: size }, (_, index) => add(index)))));
  }

  /** The instance is pending at first, then runs, then registers a Node that is not Ready, and then becomes Ready. */
  protected launch(given: NewInstance, onJoined: (node: SandboxNode) => Promise<unknown> = async () => {}): Instance {
    const { aws, nodes, kubelets } = this.world;
    const { name, allocatable, bootMs = 900 } = this.options;
    const { image } = this;
    const instance = aws.addInstance({ ...given, tags: CLUSTER_TAGS, state: 'pending', launchTime: new Date() });
    if (instance.group) instance.lifecycleState = 'Pending';
    this.launched.push({ instanceId: instance.id, at: Date.now() });
    const lives = (): Promise<boolean> => this.pause(bootMs / 3).then(() => instance.endingAt === undefined);
    this.background(async () => {
      if (!(await lives())) return;
      aws.setState(instance.id, 'running');
      if (instance.group) instance.lifecycleState = 'InService';
      if (image === 'never-joins' || !(await lives())) return;
      const node = await nodes.add({ labels: { pool: name }, allocatable, instance: instance.id, isReady: false });
      await onJoined(node);
      if (image === 'good' && (await lives())) await kubelets.setHealth(node.name, 'healthy');
    });
    return instance;
  }

  /** The cloud controller deletes the Node of an instance that has gone. */
  protected async deleteLostNodes(): Promise<void> {
    for (const { instanceId } of [...this.nodes, ...this.launched]) {
      const { state, stateSince } = this.world.aws.instance(instanceId);
      const node = state === 'terminated' && Date.now() > stateSince.getTime() + 1000 && this.nodeOf(instanceId);
      if (node) await this.world.api.delete('nodes', node.metadata.name).catch(ignoring(404));
    }
  }

  private async removeEmptyNodes(): Promise<void> {
    for (const { id } of this.instances.filter(({ id }) => this.launched.some(({ instanceId }) => instanceId === id))) {
      const { metadata } = this.nodeOf(id) ?? {};
      const isUnneeded =
        metadata && !metadata.annotations?.[SHIELD] && this.world.view.podsOn(metadata.name).every(isDaemonSetPod);
      const since = this.emptySince.get(id) ?? Date.now();
      this.emptySince.set(id, isUnneeded ? since : Date.now());
      if (!isUnneeded || Date.now() < since + this.removesEmptyAfterMs) continue;
      this.emptySince.set(id, Number.POSITIVE_INFINITY);
      await this.scaleDown(id);
    }
  }
}
