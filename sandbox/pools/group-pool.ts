import { AwsError, type Instance, type Scaling } from '../aws/model.js';
import type { Input } from '../aws/protocols.js';
import { CLUSTER_TAGS } from '../builders/nodes.js';
import { Pool, type PoolOptions, type PoolWorld, type Resize } from './pool.js';

export interface GroupOptions extends PoolOptions {
  readonly min?: number;
  readonly max?: number;
  /** The version of its launch template that it names. @default '$Latest' */
  readonly version?: string;
  /** Each of these makes LaunchInstances refuse. */
  readonly kind?: 'mixed' | 'warm-pool' | 'launch-configuration';
  /** AWS's documents do not say whether LaunchInstances raises the size. */
  readonly launchLeavesSize?: boolean;
  readonly hasHook?: boolean;
}

const invalid = (message: string): AwsError => new AwsError('ValidationError', message);
const noCapacity = (zone: string): string => `We currently do not have sufficient capacity in ${zone}.`;

/** An Auto Scaling group that keeps its size. */
export class GroupPool extends Pool implements Scaling {
  readonly resizes: Resize[] = [];
  readonly activities: Input[] = [];
  readonly zonesWithoutCapacity = new Set<string>();
  size: number;
  min: number;
  max: number;
  refresh: string | undefined;
  /** The instances that it has ended in order to even out its zones. */
  readonly rebalanced: string[] = [];
  private readonly answers = new Map<string, { zone: string; answer: Input }>();
  private readonly template: { id: string; latest: number; default: number };
  private rebalancing: Instance | undefined;

  constructor(
    world: PoolWorld,
    override readonly options: GroupOptions,
  ) {
    super(world, options);
    [this.size, this.min, this.max] = [options.size, options.min ?? 0, options.max ?? options.size + 5];
    this.template = { id: `lt-${options.name}`, latest: 1, default: 1 };
  }

  async scaleUp(): Promise<void> {
    this.setSize(this.size + 1, 'autoscaler');
  }

  async changeTemplate(): Promise<void> {
    this.template.latest++;
  }

  describe(): Input {
    const { kind, version = '$Latest' } = this.options;
    const specification = { LaunchTemplateId: this.template.id, Version: version };
    const mixed = {
      LaunchTemplate: { LaunchTemplateSpecification: specification, Overrides: [{ InstanceType: 'm6i.large' }] },
      InstancesDistribution: { OnDemandPercentageAboveBaseCapacity: 50 },
    };
    return {
      DesiredCapacity: this.size,
      MinSize: this.min,
      MaxSize: this.max,
      AvailabilityZones: this.zones,
      ...(kind === 'mixed' && { MixedInstancesPolicy: mixed }),
      ...(kind === 'warm-pool' && { WarmPoolConfiguration: { MinSize: 0 } }),
      ...(kind === 'launch-configuration' && this.launchedWith()),
      ...((!kind || kind === 'warm-pool') && { LaunchTemplate: specification }),
    };
  }

  launchNow(zone: string, token: string): Input {
    const known = this.answers.get(token);
    if (known && known.zone !== zone)
      throw new AwsError('IdempotentParameterMismatch', 'The token has other parameters');
    if (known) return known.answer;
    if (this.options.kind)
      throw new AwsError('UnsupportedOperation', `A group of the kind ${this.options.kind} is not supported`);
    if (!this.zones.includes(zone)) throw invalid(`The group is not in ${zone}`);
    if (this.size >= this.max) throw invalid(`The launch would exceed the maximum size of ${this.max}`);
    const instance = this.launchIn(zone);
    if (instance && !this.options.launchLeavesSize) this.setSize(this.size + 1, 'drainward');
    const answer = instance
      ? { Instances: [{ AvailabilityZone: zone, InstanceIds: [instance.id] }] }
      : { Errors: [{ ErrorCode: 'InsufficientInstanceCapacity', ErrorMessage: noCapacity(zone) }] };
    this.answers.set(token, { zone, answer });
    return answer;
  }

  resize(size: number): void {
    if (size > this.max) throw invalid(`New SetDesiredCapacity value ${size} is above max value ${this.max}`);
    if (size < this.min) throw invalid(`New SetDesiredCapacity value ${size} is below min value ${this.min}`);
    this.setSize(size, 'drainward');
  }

  /** Nothing says that a repeat is harmless, so here it lowers the size again. */
  retire(instance: Instance, decrements: boolean): void {
    if (decrements && this.size <= this.min)
      throw invalid(`Terminating the instance without a replacement would violate the minimum size of ${this.min}`);
    if (decrements) this.setSize(this.size - 1, 'drainward');
    this.retired.push({ instanceId: instance.id, at: Date.now() });
    this.end(instance);
  }

  protected async create(): Promise<void> {
    const { name, hasHook = true } = this.options;
    const { aws } = this.world;
    const hooks = hasHook ? [{ name: 'drainward', heartbeatTimeout: 300 }] : [];
    aws.addGroup({ name, tags: CLUSTER_TAGS, hooks }).scaling = this;
    aws.state.launchTemplates.set(this.template.id, this.template);
    await this.addFirstNodes({ group: name, launchedWith: this.launchedWith() });
  }

  protected async reconcile(): Promise<void> {
    const { instances } = this;
    const countIn = (zone: string): number => instances.filter((each) => each.zone === zone).length;
    const open = this.zones.filter((zone) => !this.zonesWithoutCapacity.has(zone));
    const [emptiest = this.zones[0] ?? ''] = open.toSorted((a, b) => countIn(a) - countIn(b));
    const [fullest = ''] = this.zones.toSorted((a, b) => countIn(b) - countIn(a));
    // Its default policy takes the fullest zone, and there the oldest instance, whatever runs on it.
    const victim = instances.find(({ zone }) => zone === fullest);
    if (instances.length < this.size) this.launchIn(emptiest);
    else if (this.rebalancing?.lifecycleState === 'Pending') return;
    else if (instances.length > this.size && victim) {
      if (this.rebalancing) this.rebalanced.push(victim.id);
      else this.retired.push({ instanceId: victim.id, at: Date.now() });
      this.rebalancing = undefined;
      this.end(victim);
    } else if (open.length > 0 && countIn(fullest) > countIn(emptiest) + 1) this.rebalancing = this.launchIn(emptiest);
    await this.deleteLostNodes();
  }

  protected async scaleDown(instanceId: string): Promise<void> {
    this.setSize(this.size - 1, 'taken-back');
    this.end(this.world.aws.instance(instanceId));
  }

  private setSize(size: number, by: Resize['by']): void {
    this.resizes.push({ at: Date.now(), by, change: size - this.size });
    this.size = size;
  }

  private launchedWith(): Input {
    const { kind, version = '$Latest' } = this.options;
    const { id, latest } = this.template;
    const number = { $Latest: latest, $Default: this.template.default }[version] ?? version;
    return kind === 'launch-configuration'
      ? { LaunchConfigurationName: `configuration-${latest}` }
      : { LaunchTemplate: { LaunchTemplateId: id, Version: String(number) } };
  }

  private launchIn(zone: string): Instance | undefined {
    const isFull = this.zonesWithoutCapacity.has(zone);
    this.activities.unshift(
      isFull ? { StatusCode: 'Failed', StatusMessage: noCapacity(zone) } : { StatusCode: 'Successful' },
    );
    return isFull ? undefined : this.launch({ group: this.options.name, zone, launchedWith: this.launchedWith() });
  }

  /** It leaves its load balancers first, and only then waits for its hooks. */
  private end(instance: Instance): void {
    if (instance.endingAt !== undefined) return;
    instance.endingAt = Date.now();
    instance.lifecycleState = 'Terminating';
    this.background(async () => {
      await this.pause(this.options.reactMs ?? 200);
      for (const event of this.world.aws.scaleIn(instance.id)) this.world.aws.emit(event);
    });
  }
}
