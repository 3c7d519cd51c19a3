import { ACCOUNT, arn, REGION } from '../aws/model.js';

export interface Template {
  readonly Resources: Record<string, { Type: string; Properties?: Record<string, unknown> }>;
}

export interface Resolved<T> {
  readonly id: string;
  readonly properties: T;
}

const PSEUDO: Record<string, string> = { 'AWS::Partition': 'aws', 'AWS::Region': REGION, 'AWS::AccountId': ACCOUNT };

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
    const name = template.Resources[attribute[0]]?.Properties?.FunctionName;
    return name ? arn('lambda', `function:${name}`) : attribute[0];
  }
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, resolve(inner, template)]));
}
