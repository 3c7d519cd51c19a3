import { AwsError } from '../aws/model.js';
import { awsJson, awsQuery, ec2Query, type HttpReply, lambdaRest, type Protocol } from '../aws/protocols.js';
import type { Dialect, RawRequest } from './proxy.js';

const JSON_TYPE = { 'content-type': 'application/json' };

function status(code: number, reason: string, message: string): object {
  return { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason, code };
}

function statusReply(code: number, reason: string, message: string): HttpReply {
  return { status: code, headers: JSON_TYPE, body: JSON.stringify(status(code, reason, message)) };
}

export const kubernetes: Dialect = {
  describe({ method, path, body }) {
    const { pathname, searchParams } = new URL(path, 'https://localhost');
    const summary = `${method} ${pathname}`;
    if (['true', '1'].includes(searchParams.get('watch') ?? '')) return { summary, kind: 'watch' };
    const dryRun = searchParams.has('dryRun') || body.includes('"dryRun":["All"]');
    const changesNothing = method === 'GET' || dryRun || pathname.endsWith('reviews');
    return { summary, kind: changesNothing ? 'read' : 'write' };
  },

  reply(fault, { method, path }) {
    switch (fault) {
      // Priority and fairness answers in plain text, unlike a budget's refusal of an eviction.
      case '429': {
        const headers = { 'content-type': 'text/plain; charset=utf-8', 'retry-after': '1' };
        return { status: 429, headers, body: 'Too many requests, please try again later.\n' };
      }
      case '500':
        return statusReply(500, 'InternalError', 'Internal error occurred: etcdserver: request timed out');
      case '401':
        return statusReply(401, 'Unauthorized', 'Unauthorized');
      case '403':
        return statusReply(403, 'Forbidden', `forbidden: User cannot ${method} path "${path}"`);
      case '410': {
        const event = { type: 'ERROR', object: status(410, 'Expired', 'too old resource version') };
        return { status: 200, headers: JSON_TYPE, body: `${JSON.stringify(event)}\n` };
      }
    }
  },
};

function protocolOf({ headers }: RawRequest): Protocol {
  if (headers['x-amz-target']) return awsJson;
  if (headers.authorization?.includes('/lambda/')) return lambdaRest;
  return headers.authorization?.includes('/ec2/') ? ec2Query : awsQuery;
}

export const aws: Dialect = {
  describe(request) {
    const { action } = protocolOf(request).read(request);
    return { summary: action, kind: /^(Describe|Get)/.test(action) ? 'read' : 'write' };
  },

  reply(fault, request) {
    const { error, throttled, denied } = protocolOf(request);
    if (fault === '429') return error(new AwsError(throttled[0], 'Rate exceeded', throttled[1]));
    if (fault === '403') return error(new AwsError(denied[0], 'You are not authorized to perform this', denied[1]));
    if (fault === '401') return error(new AwsError('ExpiredToken', 'The security token is expired', 401));
    return error(new AwsError('InternalFailure', 'An internal error has occurred', 500));
  },
};
