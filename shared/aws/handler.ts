import type { Agent } from 'node:https';
import type { NodeHttpHandler } from '@smithy/node-http-handler';
import { agentFor, proxyFromEnvironment } from '../kubernetes/kubeconfig/proxy.js';
import { withoutStaleConnections } from '../stale-connections.js';
import { SECOND } from '../time.js';

export type RequestHandler = Pick<NodeHttpHandler, 'handle'>;

/** The SDK's own limit. */
const MOST_SOCKETS = 50;

/**
 * Sends the SDK's requests with a timeout, and through the environment's proxy. It does neither by itself. Only a
 * request shows its host, and so whether `NO_PROXY` exempts it.
 */
export function requestHandler(requestTimeout: number): RequestHandler {
  const handlers = new Map<string, Promise<RequestHandler>>();
  return {
    async handle(request, options) {
      const origin = `${request.protocol}//${request.hostname}${request.port ? `:${request.port}` : ''}`;
      const handler = handlers.get(origin) ?? handlerFor(new URL(origin), requestTimeout);
      handlers.set(origin, handler);
      return (await handler).handle(request, options);
    },
  };
}

async function handlerFor(server: URL, requestTimeout: number): Promise<RequestHandler> {
  const { NodeHttpHandler } = await import('@smithy/node-http-handler');
  const agent = withoutStaleConnections(await agentFor(server, proxyFromEnvironment(server, process.env)));
  agent.maxSockets = MOST_SOCKETS;
  return new NodeHttpHandler({
    connectionTimeout: 3 * SECOND,
    requestTimeout,
    throwOnRequestTimeout: true,
    httpAgent: agent,
    httpsAgent: agent as Agent,
  });
}
