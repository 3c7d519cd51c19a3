import http, {
  type ClientRequest,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type ServerResponse,
} from 'node:http';
import https from 'node:https';
import type { Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { apiServerAgent } from '../api/agent.js';
import { listenOnLoopback } from '../aws/listen.js';
import type { HttpReply } from '../aws/protocols.js';

export type Refusal = '429' | '500' | '401' | '403';

/**
 * - `reset` drops the connection and `hang` never answers; the server sees neither request.
 * - `lose-reply` and `hold-reply` do the same once the server has answered.
 * - `410` ends a watch with an ERROR event, as when its resource version has been compacted.
 */
export type Fault = Refusal | 'reset' | 'hang' | 'lose-reply' | 'hold-reply' | '410';

export interface ProxiedRequest {
  method: string;
  /** With its query. */
  path: string;
  headers: IncomingHttpHeaders;
  body: string;
  /** `PATCH /api/v1/nodes/a`, or an AWS action. */
  summary: string;
  kind: 'read' | 'watch' | 'write';
  /** Resolves once the server has answered, or the proxy has in its place. */
  settled: Promise<void>;
}

/** Undefined lets the request pass. A pending promise holds it. */
export type Decide = (request: ProxiedRequest) => Fault | undefined | Promise<Fault | undefined>;

export type RawRequest = Pick<ProxiedRequest, 'method' | 'path' | 'headers' | 'body'>;

/** What differs between the servers that a proxy can stand in front of. */
export interface Dialect {
  describe(request: RawRequest): Pick<ProxiedRequest, 'summary' | 'kind'>;
  reply(fault: Refusal | '410', request: RawRequest): HttpReply;
}

export interface FaultProxy {
  url: string;
  /** Replace it at any time. At first everything passes. */
  decide: Decide;
  requests: ProxiedRequest[];
  /** Moves the time that the server's answers state, which is the clock that drainward goes by. */
  clockOffsetMs: number;
  /** Holds an answer back until it resolves, so that others can act on a write before its sender hears of it. */
  beforeAnswer?: (request: ProxiedRequest) => Promise<void>;
  /** Sees each of the server's answers as it is passed on. */
  onAnswer?: (answer: IncomingMessage) => void;
  /** How many connections clients have opened. */
  connections: number;
  /** How often each fault was injected. */
  injected: Partial<Record<Fault, number>>;
  /** Drops every open connection, watches included, as a server's restart does. */
  dropConnections(): void;
  /** Resets each connection that has been used so far at its next use, as a load balancer does after an idle time. */
  forgetConnections(): void;
  stop(): Promise<void>;
}

export interface Tls {
  cert: string;
  key: string;
}

/** A write that takes longer is held by a webhook. */
const LONGEST_WRITE_MS = 3000;

/** By certificate. The proxies of one API server share their connections to it, because handshakes are costly. */
const agents = new Map<string, http.Agent>();

function agentFor({ cert }: Tls): http.Agent {
  const agent = agents.get(cert) ?? apiServerAgent({ ca: cert });
  agents.set(cert, agent);
  return agent;
}

export async function startProxy(upstream: string, dialect: Dialect, tls?: Tls): Promise<FaultProxy> {
  const agent = tls ? agentFor(tls) : new http.Agent({ keepAlive: true });
  const forwarding = new Set<ClientRequest>();
  const writes: Promise<unknown>[] = [];
  const used = new Set<Socket>();
  let forgotten = new Set<Socket>();

  function forward({ method, path, headers, body }: RawRequest, response: ServerResponse): Promise<IncomingMessage> {
    const answered = new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = (tls ? https : http).request(upstream, { method, path, headers, agent }, (answer) => {
        if (response.destroyed) answer.destroy();
        resolve(answer);
      });
      forwarding.add(outgoing.on('close', () => forwarding.delete(outgoing)));
      outgoing.on('error', reject).end(body);
    });
    if (tls && method !== 'GET') writes.push(answered);
    return answered;
  }

  async function respond(request: ProxiedRequest, response: ServerResponse): Promise<void> {
    const fault = await proxy.decide(request);
    if (fault) proxy.injected[fault] = (proxy.injected[fault] ?? 0) + 1;
    switch (fault) {
      case undefined: {
        const answer = await forward(request, response);
        await proxy.beforeAnswer?.(request);
        relay(answer, response, proxy.clockOffsetMs);
        return proxy.onAnswer?.(answer);
      }
      case 'hang':
        return;
      case 'reset':
        return void response.destroy();
      case 'hold-reply':
        return void (await forward(request, response)).destroy();
      case 'lose-reply':
        (await forward(request, response)).destroy();
        return void response.destroy();
      default: {
        const { status, headers, body } = dialect.reply(fault, request);
        response.writeHead(status, headers).end(body);
      }
    }
  }

  async function serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    if (forgotten.has(incoming.socket)) return void response.destroy();
    used.add(incoming.socket);
    const body = (await buffer(incoming)).toString();
    const raw = { method: incoming.method ?? 'GET', path: incoming.url ?? '/', headers: incoming.headers, body };
    let settle = (): void => {};
    const settled = new Promise<void>((resolve) => {
      settle = resolve;
    });
    const request = { ...raw, ...dialect.describe(raw), settled };
    proxy.requests.push(request);
    await respond(request, response).finally(settle);
  }

  const server = tls ? https.createServer(tls) : http.createServer();
  server.on('request', (incoming, response) => serve(incoming, response).catch(() => response.destroy()));
  server.on('connection', () => proxy.connections++);
  const listening = await listenOnLoopback(server);
  const proxy: FaultProxy = {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${listening.port}`,
    decide: () => undefined,
    requests: [],
    clockOffsetMs: 0,
    connections: 0,
    injected: {},
    dropConnections: () => server.closeAllConnections(),
    forgetConnections() {
      forgotten = new Set(used);
    },
    async stop() {
      await listening.stop();
      // A write that is cut off may take effect all the same, and the audit log would then call it failed.
      await Promise.race([Promise.allSettled(writes), sleep(LONGEST_WRITE_MS, undefined, { ref: false })]);
      for (const outgoing of forwarding) outgoing.destroy();
      if (!tls) agent.destroy();
    },
  };
  return proxy;
}

function relay(answer: IncomingMessage, response: ServerResponse, clockOffsetMs: number): void {
  const date = new Date(Date.now() + clockOffsetMs).toUTCString();
  // A quiet watch has headers and no body yet.
  response.writeHead(answer.statusCode ?? 502, { ...answer.headers, date }).flushHeaders();
  // When either side ends or fails, the other is closed, so the error needs no handling.
  pipeline(answer, response, () => {});
}
