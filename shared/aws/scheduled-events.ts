import {
  type DescribeInstanceStatusResult,
  EC2Client,
  ModifyInstanceEventStartTimeCommand,
  paginateDescribeInstanceStatus,
} from '@aws-sdk/client-ec2';
import type { ScheduledEvent } from '../model/instance.js';
import { type AwsSettings, allPages, called, writerSettings } from './calls.js';

const CODES = ['instance-reboot', 'system-reboot', 'system-maintenance', 'instance-retirement', 'instance-stop'];

/** EC2's own list of the maintenance that AWS Health announces. No call is repeated, because the next sweep asks again. */
export class ScheduledEvents {
  private readonly client: EC2Client;

  constructor(settings: AwsSettings) {
    this.client = new EC2Client(writerSettings(settings));
  }

  /** Without an id, it lists the account's instances that have an event, a thousand to a call. */
  list(abortSignal: AbortSignal, instanceId?: string): Promise<ScheduledEvent[]> {
    const which = instanceId ? { InstanceIds: [instanceId] } : { MaxResults: 1000 };
    const query = { ...which, Filters: [{ Name: 'event.code', Values: CODES }], IncludeManagedResources: true };
    const pages = paginateDescribeInstanceStatus({ client: this.client }, query, { abortSignal });
    return allPages('ec2:DescribeInstanceStatus', pages, eventsIn);
  }

  async move(
    { instanceId, id }: Pick<ScheduledEvent, 'instanceId' | 'id'>,
    start: number,
    abortSignal: AbortSignal,
    DryRun?: true,
  ): Promise<void> {
    const input = { InstanceId: instanceId, InstanceEventId: id, NotBefore: new Date(start), DryRun };
    await called('ec2:ModifyInstanceEventStartTime', () =>
      this.client.send(new ModifyInstanceEventStartTimeCommand(input), { abortSignal }),
    );
  }
}

function eventsIn({ InstanceStatuses = [] }: DescribeInstanceStatusResult): ScheduledEvent[] {
  return InstanceStatuses.flatMap(({ InstanceId: instanceId, Events = [] }) =>
    Events.flatMap(({ InstanceEventId: id, Code, Description = '', NotBefore, NotAfter, NotBeforeDeadline }) => {
      if (!instanceId || !id || !NotBefore) return [];
      return {
        id,
        instanceId,
        // AWS Health gives the same time in whole seconds.
        start: NotBefore.getTime() - NotBefore.getMilliseconds(),
        end: NotAfter?.getTime(),
        latestStart: NotBeforeDeadline?.getTime(),
        isOver: /^\[(Completed|Cancell?ed)\]/.test(Description),
        endsWithReboot: Code === 'instance-reboot',
      };
    }),
  );
}
