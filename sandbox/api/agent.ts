import { Agent, type AgentOptions } from 'node:https';
import { createSecureContext } from 'node:tls';

/**
 * The API server closes a connection that has been idle for 90 s. A process that is busy just then does not notice, and
 * its next request fails. So this agent closes idle connections first.
 */
export function apiServerAgent({ ca, ...options }: AgentOptions): Agent {
  // Given only `ca`, Node parses it again for each connection.
  return new Agent({ keepAlive: true, timeout: 30_000, secureContext: createSecureContext({ ca }), ...options });
}
