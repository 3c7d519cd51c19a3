import type { AccountState } from '../account.js';
import { ACCOUNT, AwsError } from '../model.js';
import type { Input, Protocol } from '../protocols.js';
import { awsQuery } from '../protocols.js';
import type { Service } from './service.js';

/** What a topic has until somebody gives it a policy of its own. */
const DEFAULT_POLICY = {
  Statement: [
    {
      Effect: 'Allow',
      Principal: { AWS: '*' },
      Action: ['SNS:Subscribe', 'SNS:Publish'],
      Condition: { StringEquals: { 'AWS:SourceOwner': ACCOUNT } },
    },
  ],
};

export function sns(account: AccountState): Service {
  function attributes({ TopicArn }: Input): Input {
    const topic = account.topics.get(String(TopicArn));
    if (!topic) throw new AwsError('NotFound', 'Topic does not exist', 404);
    const entries = Object.entries({ Policy: JSON.stringify(DEFAULT_POLICY), ...topic });
    return { Attributes: entries.map(([key, value]) => ({ key, value })) };
  }
  const protocol: Protocol = {
    ...awsQuery,
    result(action, output) {
      const reply = awsQuery.result(action, output);
      return { ...reply, body: reply.body.replaceAll('member>', 'entry>') };
    },
  };
  return { protocol, actions: { GetTopicAttributes: attributes } };
}
