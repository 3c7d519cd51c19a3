import type { AccountState } from '../account.js';
import { AwsError, type Instance, type ScheduledEvent } from '../model.js';
import type { Input } from '../protocols.js';
import { list, page } from './service.js';

const MINUTE = 60_000;

/** `instances` are those that the call names, or else all. */
export function describeInstanceStatus(instances: readonly Instance[], input: Input, pageSize: number): Input {
  if (input.InstanceId !== undefined && input.MaxResults !== undefined)
    throw new AwsError('InvalidParameterCombination', 'The parameter instanceIdsSet cannot be used with maxResults');
  const codes = list<Input>(input.Filter).flatMap(({ Name, Value }) => (Name === 'event.code' ? list(Value) : []));
  const found = instances
    .filter(({ state, isOmitted }) => !isOmitted && (state === 'running' || input.IncludeAllInstances === 'true'))
    .filter(({ isManaged }) => !isManaged || input.IncludeManagedResources === 'true')
    .filter(({ events = [] }) => codes.length === 0 || events.some(({ code }) => codes.includes(code)));
  const { items, next } = page(found, input.NextToken, Math.min(Number(input.MaxResults ?? 1000), pageSize));
  return {
    instanceStatusSet: items.map(({ id, events }) => ({ instanceId: id, eventsSet: events?.map(shown) })),
    nextToken: next,
  };
}

function shown({ id, code, description = 'scheduled maintenance', start, latestStart, before }: ScheduledEvent): Input {
  const notBefore = before && Date.now() < before.isShownUntil ? before.start : start;
  return { instanceEventId: id, code, description, notBefore, notBeforeDeadline: latestStart };
}

export function modifyEventStartTime({ events }: Instance, input: Input, { moveShowsAfterMs }: AccountState): Input {
  const event = events?.find(({ id }) => id === input.InstanceEventId);
  const start = new Date(String(input.NotBefore));
  if (!event) throw new AwsError('InvalidInstanceEventIDNotFound', 'The event does not exist');
  if (!event.latestStart || start > event.latestStart || event.start.getTime() < Date.now() + 5 * MINUTE)
    throw new AwsError('InstanceEventStartTimeCannotChange', 'The event cannot be moved to that time');
  if (start.getTime() < Date.now() + 60 * MINUTE)
    throw new AwsError('InvalidInstanceEventStartTime', 'The start must be at least 60 minutes from now');
  event.before = { start: shown(event).notBefore as Date, isShownUntil: Date.now() + moveShowsAfterMs };
  event.start = start;
  return { event: { instanceEventId: event.id, notBefore: start } };
}
