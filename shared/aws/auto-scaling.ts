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
import { isLeaving } from '../decide/index.js';
import { messageOf } from '../errors.js';
import type { Membership } from '../model/instance.js';
import { clusterTag } from '../names.js';
import { chunks } from '../wait.js';
import {
  type AwsSettings,
  allPages,
  called,
  clientSettings,
  hasCode,
  isDeniedAsGone,
  writerSettings,
} from './calls.js';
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

/** `gone` means that the group has been deleted. */
export type HookState = 'open' | 'closed' | 'gone';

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
    return instances.flatMap(({ InstanceId = '', LifecycleState = '' }) =>
      isLeaving(LifecycleState) ? [InstanceId] : [],
    );
  }

  /** Returns undefined if there is no such group. */
  async hooks(group: string, abortSignal: AbortSignal): Promise<Hook[] | undefined> {
    const command = new DescribeLifecycleHooksCommand({ AutoScalingGroupName: group });
    const answer = await called('autoscaling:DescribeLifecycleHooks', () =>
      this.client.send(command, { abortSignal }),
    ).catch((error: unknown) => (hasCode(error, 'ValidationError') ? undefined : Promise.reject(error)));
    if (!answer) return undefined;
    return (answer.LifecycleHooks ?? []).map((hook) => ({
      name: hook.LifecycleHookName ?? '',
      isForTermination: hook.LifecycleTransition !== 'autoscaling:EC2_INSTANCE_LAUNCHING',
      heartbeatTimeout: hook.HeartbeatTimeout,
    }));
  }

  /**
   * Sends a heartbeat, and says whether the hook is open. No other call can tell which of an instance's hooks is open.
   */
  heartbeat(address: HookAddress, abortSignal: AbortSignal): Promise<HookState> {
    const command = new RecordLifecycleActionHeartbeatCommand(parametersOf(address));
    const call = called('autoscaling:RecordLifecycleActionHeartbeat', () => this.writer.send(command, { abortSignal }));
    return this.stateFoundBy(call, address, abortSignal);
  }

  /** CONTINUE, because ABANDON would cut other owners' hooks short. Says how it found the hook. */
  complete(address: HookAddress, abortSignal: AbortSignal): Promise<HookState> {
    const command = new CompleteLifecycleActionCommand({ ...parametersOf(address), LifecycleActionResult: 'CONTINUE' });
    const call = called('autoscaling:CompleteLifecycleAction', () => this.writer.send(command, { abortSignal }));
    return this.stateFoundBy(call, address, abortSignal);
  }

  private async stateFoundBy(call: Promise<unknown>, { group }: HookAddress, signal: AbortSignal): Promise<HookState> {
    try {
      await call;
      return 'open';
    } catch (error) {
      const hasGone = async (): Promise<boolean> => (await this.groups([group], signal)).length === 0;
      if (hasCode(error, 'ValidationError') && /No active Lifecycle Action|not found/i.test(messageOf(error)))
        return (await hasGone().catch(() => false)) ? 'gone' : 'closed';
      if (await isDeniedAsGone(error, hasGone)) return 'gone';
      throw error;
    }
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
