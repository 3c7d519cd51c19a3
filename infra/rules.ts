import {
  Duration,
  aws_events as events,
  aws_iam as iam,
  type aws_lambda as lambda,
  Stack,
  aws_sqs as sqs,
  aws_events_targets as targets,
} from 'aws-cdk-lib';
import { Construct } from 'constructs';
import type { ConfigKeys } from '../shared/config/schema.js';
import { AWS_EVENTS, HINT_TYPES, TRIAL_TYPE } from '../shared/events/types.js';
import { SOURCES } from '../shared/names.js';
import { logOutcomes, notifyOfOutcomes } from './notifications.js';
import type { FunctionName } from './permissions.js';
import type { DrainwardProps } from './props.js';
import { postOutcomes } from './webhook.js';

/** Gives the pattern that each rule applies to an event's detail, or `false` if the rule is not needed. */
function awsDetails(
  config: ConfigKeys,
  region: string,
): Record<keyof typeof AWS_EVENTS, events.EventPattern['detail'] | false> {
  return {
    lifecycle: { LifecycleHookName: [config.hookName] },
    terminated: undefined,
    spot: undefined,
    reservation: undefined,
    rebalance: config.rebalance === 'drain' && undefined,
    stateChange: { state: ['pending', 'running', 'stopped', 'terminated'] },
    // Some regions get other regions' Health events too, as a backup.
    health: { service: ['EC2'], eventTypeCategory: ['scheduledChange'], eventRegion: [region] },
  };
}

export function addRules(
  parent: Construct,
  props: DrainwardProps,
  config: ConfigKeys,
  functions: Record<FunctionName, lambda.IFunction>,
  deadLetters: sqs.IQueue,
): Construct {
  const scope = new Construct(parent, 'Rules');
  // The CDK would add a condition to the queue's policy for each rule, and SQS allows ten. It leaves an imported queue
  // alone, so that one statement below can serve every rule.
  const deadLetterQueue = sqs.Queue.fromQueueArn(scope, 'DeadLetters', deadLetters.queueArn);
  const { clusterName, eventBus, topic, vpc } = props;
  const invoke = (name: FunctionName, event?: events.RuleTargetInput): events.IRuleTarget =>
    new targets.LambdaFunction(functions[name], { deadLetterQueue, event });

  const details = awsDetails(config, Stack.of(scope).region);
  for (const key of Object.keys(details) as (keyof typeof details)[]) {
    const [{ source, type }, detail] = [AWS_EVENTS[key], details[key]];
    if (detail === false) continue;
    new events.Rule(scope, key, {
      eventPattern: { source: [source], detailType: [type], detail },
      targets: [invoke('intake')],
    });
  }
  const detail = { cluster: [clusterName] };
  new events.Rule(scope, 'hints', {
    eventBus,
    eventPattern: { source: [SOURCES.hints], detailType: [...Object.values(HINT_TYPES), TRIAL_TYPE], detail },
    targets: [invoke('intake')],
  });
  new events.Rule(scope, 'schedule', {
    schedule: events.Schedule.rate(Duration.minutes(1)),
    targets: [invoke('sweep')],
  });

  if (vpc) {
    const ping = events.RuleTargetInput.fromObject({ keepActive: true });
    new events.Rule(scope, 'keepActive', {
      schedule: events.Schedule.rate(Duration.days(1)),
      targets: [invoke('intake', ping), invoke('step', ping)],
    });
  }
  logOutcomes(scope, props, deadLetterQueue);
  if (topic) notifyOfOutcomes(scope, props, topic, deadLetterQueue);
  if (props.webhookSecretName) postOutcomes(scope, props, props.webhookSecretName, deadLetterQueue);
  const ruleArns = scope.node.children.flatMap((child) => (child instanceof events.Rule ? child.ruleArn : []));
  deadLetters.addToResourcePolicy(
    new iam.PolicyStatement({
      principals: [new iam.ServicePrincipal('events.amazonaws.com')],
      actions: ['sqs:SendMessage'],
      resources: [deadLetters.queueArn],
      conditions: { ArnEquals: { 'aws:SourceArn': ruleArns } },
    }),
  );
  return scope;
}
