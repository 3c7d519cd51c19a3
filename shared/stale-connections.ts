import type { Agent } from 'node:http';
import type { Duplex } from 'node:stream';
import { SECOND } from './time.js';

/** AWS's load balancers drop an idle connection after 60 s or more, and the API server after 90 s. */
const STALE_AFTER = 30 * SECOND;

/** Node calls this to find a connection for each request. Its types leave it out. */
interface Pool {
  addRequest(...parameters: unknown[]): void;
}

/**
 * Keeps an agent from using a connection that has long been idle. Lambda freezes a function between invocations, so it
 * does not hear that its connections have been dropped. The agent's own `timeout` is no help, as timers are frozen too.
 */
export function withoutStaleConnections<Kind extends Agent>(agent: Kind): Kind {
  const idleSince = new WeakMap<Duplex, number>();
  agent.on('free', (socket: Duplex) => idleSince.set(socket, Date.now()));
  const addRequest = (agent as Kind & Pool).addRequest.bind(agent);
  return Object.assign<Kind, Pool>(agent, {
    addRequest(...parameters) {
      for (const socket of Object.values(agent.freeSockets).flatMap((sockets) => sockets ?? []))
        if (Date.now() - (idleSince.get(socket) ?? 0) > STALE_AFTER) socket.destroy();
      addRequest(...parameters);
    },
  });
}
