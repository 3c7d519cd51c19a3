import { GetTopicAttributesCommand, SNSClient } from '@aws-sdk/client-sns';
import { SECOND } from '../time.js';
import { called, clientSettings } from './calls.js';
import { admitsAlarms, type PolicyVerdict } from './topic-policy.js';

export interface TopicAccess {
  readonly admitsAlarms: PolicyVerdict;
  readonly key?: string;
}

/** Reads whether the alarms of this account may publish to the topic. */
export async function readTopicAccess(TopicArn: string, account: string): Promise<TopicAccess> {
  const client = new SNSClient(clientSettings());
  const abortSignal = AbortSignal.timeout(5 * SECOND);
  const { Attributes = {} } = await called('sns:GetTopicAttributes', () =>
    client.send(new GetTopicAttributesCommand({ TopicArn }), { abortSignal }),
  );
  return {
    admitsAlarms: admitsAlarms(Attributes.Policy ?? '', TopicArn, account),
    key: Attributes.KmsMasterKeyId || undefined,
  };
}
