import { Agent, type AgentOptions } from 'node:https';

/**
 * The API server closes a connection that has been idle for 90 s. A process that is busy just then does not notice, and
 * its next request fails. So this agent closes idle connections first.
 */
export function apiServerAgent(options: AgentOptions): Agent {
  return new Agent({ keepAlive: true, timeout: 30_000, ...options });
}
