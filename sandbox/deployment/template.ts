import { ACCOUNT, arn, REGION } from '../aws/model.js';

export interface Template {
  readonly Resources: Record<string, { Type: string; Properties?: Record<string, unknown> }>;
}

export interface Resolved<T> {
  readonly id: string;
  readonly properties: T;
}

const PSEUDO: Record<string, string> = { 'AWS::Partition': 'aws', 'AWS::Region': REGION, 'AWS::AccountId': ACCOUNT };

/** CloudFormation makes most names up. A rule's is given its greatest length, because a queue's policy lists them. */
const ARNS: Record<string, (id: string, functionName: unknown) => string> = {
  'AWS::Lambda::Function': (_, name) => arn('lambda', `function:${name}`),
  'AWS::Logs::LogGroup': (id) => arn('logs', `log-group:${id}:*`),
  'AWS::SQS::Queue': (id) => arn('sqs', id),
  'AWS::Events::Rule': (id) => arn('events', `rule/${id.padEnd(64, '-')}`),
};

/** The resources of a type, with every reference worked out for the sandbox's account. */
export function resourcesOf<T>(template: Template, type: string): Resolved<T>[] {
  return Object.entries(template.Resources)
    .filter(([, resource]) => resource.Type === type)
    .map(([id, { Properties }]) => ({ id, properties: resolve(Properties, template) as T }));
}

function resolve(value: unknown, template: Template): unknown {
  if (Array.isArray(value)) return value.map((each) => resolve(each, template));
  if (typeof value !== 'object' || value === null) return value;
  const {
    Ref,
    'Fn::GetAtt': attribute,
    'Fn::Join': join,
  } = value as { Ref?: string; 'Fn::GetAtt'?: [string]; 'Fn::Join'?: [string, unknown[]] };
  if (Ref) return PSEUDO[Ref] ?? Ref;
  if (join) return join[1].map((part) => resolve(part, template)).join(join[0]);
  if (attribute) {
    const [id] = attribute;
    const { Type = '', Properties } = template.Resources[id] ?? {};
    return ARNS[Type]?.(id, Properties?.FunctionName) ?? id;
  }
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, resolve(inner, template)]));
}
