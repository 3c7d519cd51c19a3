import type { AwsStandIn, Call } from '../aws/index.js';
import { arn, groupArn, type Tags } from '../aws/model.js';
import { busName } from '../aws/services/event-bridge.js';
import { secretArn } from '../aws/services/secrets-manager.js';
import { list, matchesGlob } from '../aws/services/service.js';

export interface Statement {
  readonly Effect: string;
  readonly Action: string | string[];
  readonly Resource: string | string[];
  readonly Condition?: Record<string, Record<string, string | string[]>>;
}

interface Access {
  readonly resource: string;
  /** A list is a multivalued key, even if it holds one value. */
  readonly context: Record<string, string | string[]>;
}

const prefixed = (prefix: string, tags: Tags = {}): Record<string, string> =>
  Object.fromEntries(Object.entries(tags).map(([key, value]) => [`${prefix}:ResourceTag/${key}`, value]));

/** The resources that a call touches, with the condition keys that AWS would supply. One that has gone has no tags. */
function accessesOf({ action, input }: Call, aws: AwsStandIn): Access[] {
  switch (action) {
    case 'RebootInstances':
    case 'ModifyInstanceEventStartTime':
    case 'StopInstances':
    case 'TerminateInstances':
      return list(input.InstanceId).map((id) => ({
        resource: arn('ec2', `instance/${id}`),
        context: prefixed('aws', aws.instances.get(id)?.tags),
      }));
    case 'RecordLifecycleActionHeartbeat':
    case 'CompleteLifecycleAction':
    case 'LaunchInstances':
    case 'SetDesiredCapacity':
    case 'TerminateInstanceInAutoScalingGroup': {
      const group = String(input.AutoScalingGroupName ?? aws.instances.get(String(input.InstanceId))?.group);
      return [{ resource: groupArn(group), context: prefixed('autoscaling', aws.groups.get(group)?.tags) }];
    }
    case 'PutEvents':
      return (input.Entries as { EventBusName?: string; Source: string }[]).map(({ EventBusName, Source }) => ({
        resource: arn('events', `event-bus/${busName(EventBusName)}`),
        context: { 'events:source': [Source] },
      }));
    case 'DescribeEventBus':
      return [{ resource: arn('events', `event-bus/${busName(input.Name)}`), context: {} }];
    case 'DescribeCluster':
      return [{ resource: arn('eks', `cluster/${input.name}`), context: {} }];
    case 'GetSecretValue':
      return [{ resource: secretArn(String(input.SecretId)), context: {} }];
    default:
      return [{ resource: String(input.stateMachineArn ?? input.executionArn ?? input.TopicArn ?? '*'), context: {} }];
  }
}

function holds(condition: Statement['Condition'] = {}, context: Access['context']): boolean {
  return Object.entries(condition).every(([operator, tests]) =>
    Object.entries(tests).every(([key, wanted]) => {
      const given = context[key];
      const isWanted = (value: string): boolean => [wanted].flat().includes(value);
      if (operator === 'Null') return String(given === undefined) === wanted;
      // Without a set operator, a multivalued key matches nothing.
      if (operator === 'StringEquals') return typeof given === 'string' && isWanted(given);
      if (operator === 'ForAllValues:StringEquals') return [given ?? []].flat().every(isWanted);
      if (operator === 'ForAnyValue:StringEquals') return [given ?? []].flat().some(isWanted);
      throw new Error(`The sandbox does not know the condition ${operator}`);
    }),
  );
}

export function isAllowed(statements: readonly Statement[], call: Call, aws: AwsStandIn): boolean {
  const allows = (action: string, { resource, context }: Access): boolean => {
    const applying = statements.filter(
      ({ Action, Resource, Condition }) =>
        [Action].flat().includes(action) &&
        [Resource].flat().some((pattern) => matchesGlob(pattern, resource)) &&
        holds(Condition, context),
    );
    return applying.length > 0 && applying.every(({ Effect }) => Effect === 'Allow');
  };
  // Auto Scaling makes these calls in the name of whoever has asked it to launch.
  const further = call.action === 'LaunchInstances' ? ['ec2:CreateFleet', 'ec2:DescribeLaunchTemplateVersions'] : [];
  return (
    accessesOf(call, aws).every((access) => allows(`${call.service}:${call.action}`, access)) &&
    further.every((action) =>
      allows(action, { resource: '*', context: { 'aws:CalledVia': ['autoscaling.amazonaws.com'] } }),
    )
  );
}
