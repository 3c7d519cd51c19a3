import type { IncomingHttpHeaders } from 'node:http';
import type { AwsError } from './model.js';

export type Input = Record<string, unknown>;

export interface HttpRequest {
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
}

export interface HttpReply {
  status: number;
  headers: Record<string, string>;
  body: string;
}

/** How one family of AWS services writes requests, results and errors. */
export interface Protocol {
  read(request: HttpRequest): { action: string; input: Input };
  result(action: string, output: Input): HttpReply;
  error(error: AwsError): HttpReply;
  throttled: [code: string, status: number];
  denied: [code: string, status: number];
}

/** Turns `Filter.1.Value.2=x` and `Ids.member.1=x` into the objects and lists that they stand for. */
function readForm({ body }: HttpRequest): { action: string; input: Input } {
  const root: Input = Object.create(null);
  for (const [key, value] of new URLSearchParams(body)) {
    const path = key.split('.').filter((part) => part !== 'member');
    let node = root;
    path.forEach((part, index) => {
      const slot = Array.isArray(node) ? Number(part) - 1 : part;
      const next = path[index + 1];
      node[slot] ??= next === undefined ? value : /^\d+$/.test(next) ? [] : Object.create(null);
      node = node[slot] as Input;
    });
  }
  const { Action, Version: _, ...input } = structuredClone(root);
  return { action: String(Action), input };
}

function xml(value: unknown, item: string): string {
  if (Array.isArray(value)) return value.map((each) => xml({ [item]: each }, item)).join('');
  if (value instanceof Date) return value.toISOString();
  if (typeof value !== 'object' || value === null) {
    return String(value).replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
  }
  return Object.entries(value)
    .filter(([, inner]) => inner !== undefined)
    .map(([name, inner]) => `<${name}>${xml(inner, item)}</${name}>`)
    .join('');
}

function xmlReply(status: number, document: Input, item: string): HttpReply {
  return { status, headers: { 'content-type': 'text/xml' }, body: xml(document, item) };
}

export const ec2Query: Protocol = {
  read: readForm,
  result: (action, output) => xmlReply(200, { [`${action}Response`]: output }, 'item'),
  error: ({ status, code, message }) =>
    xmlReply(status, { Response: { Errors: { Error: { Code: code, Message: message } } } }, 'item'),
  throttled: ['RequestLimitExceeded', 503],
  denied: ['UnauthorizedOperation', 403],
};

export const awsQuery: Protocol = {
  read: readForm,
  result: (action, output) => xmlReply(200, { [`${action}Response`]: { [`${action}Result`]: output } }, 'member'),
  error: ({ status, code, message }) =>
    xmlReply(status, { ErrorResponse: { Error: { Type: 'Sender', Code: code, Message: message } } }, 'member'),
  throttled: ['Throttling', 400],
  denied: ['AccessDenied', 403],
};

function jsonReply(status: number, body: unknown, headers: Record<string, string> = {}): HttpReply {
  return { status, headers: { 'content-type': 'application/json', ...headers }, body: JSON.stringify(body ?? null) };
}

export const awsJson: Protocol = {
  read: ({ headers, body }) => ({
    action: String(headers['x-amz-target']).replace(/.*\./, ''),
    input: JSON.parse(body),
  }),
  result: (_action, output) => jsonReply(200, output),
  error: ({ status, code, message }) => jsonReply(status, { __type: code, message }, { 'x-amzn-errortype': code }),
  throttled: ['ThrottlingException', 400],
  denied: ['AccessDeniedException', 400],
};

export const lambdaRest: Protocol = {
  read({ path, headers, body }) {
    const name = /\/functions\/([^/]+)\/invocations/.exec(path)?.[1];
    if (!name) return { action: path.includes('/account-settings') ? 'GetAccountSettings' : path, input: {} };
    const InvocationType = headers['x-amz-invocation-type'] ?? 'RequestResponse';
    return { action: 'Invoke', input: { FunctionName: decodeURIComponent(name), InvocationType, Payload: body } };
  },
  result: (_action, { StatusCode, Payload, FunctionError }) =>
    jsonReply(Number(StatusCode), Payload, FunctionError ? { 'x-amz-function-error': String(FunctionError) } : {}),
  error: awsJson.error,
  throttled: ['TooManyRequestsException', 429],
  denied: ['AccessDeniedException', 403],
};
