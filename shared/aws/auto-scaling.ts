import {
  AutoScalingClient,
  CompleteLifecycleActionCommand,
  DescribeAutoScalingGroupsCommand,
  type DescribeAutoScalingGroupsCommandInput,
  DescribeLifecycleHooksCommand,
  paginateDescribeAutoScalingGroups,
  paginateDescribeAutoScalingInstances,
  RecordLifecycleActionHeartbeatCommand,
} from '@aws-sdk/client-auto-scaling';
import pLimit from 'p-limit';
import { messageOf } from '../errors.js';
import type { Membership } from '../model/instance.js';
import { clusterTag } from '../names.js';
import { chunks } from '../wait.js';
import { type AwsSettings, allPages, called, clientSettings, hasCode, writerSettings } from './calls.js';
import { clustersIn } from './tags.js';

const MOST_IDS = 50;
/** 5,000 instances take a hundred calls, which one after another would use much of a sweep's time. */
const MOST_AT_ONCE = 3;

/**
 * A hook is addressed by instance, never by token, because a token from an event or a record could belong to another
 * instance.
 */
export interface HookAddress {
  readonly group: string;
  readonly hookName: string;
  readonly instanceId: string;
}

export interface Hook {
  readonly name: string;
  readonly isForTermination: boolean;
  readonly heartbeatTimeout?: number;
}

export interface Group {
  readonly name: string;
  readonly tagKeys: readonly string[];
  readonly clusters: readonly string[];
}

export class AutoScaling {
  private readonly client: AutoScalingClient;
  private readonly writer: AutoScalingClient;

  constructor(settings: AwsSettings) {
    this.client = new AutoScalingClient(clientSettings(settings));
    this.writer = new AutoScalingClient(writerSettings(settings));
  }

  async memberships(ids: readonly string[], abortSignal: AbortSignal): Promise<Membership[]> {
    const members = await pLimit(MOST_AT_ONCE).map(chunks([...new Set(ids)], MOST_IDS), (InstanceIds) =>
      allPages(
        'autoscaling:DescribeAutoScalingInstances',
        paginateDescribeAutoScalingInstances({ client: this.client }, { InstanceIds }, { abortSignal }),
        (page) => page.AutoScalingInstances ?? [],
      ),
    );
    return members.flat().map(({ InstanceId = '', AutoScalingGroupName = '', LifecycleState = '' }) => ({
      instanceId: InstanceId,
      group: AutoScalingGroupName,
      state: LifecycleState,
    }));
  }

  async groups(names: readonly string[], abortSignal: AbortSignal): Promise<Group[]> {
    const found: Group[] = [];
    for (const AutoScalingGroupNames of chunks([...new Set(names)], MOST_IDS)) {
      found.push(...(await this.describeGroups({ AutoScalingGroupNames }, abortSignal)));
    }
    return found;
  }

  /** This includes the groups that have no instance at the moment. */
  async groupsOfCluster(clusterName: string, abortSignal: AbortSignal): Promise<Group[]> {
    const groups = await this.describeGroups(
      { Filters: [{ Name: 'tag-key', Values: [clusterTag(clusterName)] }] },
      abortSignal,
    );
    return groups.filter(({ clusters }) => clusters.includes(clusterName));
  }

  /** The group's instances that are waiting for a termination hook. */
  async leaving(group: string, abortSignal: AbortSignal): Promise<string[]> {
    const command = new DescribeAutoScalingGroupsCommand({ AutoScalingGroupNames: [group] });
    const answer = await called('autoscaling:DescribeAutoScalingGroups', () =>
      this.client.send(command, { abortSignal }),
    );
    const instances = answer.AutoScalingGroups?.[0]?.Instances ?? [];
    return instances.flatMap(({ InstanceId = '', LifecycleState }) =>
      LifecycleState === 'Terminating:Wait' ? [InstanceId] : [],
    );
  }

  async hooks(group: string, abortSignal: AbortSignal): Promise<Hook[]> {
    const command = new DescribeLifecycleHooksCommand({ AutoScalingGroupName: group });
    const answer = await called('autoscaling:DescribeLifecycleHooks', () => this.client.send(command, { abortSignal }));
    return (answer.LifecycleHooks ?? []).map((hook) => ({
      name: hook.LifecycleHookName ?? '',
      isForTermination: hook.LifecycleTransition !== 'autoscaling:EC2_INSTANCE_LAUNCHING',
      heartbeatTimeout: hook.HeartbeatTimeout,
    }));
  }

  /**
   * Sends a heartbeat, and says whether the hook is open. No other call can tell which of an instance's hooks is open.
   */
  heartbeat(address: HookAddress, abortSignal: AbortSignal): Promise<boolean> {
    const command = new RecordLifecycleActionHeartbeatCommand(parametersOf(address));
    return wasOpen(
      called('autoscaling:RecordLifecycleActionHeartbeat', () => this.writer.send(command, { abortSignal })),
    );
  }

  /** CONTINUE, because ABANDON would cut other owners' hooks short. Says whether the hook was still open. */
  complete(address: HookAddress, abortSignal: AbortSignal): Promise<boolean> {
    const command = new CompleteLifecycleActionCommand({ ...parametersOf(address), LifecycleActionResult: 'CONTINUE' });
    return wasOpen(called('autoscaling:CompleteLifecycleAction', () => this.writer.send(command, { abortSignal })));
  }

  private describeGroups(query: DescribeAutoScalingGroupsCommandInput, abortSignal: AbortSignal): Promise<Group[]> {
    return allPages(
      'autoscaling:DescribeAutoScalingGroups',
      paginateDescribeAutoScalingGroups(
        { client: this.client },
        { ...query, IncludeInstances: false },
        { abortSignal },
      ),
      ({ AutoScalingGroups = [] }) =>
        AutoScalingGroups.map(({ AutoScalingGroupName: name = '', Tags = [] }) => ({
          name,
          tagKeys: Tags.map(({ Key = '' }) => Key),
          clusters: clustersIn(Tags),
        })),
    );
  }
}

function parametersOf({ group, hookName, instanceId }: HookAddress): {
  AutoScalingGroupName: string;
  LifecycleHookName: string;
  InstanceId: string;
} {
  return { AutoScalingGroupName: group, LifecycleHookName: hookName, InstanceId: instanceId };
}

async function wasOpen(call: Promise<unknown>): Promise<boolean> {
  try {
    await call;
    return true;
  } catch (error) {
    if (hasCode(error, 'ValidationError') && /No active Lifecycle Action|not found/i.test(messageOf(error)))
      return false;
    throw error;
  }
}
