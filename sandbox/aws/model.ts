export const REGION = 'us-east-1';
export const ACCOUNT = '123456789012';

export type Tags = Record<string, string>;
export type InstanceState = 'pending' | 'running' | 'stopping' | 'stopped' | 'shutting-down' | 'terminated';
export type Place = 'EC2' | 'AutoScalingGroup' | 'WarmPool';

export interface ScheduledEvent {
  id: string;
  code: string;
  /** It begins with `[Completed]` or `[Canceled]` once the event is over. */
  description?: string;
  start: Date;
  /** Without this, it cannot be moved. */
  latestStart?: Date;
  /** After a move, EC2 lists the earlier start for a while. */
  before?: { start: Date; isShownUntil: number };
}

export interface Instance {
  id: string;
  tags: Tags;
  state: InstanceState;
  zone: string;
  privateDnsName?: string;
  launchTime: Date;
  /** When `state` last changed. */
  stateSince: Date;
  /** When EC2 or Auto Scaling began to end it. */
  endingAt?: number;
  terminationProtection: boolean;
  stopProtection?: boolean;
  /** A type with a `d` after its generation, such as `m6id.large`, has an instance store. */
  type: string;
  hasInstanceStoreRoot?: boolean;
  spot?: 'one-time' | 'persistent';
  /** How long it stays `stopping`. */
  stopMs?: number;
  /** How long it stays `shutting-down`. */
  terminateMs?: number;
  /** How long a reboot takes, from the request until the kubelet is back. */
  rebootMs?: number;
  /** As in EKS Auto Mode: a filter hides it unless the caller asks for such instances, and it cannot be terminated. */
  isManaged?: boolean;
  /** It runs, but no answer lists it, as if it were in another account. */
  isOmitted?: boolean;
  events?: ScheduledEvent[];
  group?: string;
  /** Its launch template or configuration, as Auto Scaling describes it. */
  launchedWith?: Record<string, unknown>;
  /** As DescribeAutoScalingInstances gives it, for a member of a group. */
  lifecycleState?: string;
  /** The lifecycle actions that Auto Scaling still waits for. */
  openActions: LifecycleAction[];
}

export interface Hook {
  name: string;
  /** Seconds. */
  heartbeatTimeout: number;
  transition: string;
  defaultResult: 'CONTINUE' | 'ABANDON';
}

export interface Group {
  name: string;
  tags: Tags;
  hooks: Hook[];
  /** Without this, the group only has the instances that a test gives it. */
  scaling?: Scaling;
}

/** What a group does about its size. The methods throw what AWS would refuse. */
export interface Scaling {
  /** The latest first. */
  readonly activities: readonly Record<string, unknown>[];
  /** The status of its latest instance refresh. */
  readonly refresh: string | undefined;
  describe(): Record<string, unknown>;
  launchNow(zone: string, token: string): Record<string, unknown>;
  resize(size: number): void;
  retire(instance: Instance, decrements: boolean): void;
}

export interface LifecycleAction {
  instanceId: string;
  group: string;
  hook: string;
  token: string;
  origin: Place;
  destination: Place;
}

export const TERMINATING = 'autoscaling:EC2_INSTANCE_TERMINATING';

export function arn(service: string, resource: string): string {
  return `arn:aws:${service}:${REGION}:${ACCOUNT}:${resource}`;
}

export function groupArn(name: string): string {
  return arn('autoscaling', `autoScalingGroup:00000000-0000-4000-8000-000000000000:autoScalingGroupName/${name}`);
}

/** An answer that AWS gives with an error status. */
export class AwsError extends Error {
  constructor(
    readonly code: string,
    message: string,
    readonly status: number = 400,
  ) {
    super(message);
  }
}
