import { GetTopicAttributesCommand, SNSClient } from '@aws-sdk/client-sns';
import * as z from 'zod';
import { jsonOrNothing } from '../input/document.js';
import { SECOND } from '../time.js';
import { called, clientSettings } from './calls.js';

const oneOrMany = <T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> =>
  z.preprocess((value) => (value === undefined ? [] : [value].flat()), z.array(item));

const policySchema = z.object({
  Statement: oneOrMany(
    z.object({
      Effect: z.string(),
      Action: oneOrMany(z.string()),
      Principal: z
        .union([z.string(), z.object({ AWS: oneOrMany(z.string()), Service: oneOrMany(z.string()) })])
        .optional(),
    }),
  ),
});

export interface TopicAccess {
  readonly admitsAlarms: boolean;
  readonly key?: string;
}

/** Reads who may publish to the topic. It does not evaluate the policy's conditions. */
export async function readTopicAccess(TopicArn: string): Promise<TopicAccess> {
  const client = new SNSClient(clientSettings());
  const abortSignal = AbortSignal.timeout(5 * SECOND);
  const { Attributes = {} } = await called('sns:GetTopicAttributes', () =>
    client.send(new GetTopicAttributesCommand({ TopicArn }), { abortSignal }),
  );
  const statements = policySchema.safeParse(jsonOrNothing(Attributes.Policy ?? '')).data?.Statement ?? [];
  const admitsAlarms = statements.some(({ Effect, Action, Principal = '' }) => {
    const who = typeof Principal === 'string' ? [Principal] : [...Principal.AWS, ...Principal.Service];
    const isPublish = Action.some((action) => /^(\*|sns:(\*|publish\*?))$/i.test(action));
    return Effect === 'Allow' && isPublish && who.some((name) => name === '*' || name === 'cloudwatch.amazonaws.com');
  });
  return { admitsAlarms, key: Attributes.KmsMasterKeyId || undefined };
}
