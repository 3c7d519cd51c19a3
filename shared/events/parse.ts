import * as z from 'zod';
import { BadInput } from '../errors.js';
import { LIMITS } from '../input/document.js';
import { suggestion } from '../input/suggest.js';
import { validate } from '../input/validate.js';
import { INSTANCE_ID } from '../model/instance.js';
import { taskSchema } from '../model/task.js';
import type { Trigger } from '../model/trigger.js';
import { SOURCES } from '../names.js';
import { quoted } from '../printable.js';
import { MINUTE } from '../time.js';
import { AWS_EVENTS, HINT_TYPES, TRIAL_TYPE } from './types.js';
import { tooManyEvents, unwrap } from './unwrap.js';

const SPOT_NOTICE = 2 * MINUTE;
const ISO_TIME = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:?\d\d)$/;
/** As AWS Health writes it: `Mon, 04 Jan 2027 08:00:00 GMT`. */
const HTTP_TIME = /^\w{3}, \d{1,2} \w{3} \d{4} \d\d:\d\d:\d\d GMT$/;
const LAST_YEAR = Date.UTC(9000, 0);

const time = z
  .string()
  .refine(
    (text) => (ISO_TIME.test(text) || HTTP_TIME.test(text)) && Date.parse(text) >= 0 && Date.parse(text) < LAST_YEAR,
    {
      error: 'must be a time with its zone, such as 2027-01-04T08:00:00Z',
    },
  )
  .transform((text) => Date.parse(text));
const instanceId = z.string().regex(INSTANCE_ID, 'must be an instance id such as i-0123456789abcdef0');
const name = z.string().min(1).max(255);

const envelopeSchema = z.object({ source: z.string(), 'detail-type': z.string(), time, detail: z.looseObject({}) });

type Parser = (event: unknown, at: number, source: string) => Trigger[];

function parser<T>(detail: z.ZodType<T>, read: (detail: T, at: number) => Trigger | Trigger[]): Parser {
  return (event, at, source) => [read(validate(z.object({ detail }), event, source).detail, at)].flat();
}

const ignored = (why: string): Trigger => ({ kind: 'ignored', why });

const lifecycleDetail = z.object({
  EC2InstanceId: instanceId,
  AutoScalingGroupName: name,
  LifecycleHookName: name,
  LifecycleTransition: z.literal('autoscaling:EC2_INSTANCE_TERMINATING').optional(),
});

function hookTrigger(detail: Omit<z.output<typeof lifecycleDetail>, 'LifecycleTransition'>, at: number): Trigger {
  const { EC2InstanceId: id, AutoScalingGroupName: group, LifecycleHookName: hookName } = detail;
  return { kind: 'hook', instanceId: id, at, group, hookName };
}

/**
 * Parses what a hook sends to an SQS or SNS target, which has no EventBridge envelope. Returns undefined for any other
 * message.
 */
function parseHookMessage(message: unknown, source: string): Trigger | undefined {
  if (typeof message !== 'object' || message === null || 'detail-type' in message) return undefined;
  if ('Event' in message && message.Event === 'autoscaling:TEST_NOTIFICATION')
    return ignored("it is Auto Scaling's test message");
  if (!('LifecycleTransition' in message)) return undefined;
  if (message.LifecycleTransition === 'autoscaling:EC2_INSTANCE_LAUNCHING')
    return ignored('a launch takes no node away');
  const fields = validate(lifecycleDetail.extend({ Time: time }), message, source);
  return hookTrigger(fields, fields.Time);
}

const healthKind = z.object({
  service: z.string(),
  eventTypeCategory: z.enum(['scheduledChange', 'issue', 'accountNotification', 'investigation']),
  eventTypeCode: z.string(),
});
const healthDetail = healthKind.extend({
  eventArn: z.string().min(1),
  eventRegion: z.string().default(''),
  statusCode: z.enum(['upcoming', 'open', 'closed']).default('upcoming'),
  startTime: time,
  endTime: time.optional(),
  affectedEntities: z.array(z.object({ entityValue: z.string(), status: z.string().optional() })).default([]),
});

const parseMaintenance = parser(healthDetail, (detail, at) => {
  const signals = detail.affectedEntities.flatMap(({ entityValue, status }): Trigger[] => {
    const id = entityValue.split('/').at(-1) ?? '';
    if (!INSTANCE_ID.test(id)) return [];
    const { eventArn: arn, eventRegion: region, startTime: start, endTime: end } = detail;
    const isOver = detail.statusCode === 'closed' || status?.toUpperCase() === 'RESOLVED';
    const endsWithReboot = detail.eventTypeCode.includes('INSTANCE_REBOOT');
    return [{ kind: 'maintenance', instanceId: id, at, arn, region, start, end, isOver, endsWithReboot }];
  });
  return signals.length > 0 ? signals : ignored('the Health event names no instance');
});

const PARSERS: Record<keyof typeof AWS_EVENTS, Parser> = {
  lifecycle: parser(lifecycleDetail, hookTrigger),
  terminated: parser(z.object({ EC2InstanceId: instanceId }), (detail, at) => ({
    kind: 'state',
    instanceId: detail.EC2InstanceId,
    at,
    isDown: true,
  })),
  spot: parser(
    z.object({ 'instance-id': instanceId, 'instance-action': z.enum(['terminate', 'stop', 'hibernate']) }),
    ({ 'instance-id': id, 'instance-action': action }, at) => {
      // A hibernation begins at once, without the two minutes of notice.
      const deadline = action === 'hibernate' ? at : at + SPOT_NOTICE;
      return { kind: 'spot', instanceId: id, at, deadline, mayRestart: action !== 'terminate' };
    },
  ),
  reservation: parser(
    z.object({ 'instance-id': instanceId, 'instance-termination-time': time.optional() }),
    (detail, at) => ({
      kind: 'spot',
      instanceId: detail['instance-id'],
      at,
      deadline: detail['instance-termination-time'] ?? at + SPOT_NOTICE,
      mayRestart: false,
    }),
  ),
  rebalance: parser(z.object({ 'instance-id': instanceId }), (detail, at) => ({
    kind: 'rebalance',
    instanceId: detail['instance-id'],
    at,
  })),
  stateChange: parser(
    z.object({
      'instance-id': instanceId,
      state: z.enum(['pending', 'running', 'stopping', 'stopped', 'shutting-down', 'terminated']),
    }),
    ({ 'instance-id': id, state }, at) => ({
      kind: 'state',
      instanceId: id,
      at,
      isDown: state === 'stopped' || state === 'terminated',
    }),
  ),
  health(event, at, source) {
    const { detail } = validate(z.object({ detail: healthKind }), event, source);
    const isMaintenance = detail.service === 'EC2' && detail.eventTypeCategory === 'scheduledChange';
    // Other scheduled changes, such as the end of an AMI's life, name instances but interrupt none.
    const interrupts = /STOP|RETIREMENT|TERMINATION|REBOOT|MAINTENANCE/.test(detail.eventTypeCode);
    return isMaintenance && interrupts
      ? parseMaintenance(event, at, source)
      : [ignored('the Health event interrupts no instance')];
  },
};

const parseHint = parser(
  taskSchema
    .pick({ version: true, cause: true, occurrence: true, node: true, machine: true })
    .extend({ cluster: z.string().optional(), instanceId: instanceId.optional() }),
  ({ version: _, cluster, ...hint }) => ({ kind: 'hint', cluster, hint }),
);

/** Checks every event before it returns any, so one bad message rejects the whole batch. */
export function parseEvents(value: unknown, source = 'the event'): Trigger[] {
  const events = unwrap(value, source);
  if (events.length === 0) throw new BadInput(`Cannot use ${source}: it holds no event`);
  if (events.reduce<number>((sum, event) => sum + Math.max(1, entitiesIn(event)), 0) > LIMITS.events)
    throw tooManyEvents(source);
  return events.flatMap((event) => parseHookMessage(event, source) ?? parseEvent(event, source));
}

function entitiesIn(event: unknown): number {
  const entities = (event as { detail?: { affectedEntities?: unknown } } | null)?.detail?.affectedEntities;
  return Array.isArray(entities) ? entities.length : 0;
}

function parseEvent(event: unknown, source: string): Trigger[] {
  const { source: from, 'detail-type': type, time: at } = validate(envelopeSchema, event, source);
  if (from === SOURCES.hints && Object.values<string>(HINT_TYPES).includes(type)) return parseHint(event, at, source);
  const known = Object.entries(AWS_EVENTS) as [keyof typeof AWS_EVENTS, { source: string; type: string }][];
  const [key, match] = known.find(([, each]) => each.type === type) ?? [];
  if (key && match?.source === from) return PARSERS[key](event, at, source);
  if (match)
    throw new BadInput(`Cannot use ${source}: the source of ${quoted(type)} is ${match.source}, not ${quoted(from)}`);
  if (type === TRIAL_TYPE || /^(Capacity Block|EC2 Instance-launch Lifecycle Action$)/.test(type))
    return [ignored(`${quoted(type)} takes no node away`)];
  const types = known.map(([, each]) => each.type);
  throw new BadInput(`Cannot use ${source}: drainward takes no detail-type ${quoted(type)}.${suggestion(type, types)}`);
}
