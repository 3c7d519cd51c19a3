import * as z from 'zod';
import { jsonOrNothing } from '../input/document.js';

export type PolicyVerdict = 'yes' | 'no' | 'unknown';

const ALARMS = 'cloudwatch.amazonaws.com';

const oneOrMany = <T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> =>
  z.preprocess((value) => [value].flat(), z.array(item));
const texts = oneOrMany(z.coerce.string());

const statementSchema = z.object({
  Effect: z.string(),
  Action: texts.optional(),
  Resource: texts.optional(),
  NotResource: texts.optional(),
  Principal: z.union([z.literal('*'), z.record(z.string(), texts)]).optional(),
  Condition: z.record(z.string(), z.record(z.string(), texts)).default({}),
});
type Statement = z.output<typeof statementSchema>;

/** Whether the topic's policy lets this account's alarms publish. What it cannot work out is `unknown`. */
export function admitsAlarms(policy: string, topicArn: string, account: string): PolicyVerdict {
  const statements = z.object({ Statement: oneOrMany(statementSchema) }).safeParse(jsonOrNothing(policy))
    .data?.Statement;
  if (!statements) return 'unknown';
  const applies = (effect: string): PolicyVerdict =>
    any(statements.filter(({ Effect }) => Effect === effect).map((each) => appliesToAlarms(each, topicArn, account)));
  return all([applies('Allow'), not(applies('Deny'))]);
}

function appliesToAlarms(statement: Statement, topicArn: string, account: string): PolicyVerdict {
  const { Action, Resource = ['*'], NotResource, Principal, Condition } = statement;
  const who = Principal === '*' ? ['*'] : Principal && Object.values(Principal).flat();
  const conditions = Object.entries(Condition).flatMap(([operator, tests]) =>
    Object.entries(tests).map(([key, wanted]) => holds(operator, key.toLowerCase(), wanted, topicArn, account)),
  );
  // A statement has no Action or Principal if it says whom or what it leaves out instead.
  return all([
    Action
      ? answer(
          matches(
            Action.map((action) => action.toLowerCase()),
            'sns:publish',
          ),
        )
      : 'unknown',
    NotResource ? 'unknown' : answer(matches(Resource, topicArn)),
    who ? answer(who.includes('*') || who.includes(ALARMS)) : 'unknown',
    ...conditions,
  ]);
}

function holds(operator: string, key: string, wanted: string[], topicArn: string, account: string): PolicyVerdict {
  const [, partition, , region] = topicArn.split(':');
  const value = new Map([
    ['aws:sourceaccount', account],
    ['aws:sourceowner', account],
    ['aws:securetransport', 'true'],
    ['aws:principalservicename', ALARMS],
    ['aws:sourcearn', `arn:${partition}:cloudwatch:${region}:${account}:alarm:*`],
  ]).get(key);
  const isKnown = /^(Bool|(String|Arn)(Not)?(Equals|Like))(IfExists)?$/.test(operator);
  if (value === undefined || !isKnown) return 'unknown';
  const isMatch = /^Arn|Like/.test(operator) ? matches(wanted, value) : wanted.includes(value);
  // CloudFormation makes the alarms' names up, so a pattern that takes only some names may still take these.
  if (!isMatch && key === 'aws:sourcearn' && wanted.some((arn) => /cloudwatch|^arn:[^:]*:\*/.test(arn)))
    return 'unknown';
  return answer(isMatch !== operator.includes('Not'));
}

function matches(patterns: readonly string[], text: string): boolean {
  const source = (pattern: string): string =>
    pattern
      .replace(/[^\w*?]/g, '\\$&')
      .replaceAll('*', '.*')
      .replaceAll('?', '.');
  return patterns.some((pattern) => new RegExp(`^${source(pattern)}$`).test(text));
}

function answer(isSo: boolean): PolicyVerdict {
  return isSo ? 'yes' : 'no';
}

function not(given: PolicyVerdict): PolicyVerdict {
  return given === 'unknown' ? given : answer(given === 'no');
}

function all(answers: readonly PolicyVerdict[]): PolicyVerdict {
  return answers.includes('no') ? 'no' : answers.includes('unknown') ? 'unknown' : 'yes';
}

function any(answers: readonly PolicyVerdict[]): PolicyVerdict {
  return not(all(answers.map(not)));
}
