import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';

export interface Listening {
  port: number;
  stop(): Promise<void>;
}

/** Serves on a free loopback port. Stopping also ends the requests that are being held open. */
export async function listenOnLoopback(server: Server): Promise<Listening> {
  // With Node's default of 5 s, a client on a busy machine can reuse a connection just as it is closed.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    stop: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
