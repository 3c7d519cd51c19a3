import type { AwsStandIn, Call } from '../aws/index.js';
import { arn, groupArn, type Tags } from '../aws/model.js';
import { busName } from '../aws/services/event-bridge.js';
import { secretArn } from '../aws/services/secrets-manager.js';
import { matchesGlob } from '../aws/services/service.js';

export interface Statement {
  readonly Effect: string;
  readonly Action: string | string[];
  readonly Resource: string | string[];
  readonly Condition?: Record<string, Record<string, string | string[]>>;
}

interface Access {
  readonly resource: string;
  readonly context: Record<string, string>;
}

const prefixed = (prefix: string, tags: Tags = {}): Record<string, string> =>
  Object.fromEntries(Object.entries(tags).map(([key, value]) => [`${prefix}:ResourceTag/${key}`, value]));

/** The resources that a call touches, with the condition keys that AWS would supply. */
function accessesOf({ action, input, targets }: Call, aws: AwsStandIn): Access[] {
  switch (action) {
    case 'StopInstances':
    case 'TerminateInstances':
      return targets.map(({ id, tags }) => ({
        resource: arn('ec2', `instance/${id}`),
        context: prefixed('aws', tags),
      }));
    case 'RecordLifecycleActionHeartbeat':
    case 'CompleteLifecycleAction': {
      const group = String(input.AutoScalingGroupName);
      return [{ resource: groupArn(group), context: prefixed('autoscaling', aws.groups.get(group)?.tags) }];
    }
    case 'PutEvents':
      return (input.Entries as { EventBusName?: string; Source: string }[]).map(({ EventBusName, Source }) => ({
        resource: arn('events', `event-bus/${busName(EventBusName)}`),
        context: { 'events:source': Source },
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
      if (operator === 'Null') return String(context[key] === undefined) === wanted;
      if (operator === 'StringEquals') return [wanted].flat().includes(context[key] ?? '');
      throw new Error(`The sandbox does not know the condition ${operator}`);
    }),
  );
}

export function isAllowed(statements: readonly Statement[], call: Call, aws: AwsStandIn): boolean {
  return accessesOf(call, aws).every(({ resource, context }) => {
    const applying = statements.filter(
      ({ Action, Resource, Condition }) =>
        [Action].flat().includes(`${call.service}:${call.action}`) &&
        [Resource].flat().some((pattern) => matchesGlob(pattern, resource)) &&
        holds(Condition, context),
    );
    return applying.length > 0 && applying.every(({ Effect }) => Effect === 'Allow');
  });
}
