import { aws_events as events, SecretValue, type aws_sqs as sqs, aws_events_targets as targets } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import { messagesOf } from './notifications.js';
import type { DrainwardProps } from './props.js';

const BODIES = { json: '$.detail', slack: '$.detail.slack', alertmanager: '$.detail.alerts' };

/** EventBridge posts each outcome itself, and retries for a day. The template holds only the name of the URL's secret. */
export function postOutcomes(
  scope: Construct,
  props: DrainwardProps,
  secretName: string,
  deadLetterQueue: sqs.IQueue,
): void {
  const { webhookFormat = 'json', eventBus } = props;
  // EventBridge insists on a credential, though a webhook's is in its URL.
  const authorization = events.Authorization.apiKey('X-Sent-By', SecretValue.unsafePlainText('drainward'));
  const destination = new events.ApiDestination(scope, 'Webhook', {
    connection: new events.Connection(scope, 'WebhookConnection', { authorization }),
    endpoint: SecretValue.secretsManager(secretName).unsafeUnwrap(),
    // Slack takes one message a second.
    rateLimitPerSecond: webhookFormat === 'slack' ? 1 : 20,
  });
  const event = events.RuleTargetInput.fromEventPath(BODIES[webhookFormat]);
  new events.Rule(scope, 'post', {
    eventBus,
    eventPattern: messagesOf(props),
    targets: [new targets.ApiDestination(destination, { event, deadLetterQueue })],
  });
}
