import type { Fleet } from '../fleet.js';
import { AwsError, type Group, groupArn, type Instance, type LifecycleAction, type Scaling } from '../model.js';
import { awsQuery, type Input } from '../protocols.js';
import { list, page, type Service, tagFacts } from './service.js';

const MAX_IDS = 50;

export function autoScaling(fleet: Fleet, limits: { pageSize: number }): Service {
  function pageOf<T>(all: T[], input: Input, most: number): { items: T[]; next: string | undefined } {
    const size = Number(input.MaxRecords ?? 50);
    if (size < 1 || size > most) throw invalid(`MaxRecords must be between 1 and ${most}`);
    return page(all, input.NextToken, Math.min(size, limits.pageSize));
  }

  return {
    protocol: awsQuery,
    actions: {
      DescribeAutoScalingInstances(input) {
        const ids = list(input.InstanceIds);
        if (ids.length > MAX_IDS)
          throw invalid(`The number of instance ids that may be passed in is limited to ${MAX_IDS}`);
        const found = members(fleet).filter(({ id }) => ids.length === 0 || ids.includes(id));
        const { items, next } = pageOf(found, input, 50);
        const AutoScalingInstances = items.map((each) => ({ ...member(each), AutoScalingGroupName: each.group }));
        return { AutoScalingInstances, NextToken: next };
      },
      DescribeAutoScalingGroups(input) {
        const { items, next } = pageOf(matchingGroups(fleet, input), input, 100);
        return {
          AutoScalingGroups: items.map((group) => ({
            ...describeGroup(fleet, group),
            ...(input.IncludeInstances === 'false' && { Instances: [] }),
          })),
          NextToken: next,
        };
      },
      DescribeLifecycleHooks: (input) => describeHooks(fleet, input),
      DescribeInstanceRefreshes(input) {
        const Status = groupIn(fleet, input).scaling?.refresh;
        return { InstanceRefreshes: Status ? [{ Status }] : [] };
      },
      DescribeScalingActivities: (input) => ({
        Activities: pageOf([...(groupIn(fleet, input).scaling?.activities ?? [])], input, 100).items,
      }),
      LaunchInstances(input) {
        const [zone, ...others] = list(input.AvailabilityZones);
        if (!zone || others.length > 0 || input.RequestedCapacity !== '1')
          throw invalid('The stand-in launches one instance, in one zone');
        return scalingOf(groupIn(fleet, input)).launchNow(zone, String(input.ClientToken));
      },
      SetDesiredCapacity(input) {
        scalingOf(groupIn(fleet, input)).resize(Number(input.DesiredCapacity));
        return {};
      },
      TerminateInstanceInAutoScalingGroup(input) {
        const instance = members(fleet).find(({ id }) => id === input.InstanceId);
        if (!instance) throw invalid(`No managed instance found for instance ID: ${input.InstanceId}`);
        const group = groupIn(fleet, { AutoScalingGroupName: instance.group });
        scalingOf(group).retire(instance, input.ShouldDecrementDesiredCapacity === 'true');
        return {};
      },
      RecordLifecycleActionHeartbeat(input) {
        fleet.heartbeat(openAction(fleet, input));
        return {};
      },
      CompleteLifecycleAction(input) {
        const result = input.LifecycleActionResult;
        if (result !== 'CONTINUE' && result !== 'ABANDON') throw invalid(`Invalid LifecycleActionResult: ${result}`);
        fleet.complete(openAction(fleet, input), result);
        return {};
      },
    },
  };
}

function invalid(message: string): AwsError {
  return new AwsError('ValidationError', message);
}

function groupIn(fleet: Fleet, { AutoScalingGroupName: name }: Input): Group {
  const group = fleet.groups.get(String(name));
  if (!group) throw invalid(`Group ${name} not found`);
  return group;
}

function scalingOf({ scaling }: Group): Scaling {
  if (!scaling) throw invalid("The group's size is fixed at its minimum and its maximum");
  return scaling;
}

function members(fleet: Fleet): Instance[] {
  return [...fleet.instances.values()].filter(({ lifecycleState }) => lifecycleState);
}

function member({ id, zone, type, lifecycleState, launchedWith }: Instance): Input {
  return {
    ...launchedWith,
    InstanceType: type,
    InstanceId: id,
    AvailabilityZone: zone,
    LifecycleState: lifecycleState,
    HealthStatus: 'HEALTHY',
    ProtectedFromScaleIn: false,
  };
}

function matchingGroups(fleet: Fleet, input: Input): Group[] {
  const names = list(input.AutoScalingGroupNames);
  const filters = list<Input>(input.Filters).map((each) => ({ name: String(each.Name), values: list(each.Values) }));
  const unknown = filters.find(({ name }) => !tagFacts(name, {}));
  if (unknown) throw invalid(`Filter type ${unknown.name} is not correct`);
  return [...fleet.groups.values()]
    .filter(({ name }) => names.length === 0 || names.includes(name))
    .filter(({ tags }) => filters.every(({ name, values }) => tagFacts(name, tags)?.some((it) => values.includes(it))));
}

function describeGroup(fleet: Fleet, { name, tags, scaling }: Group): Input {
  // A warm pool's instances are not listed with their group.
  const inGroup = members(fleet).filter((each) => each.group === name && !each.lifecycleState?.startsWith('Warmed'));
  const size = inGroup.filter(({ lifecycleState }) => lifecycleState === 'InService').length;
  return {
    AutoScalingGroupName: name,
    AutoScalingGroupARN: groupArn(name),
    ...(scaling?.describe() ?? { DesiredCapacity: size, MinSize: size, MaxSize: size }),
    Instances: inGroup.map(member),
    Tags: Object.entries(tags).map(([Key, Value]) => ({ Key, Value, ResourceId: name })),
  };
}

function describeHooks(fleet: Fleet, input: Input): Input {
  const group = groupIn(fleet, input);
  const names = list(input.LifecycleHookNames);
  const LifecycleHooks = group.hooks
    .filter(({ name }) => names.length === 0 || names.includes(name))
    .map((hook) => ({
      LifecycleHookName: hook.name,
      AutoScalingGroupName: group.name,
      LifecycleTransition: hook.transition,
      HeartbeatTimeout: hook.heartbeatTimeout,
      GlobalTimeout: Math.min(48 * 3600, 100 * hook.heartbeatTimeout),
      DefaultResult: hook.defaultResult,
    }));
  return { LifecycleHooks };
}

function openAction(fleet: Fleet, input: Input): LifecycleAction {
  const { AutoScalingGroupName, LifecycleHookName, LifecycleActionToken: token, InstanceId: id } = input;
  if (!token && !id) throw invalid('You must specify either a lifecycle action token or an instance ID');
  const action = [...fleet.instances.values()]
    .flatMap(({ openActions }) => openActions)
    .filter(({ group, hook }) => group === AutoScalingGroupName && hook === LifecycleHookName)
    .find((each) => (!token || each.token === token) && (!id || each.instanceId === id));
  if (!action) throw invalid(`No active Lifecycle Action found with ${token ? `token ${token}` : `instance ID ${id}`}`);
  return action;
}
