import {
  AutoScalingClient,
  type AutoScalingGroup,
  DescribeAutoScalingGroupsCommand,
  DescribeInstanceRefreshesCommand,
  DescribeScalingActivitiesCommand,
  LaunchInstancesCommand,
  SetDesiredCapacityCommand,
  TerminateInstanceInAutoScalingGroupCommand,
} from '@aws-sdk/client-auto-scaling';
import { type AwsSettings, called, clientSettings, writerSettings } from './calls.js';

const REFRESH_IS_OVER = ['Successful', 'Failed', 'Cancelled', 'RollbackFailed', 'RollbackSuccessful'];

/** The calls that read and change the size of an Auto Scaling group. */
export class Capacity {
  private readonly client: AutoScalingClient;
  private readonly writer: AutoScalingClient;

  constructor(settings: AwsSettings) {
    this.client = new AutoScalingClient(clientSettings(settings));
    this.writer = new AutoScalingClient(writerSettings(settings));
  }

  async group(name: string, abortSignal: AbortSignal): Promise<AutoScalingGroup | undefined> {
    const command = new DescribeAutoScalingGroupsCommand({ AutoScalingGroupNames: [name] });
    const { AutoScalingGroups } = await called('autoscaling:DescribeAutoScalingGroups', () =>
      this.client.send(command, { abortSignal }),
    );
    return AutoScalingGroups?.[0];
  }

  /** A group has one refresh at a time, and lists the latest first. */
  async isRefreshing(AutoScalingGroupName: string, abortSignal: AbortSignal): Promise<boolean> {
    const command = new DescribeInstanceRefreshesCommand({ AutoScalingGroupName, MaxRecords: 1 });
    const { InstanceRefreshes = [] } = await called('autoscaling:DescribeInstanceRefreshes', () =>
      this.client.send(command, { abortSignal }),
    );
    return InstanceRefreshes.some(({ Status = '' }) => !REFRESH_IS_OVER.includes(Status));
  }

  /** AWS's reason, if the group's latest activity has failed. */
  async lastFailure(AutoScalingGroupName: string, abortSignal: AbortSignal): Promise<string | undefined> {
    const command = new DescribeScalingActivitiesCommand({ AutoScalingGroupName, MaxRecords: 1 });
    const { Activities: [latest] = [] } = await called('autoscaling:DescribeScalingActivities', () =>
      this.client.send(command, { abortSignal }),
    );
    return latest?.StatusCode === 'Failed' || latest?.StatusCode === 'Cancelled' ? latest.StatusMessage : undefined;
  }

  /** The same token gives the same answer again, and launches nothing more. */
  async launch(
    AutoScalingGroupName: string,
    { zone, token }: { zone: string; token: string },
    abortSignal: AbortSignal,
  ): Promise<{ instanceId?: string; failure: string }> {
    const command = new LaunchInstancesCommand({
      AutoScalingGroupName,
      RequestedCapacity: 1,
      AvailabilityZones: [zone],
      ClientToken: token,
    });
    const { Instances = [], Errors = [] } = await called('autoscaling:LaunchInstances', () =>
      this.writer.send(command, { abortSignal }),
    );
    return {
      instanceId: Instances.flatMap(({ InstanceIds = [] }) => InstanceIds)[0],
      failure: [...new Set(Errors.map(({ ErrorCode, ErrorMessage }) => `${ErrorMessage} (${ErrorCode})`))].join('; '),
    };
  }

  async resize(AutoScalingGroupName: string, DesiredCapacity: number, abortSignal: AbortSignal): Promise<void> {
    const command = new SetDesiredCapacityCommand({ AutoScalingGroupName, DesiredCapacity });
    await called('autoscaling:SetDesiredCapacity', () => this.writer.send(command, { abortSignal }));
  }

  async retire(InstanceId: string, abortSignal: AbortSignal): Promise<void> {
    const input = { InstanceId, ShouldDecrementDesiredCapacity: true };
    await called('autoscaling:TerminateInstanceInAutoScalingGroup', () =>
      this.writer.send(new TerminateInstanceInAutoScalingGroupCommand(input), { abortSignal }),
    );
  }
}
