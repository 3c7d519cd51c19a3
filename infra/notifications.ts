import {
  Annotations,
  ArnFormat,
  Aspects,
  aws_cloudwatch_actions as actions,
  type aws_cloudwatch as cloudwatch,
  aws_events as events,
  aws_iam as iam,
  aws_kms as kms,
  aws_logs as logs,
  RemovalPolicy,
  Stack,
  aws_sns as sns,
  type aws_sqs as sqs,
  aws_events_targets as targets,
} from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import { deployedName } from '../shared/deployed-names.js';
import { OUTCOME_TYPES } from '../shared/events/types.js';
import { SOURCES } from '../shared/names.js';
import type { DrainwardProps } from './props.js';

const ALARMS = 'cloudwatch.amazonaws.com';
const KEY_USE = ['kms:Decrypt', 'kms:GenerateDataKey*'];

export function addLogGroup(
  scope: Construct,
  id: string,
  { logRetentionDays = 90 }: DrainwardProps,
  logGroupName?: string,
): logs.LogGroup {
  return new logs.LogGroup(scope, id, {
    logGroupName,
    retention: logRetentionDays,
    removalPolicy: RemovalPolicy.DESTROY,
  });
}

function outcomesOf({ clusterName }: DrainwardProps, detail: object = {}): events.EventPattern {
  return { source: [SOURCES.outcomes], detail: { cluster: [clusterName], ...detail } };
}

/** The outcomes that are worth a message. A start is not. */
export function messagesOf(props: DrainwardProps, detail?: object): events.EventPattern {
  return {
    ...outcomesOf(props, detail),
    detailType: [OUTCOME_TYPES.blocked, OUTCOME_TYPES.completed, OUTCOME_TYPES.failed],
  };
}

/** Keeps every outcome, for longer than the cluster's own history does. */
export function logOutcomes(scope: Construct, props: DrainwardProps, deadLetterQueue: sqs.IQueue): void {
  const stack = Stack.of(scope);
  const name = `/aws/events/${deployedName(props.clusterName, 'outcomes')}`;
  const group = addLogGroup(scope, 'Outcomes', props, name);
  const arn = stack.formatArn({
    service: 'logs',
    resource: 'log-group',
    resourceName: name,
    arnFormat: ArnFormat.COLON_RESOURCE_NAME,
  });
  // The CDK's own target would add a function of its own, and use up one of the account's ten log policies.
  (group.node.defaultChild as logs.CfnLogGroup).resourcePolicyDocument = {
    Version: '2012-10-17',
    Statement: [
      {
        Effect: 'Allow',
        Principal: { Service: ['events.amazonaws.com', 'delivery.logs.amazonaws.com'] },
        Action: ['logs:CreateLogStream', 'logs:PutLogEvents'],
        Resource: `${arn}:*`,
      },
    ],
  };
  const rule = new events.Rule(scope, 'history', { eventBus: props.eventBus, eventPattern: outcomesOf(props) });
  rule.addTarget({ bind: () => ({ arn, deadLetterConfig: { arn: deadLetterQueue.queueArn } }) });
  rule.node.addDependency(group);
}

export function notifyOfOutcomes(
  scope: Construct,
  props: DrainwardProps,
  topic: sns.ITopic,
  deadLetterQueue: sqs.IQueue,
): void {
  const message = events.RuleTargetInput.fromEventPath(
    props.topicFormat === 'chat' ? '$.detail.chat' : '$.detail.summary',
  );
  const rule = new events.Rule(scope, 'notify', {
    eventBus: props.eventBus,
    eventPattern: messagesOf(props, props.topicGets === 'trouble' ? { needsAttention: [true] } : {}),
    targets: [new targets.SnsTopic(topic, { message, deadLetterQueue, authorizeUsingRole: true })],
  });
  const key = keyOf(scope, props, topic);
  key?.grant(targets.singletonEventRole(rule), ...KEY_USE);
}

function keyOf(scope: Construct, { topicKeyArn }: DrainwardProps, topic: sns.ITopic): kms.IKey | undefined {
  return (
    topic.masterKey ?? (topicKeyArn === undefined ? undefined : kms.Key.fromKeyArn(scope, 'TopicKey', topicKeyArn))
  );
}

/**
 * Sends the alarms to the topic. An alarm that is not allowed to publish fails in silence, so this grants what it can,
 * and warns of what it cannot.
 */
export function notifyOfAlarms(
  scope: Construct,
  props: DrainwardProps,
  topic: sns.ITopic,
  alarms: readonly cloudwatch.Alarm[],
): void {
  for (const alarm of alarms) {
    alarm.addAlarmAction(new actions.SnsAction(topic));
    alarm.addOkAction(new actions.SnsAction(topic));
  }
  const principals = [new iam.ServicePrincipal(ALARMS)];
  const key = keyOf(scope, props, topic);
  if (
    key &&
    !key.addToResourcePolicy(new iam.PolicyStatement({ principals, actions: KEY_USE, resources: ['*'] })).statementAdded
  ) {
    Annotations.of(scope).addWarningV2(
      'drainward:topicKey',
      `The topic's key is not part of this app. Its policy must allow ${KEY_USE.join(' and ')} to ${ALARMS}, or no alarm is delivered. AWS's own key for SNS cannot allow that.`,
    );
  }
  // A topic's default policy lets alarms publish, but a policy of its own replaces that. So add the right to such a
  // policy if there is one, and never create one.
  Aspects.of(topic).add({
    visit(node) {
      if (!(node instanceof sns.TopicPolicy)) return;
      const conditions = { StringEquals: { 'aws:SourceAccount': Stack.of(scope).account } };
      node.document.addStatements(
        new iam.PolicyStatement({ principals, actions: ['sns:Publish'], resources: [topic.topicArn], conditions }),
      );
    },
  });
}
