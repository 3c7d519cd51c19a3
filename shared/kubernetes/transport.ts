import http, { type Agent, type IncomingMessage, type OutgoingHttpHeaders } from 'node:http';
import https from 'node:https';
import { buffer, text } from 'node:stream/consumers';
import { createSecureContext, type SecureContext } from 'node:tls';
import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import pLimit from 'p-limit';
import { Failure, messageOf } from '../errors.js';
import { SECOND } from '../time.js';
import { backoff, sleep, withoutHolding } from '../wait.js';
import { type Answer, admissionRefuser, retryAfter } from './answer.js';

export interface Connection {
  readonly server: string;
  readonly headers: OutgoingHttpHeaders;
  /** Keeps connections alive. */
  readonly agent: Agent;
  /** Given with each request, because a proxy's agent would apply its own options to the proxy. */
  readonly tls?: Pick<https.RequestOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  readonly expiresAt?: number;
  /** Called when the server's certificate is not trusted. Says whether the next connection may know a newer CA. */
  distrust?(): boolean;
}

export interface ApiRequest {
  readonly method: 'GET' | 'POST' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string;
  /** Allows gzip, which the server uses for an answer of over 128 KB. */
  readonly mayBeLarge?: boolean;
  /** It changes nothing, although its method is not GET. */
  readonly isQuestion?: boolean;
  readonly signal: AbortSignal;
}

const MOST_AT_ONCE = 24;
/** Each eviction sets controllers to work on a replacement. With fewer at once, the last pods queue behind that work. */
const MOST_EVICTIONS_AT_ONCE = 32;
const ATTEMPTS = 4;
const THROTTLED_ATTEMPTS = 30;
/**
 * The server gives a write 34 s with its webhooks, after up to 15 s in a queue. If we gave up sooner, we would miss the
 * answer that names the slow webhook.
 */
const SILENCE_LIMITS = { read: 15 * SECOND, write: 50 * SECOND };
/** Large chunks unzip faster, because each chunk is handed to another thread. */
const UNZIPPING = { chunkSize: 256 * 1024 };
const RECOVERY = 15 * SECOND;
/** The Date header has whole seconds, so a smaller difference says nothing. */
const NOTICEABLE_SKEW = 3 * SECOND;

/**
 * Sends HTTP requests to the API server, with timeouts and a limit on how many run at once. Reads are retried here. A
 * write is sent only once, because a repeat must come from a new decision that sees any pause, `undo` or change in EC2.
 */
export class Transport {
  server = 'the API server';
  /** When an eviction last left our own queue with others still behind it. */
  backloggedAt = 0;
  private connection: Promise<Connection> | undefined;
  private latest: Connection | undefined;
  private skew = 0;
  private refusedAt = Number.NEGATIVE_INFINITY;
  private readonly hasWorked = new WeakSet<Connection>();
  private readonly secureContexts = new WeakMap<Connection, SecureContext>();
  private readonly limit = pLimit(MOST_AT_ONCE);
  /**
   * Evictions have their own queue, so that a deletion at a deadline never waits behind evictions that a webhook holds.
   */
  private readonly evictionLimit = pLimit(MOST_EVICTIONS_AT_ONCE);

  constructor(
    private readonly connect: () => Promise<Connection>,
    private readonly silenceLimit?: number,
  ) {}

  /** The API server's time, which every runner shares and which pods' timestamps are written in. */
  now(): number {
    return Date.now() + this.skew;
  }

  /** A server that has just started denies everything until it has read its RBAC rules. */
  get isRecovering(): boolean {
    return Date.now() - this.refusedAt < RECOVERY;
  }

  send(request: ApiRequest): Promise<Answer> {
    if (!isWrite(request)) return this.limit(() => this.retrying(request, readAnswer));
    const isEviction = /\/eviction(\?|$)/.test(request.path);
    return withoutHolding(isEviction ? this.evictionLimit : this.limit, () => {
      if (isEviction && this.evictionLimit.pendingCount > 0) this.backloggedAt = this.now();
      return this.once(request);
    });
  }

  /** Gives the response as soon as a watch is open, or else the answer that refused it. */
  stream(request: ApiRequest): Promise<Answer & { readonly body?: IncomingMessage }> {
    return this.retrying(request, async (response) =>
      response.statusCode === 200 ? { status: 200, headers: {}, text: '', body: response } : readAnswer(response),
    );
  }

  async close(): Promise<void> {
    (await this.connection?.catch(() => undefined))?.agent.destroy();
  }

  private async once(request: ApiRequest): Promise<Answer> {
    const connection = await this.current();
    const answer = await this.exchange(connection, request, readAnswer).catch((error: unknown) => {
      throw this.unreachable(error, request.signal, connection);
    });
    if (answer.status !== 401 || admissionRefuser(answer)) return answer;
    this.forget(connection);
    return { ...answer, hasExpiredCredentials: this.hasWorked.has(connection) };
  }

  private async retrying<T extends Answer>(
    request: ApiRequest,
    read: (response: IncomingMessage) => Promise<T>,
  ): Promise<T> {
    let hasRenewed = false;
    for (let failures = 0, throttles = 0; ; ) {
      const connection = await this.current();
      const answer = await this.exchange(connection, request, read).catch((error: unknown) => {
        const failure = this.unreachable(error, request.signal, connection);
        if (!failure.isTransient || request.signal.aborted || failures + 1 >= ATTEMPTS) throw failure;
      });
      if (answer?.status === 401 && !hasRenewed) {
        hasRenewed = true;
        this.forget(connection);
        continue;
      }
      if (answer && answer.status !== 429 && answer.status < 500) return answer;
      const isLast = answer?.status === 429 ? ++throttles >= THROTTLED_ATTEMPTS : ++failures >= ATTEMPTS;
      if (answer && isLast) return answer;
      const pause = (answer && retryAfter(answer)) ?? backoff(failures + throttles, 50, 2 * SECOND);
      await sleep(pause, request.signal).catch((error: unknown) => {
        throw this.unreachable(error, request.signal);
      });
    }
  }

  private current(): Promise<Connection> {
    if (this.latest?.expiresAt !== undefined && Date.now() >= this.latest.expiresAt) this.forget(this.latest);
    this.connection ??= this.connect().then(
      (connection) => {
        this.server = connection.server;
        this.latest = connection;
        return connection;
      },
      (error: unknown) => {
        this.connection = undefined;
        throw error;
      },
    );
    return this.connection;
  }

  /** Many requests can meet the same 401; only the first renews. */
  private forget(connection: Connection): void {
    if (this.latest !== connection) return;
    this.latest = undefined;
    this.connection = undefined;
  }

  private exchange<T>(
    connection: Connection,
    request: ApiRequest,
    read: (response: IncomingMessage) => Promise<T>,
  ): Promise<T> {
    const { server, agent } = connection;
    const { method, path, body, signal, contentType = 'application/json', accept = 'application/json' } = request;
    const payload = body === undefined ? undefined : Buffer.from(JSON.stringify(body));
    const content = payload && { 'content-type': contentType, 'content-length': payload.length };
    const encoding = request.mayBeLarge && { 'accept-encoding': 'gzip' };
    const headers = { ...connection.headers, ...content, ...encoding, accept, 'user-agent': 'drainward' };
    const sentAt = Date.now();
    return new Promise((resolve, reject) => {
      const timeout = this.silenceLimit ?? SILENCE_LIMITS[isWrite(request) ? 'write' : 'read'];
      const options = { ...this.tlsOf(connection), method, headers, agent, signal, timeout };
      const outgoing = (server.startsWith('http:') ? http : https).request(server.replace(/\/+$/, '') + path, options);
      outgoing.on('timeout', () => outgoing.destroy(new Error('no answer in time')));
      outgoing.on('error', reject).on('response', (response) => {
        this.noteClock(response, sentAt);
        if (response.statusCode !== 401) this.hasWorked.add(connection);
        read(response).then(resolve, reject);
      });
      outgoing.end(payload);
    });
  }

  /** The sockets share one context, because Node would otherwise parse the certificates again for each of them. */
  private tlsOf(connection: Connection): (Connection['tls'] & { secureContext: SecureContext }) | undefined {
    const { tls } = connection;
    if (!tls) return undefined;
    const secureContext = this.secureContexts.get(connection) ?? createSecureContext(tls);
    this.secureContexts.set(connection, secureContext);
    return { ...tls, secureContext };
  }

  private noteClock(response: IncomingMessage, sentAt: number): void {
    const received = Date.now();
    const skew = Date.parse(response.headers.date ?? '') + SECOND / 2 - received;
    if (received - sentAt < SECOND && Math.abs(skew - this.skew) > NOTICEABLE_SKEW) this.skew = Math.round(skew);
  }

  private unreachable(error: unknown, signal: AbortSignal, connection?: Connection): Failure {
    const code = (error as NodeJS.ErrnoException).code ?? '';
    if (code === 'ECONNREFUSED' || code === 'ECONNRESET') this.refusedAt = Date.now();
    const isUntrusted = /CERT|SELF_SIGNED|VERIFY|ERR_INVALID|ERR_OSSL/.test(code);
    if (isUntrusted && connection?.distrust) this.forget(connection);
    const mayPass = !isUntrusted || connection?.distrust?.() === true;
    const reason = signal.aborted ? 'no answer in time' : messageOf(error);
    return new Failure(`Cannot reach the cluster at ${this.server}: ${reason}`, mayPass, { cause: error });
  }
}

function isWrite({ method, isQuestion }: ApiRequest): boolean {
  return method !== 'GET' && !isQuestion;
}

async function readAnswer(response: IncomingMessage): Promise<Answer> {
  const { statusCode: status = 0, headers } = response;
  if (headers['content-encoding'] !== 'gzip') return { status, headers, text: await text(response) };
  return { status, headers, text: (await promisify(gunzip)(await buffer(response), UNZIPPING)).toString() };
}
