import { randomUUID } from 'node:crypto';
import { ACCOUNT, arn, groupArn, type InstanceState, type LifecycleAction, REGION, TERMINATING } from './model.js';

export interface AwsEvent {
  version: '0';
  id: string;
  source: string;
  'detail-type': string;
  account: string;
  region: string;
  time: string;
  resources: string[];
  detail: Record<string, unknown>;
}

export interface EnvelopeOptions {
  time?: Date;
  region?: string;
  account?: string;
  resources?: string[];
}

type InstanceAction = 'terminate' | 'stop' | 'hibernate';

/** EventBridge gives the time in whole seconds. */
export function envelope(
  source: string,
  detailType: string,
  detail: Record<string, unknown>,
  { time = new Date(), region = REGION, account = ACCOUNT, resources = [] }: EnvelopeOptions = {},
): AwsEvent {
  const seconds = time.toISOString().replace(/\.\d+Z$/, 'Z');
  return {
    version: '0',
    id: randomUUID(),
    source,
    'detail-type': detailType,
    account,
    region,
    time: seconds,
    resources,
    detail,
  };
}

function ec2Event(type: string, id: string, detail: Record<string, unknown>, options: EnvelopeOptions): AwsEvent {
  const resources = [arn('ec2', `instance/${id}`)];
  return envelope('aws.ec2', type, { 'instance-id': id, ...detail }, { resources, ...options });
}

export function lifecycleEvent(
  action: Pick<LifecycleAction, 'instanceId'> & Partial<LifecycleAction> & { metadata?: string },
  options: EnvelopeOptions = {},
): AwsEvent {
  const { group = 'workers', hook = 'drainward', origin = 'AutoScalingGroup', destination = 'EC2' } = action;
  const detail = {
    LifecycleActionToken: action.token ?? randomUUID(),
    AutoScalingGroupName: group,
    LifecycleHookName: hook,
    EC2InstanceId: action.instanceId,
    LifecycleTransition: TERMINATING,
    ...(action.metadata && { NotificationMetadata: action.metadata }),
    Origin: origin,
    Destination: destination,
    ...(destination === 'AutoScalingGroup' && { Action: 'ReplaceRootVolume' }),
  };
  const resources = [groupArn(group)];
  return envelope('aws.autoscaling', 'EC2 Instance-terminate Lifecycle Action', detail, { resources, ...options });
}

export function terminateSuccessfulEvent(id: string, options: EnvelopeOptions & { group?: string } = {}): AwsEvent {
  const { group = 'workers', time = new Date() } = options;
  const detail = {
    EC2InstanceId: id,
    AutoScalingGroupName: group,
    ActivityId: randomUUID(),
    Cause: 'An instance was taken out of service in response to a difference between desired and actual capacity.',
    StartTime: time.toISOString(),
    EndTime: time.toISOString(),
    StatusCode: 'InProgress',
  };
  const resources = [groupArn(group), arn('ec2', `instance/${id}`)];
  return envelope('aws.autoscaling', 'EC2 Instance Terminate Successful', detail, { resources, ...options });
}

/** The instance goes two minutes after `time`. */
export function spotWarningEvent(id: string, options: EnvelopeOptions & { action?: InstanceAction } = {}): AwsEvent {
  const detail = { 'instance-action': options.action ?? 'terminate' };
  return ec2Event('EC2 Spot Instance Interruption Warning', id, detail, options);
}

export function rebalanceEvent(id: string, options: EnvelopeOptions = {}): AwsEvent {
  return ec2Event('EC2 Instance Rebalance Recommendation', id, {}, options);
}

export function stateChangeEvent(id: string, state: InstanceState, options: EnvelopeOptions = {}): AwsEvent {
  return ec2Event('EC2 Instance State-change Notification', id, { state }, options);
}

export function capacityReservationEvent(
  id: string,
  options: EnvelopeOptions & { terminationTime?: Date } = {},
): AwsEvent {
  const { time = new Date(), terminationTime = new Date(time.getTime() + 120_000) } = options;
  const detail = {
    'instance-action': 'terminate',
    'instance-termination-time': terminationTime.toISOString(),
    azId: 'use1-az1',
  };
  return ec2Event('EC2 Capacity Reservation Instance Interruption Warning', id, detail, options);
}

export function capacityBlockEvent(endDate: Date, options: EnvelopeOptions = {}): AwsEvent {
  const detail = { 'capacity-reservation-id': 'cr-0123456789abcdef0', 'end-date': endDate.toISOString() };
  return envelope('aws.ec2', 'Capacity Block Expiration Warning', detail, options);
}

export interface HealthOptions extends EnvelopeOptions {
  startTime: Date;
  endTime?: Date;
  /** The event type code, without its prefix `AWS_EC2_`. */
  code?: string;
  statusCode?: 'upcoming' | 'open' | 'closed';
  entityStatus?: 'PENDING' | 'RESOLVED';
  /** Every update of one scheduled change has the same ARN. The default depends only on `code`. */
  eventArn?: string;
  eventRegion?: string;
  service?: string;
  category?: string;
  page?: number;
  totalPages?: number;
}

/** `entities` are instance ids or their ARNs. */
export function healthEvent(entities: string[], options: HealthOptions): AwsEvent {
  const { code = 'INSTANCE_RETIREMENT_SCHEDULED', eventRegion = REGION, region = REGION, service = 'EC2' } = options;
  const eventTypeCode = `AWS_${service}_${code}`;
  const detail = {
    eventArn: options.eventArn ?? `arn:aws:health:${eventRegion}::event/${service}/${eventTypeCode}/${eventTypeCode}_1`,
    service,
    eventTypeCode,
    eventTypeCategory: options.category ?? 'scheduledChange',
    communicationId: randomUUID(),
    eventRegion,
    statusCode: options.statusCode ?? 'upcoming',
    startTime: options.startTime.toUTCString(),
    ...(options.endTime && { endTime: options.endTime.toUTCString() }),
    affectedEntities: entities.map((entityValue) => ({ entityValue, status: options.entityStatus ?? 'PENDING' })),
    page: String(options.page ?? 1),
    totalPages: String(options.totalPages ?? 1),
    backupEvent: String(eventRegion !== region),
  };
  return envelope('aws.health', 'AWS Health Event', detail, { resources: entities, ...options });
}

/** What a hook with a notification target sends to SQS or SNS, in place of an event. */
export function flatHookMessage({ time, id, account, detail }: AwsEvent): Record<string, unknown> {
  return {
    Service: 'AWS Auto Scaling',
    Time: time.replace('Z', '.000Z'),
    RequestId: id,
    AccountId: account,
    ...detail,
  };
}

/** Auto Scaling sends this to the target once, when the hook is created. */
export function testNotification(group = 'workers'): Record<string, unknown> {
  return {
    Service: 'AWS Auto Scaling',
    Event: 'autoscaling:TEST_NOTIFICATION',
    Time: new Date().toISOString(),
    RequestId: randomUUID(),
    AccountId: ACCOUNT,
    AutoScalingGroupName: group,
    AutoScalingGroupARN: groupArn(group),
  };
}
