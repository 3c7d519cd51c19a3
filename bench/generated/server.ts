import { readFileSync } from 'node:fs';
import type { IncomingMessage, ServerResponse } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { apiServerAgent } from '../../sandbox/api/agent.js';
import { type Listening, listenOnLoopback } from '../../sandbox/aws/listen.js';
import type { ControlPlane } from '../../sandbox/control-plane/index.js';
import { FIRST_VERSION, listPage, objectOf } from './listing.js';
import { type Collection, type Entry, entryAt, keyOf, merged, type Stored } from './store.js';

/** The API server compresses only answers of this size or more, and at gzip's fastest level. */
const GZIP_FROM = 128 * 1024;
const ROUTE =
  /^\/(?:api\/v1|apis\/(?:apps|policy|storage\.k8s\.io)\/v1|apis\/machine\.openshift\.io\/v1beta1)(?:\/namespaces\/([^/]+))?\/([a-z]+)(?:\/([^/]+))?$/;

export interface Write {
  readonly resource: string;
  readonly object: Stored;
  readonly at: number;
}

type Reply = readonly [status: number, body: object];

function refusal(code: number, reason: string, message: string): Reply {
  return [code, { kind: 'Status', apiVersion: 'v1', status: 'Failure', code, reason, message }];
}

/** Lists, reads and patches generated objects. Every other kind is passed on to a real API server. */
export class GeneratedServer {
  url = '';
  readonly writes: Write[] = [];
  /** Requests that it could not answer as the real server would. A measurement with any of these is void. */
  readonly faults: unknown[] = [];
  private version = Number(FIRST_VERSION);
  private listening: Listening | undefined;
  private readonly agent: https.Agent;

  constructor(
    private readonly plane: ControlPlane,
    private readonly collections: ReadonlyMap<string, Collection>,
  ) {
    this.agent = apiServerAgent({ ca: plane.ca });
  }

  async start(): Promise<void> {
    const tls = { cert: this.plane.ca, key: readFileSync(this.plane.workspace.path('certs/apiserver.key')) };
    const server = https.createServer(tls, (request, response) => {
      this.serve(request, response).catch((error: unknown) => {
        this.faults.push(error);
        response.destroy();
      });
    });
    this.listening = await listenOnLoopback(server);
    this.url = `https://127.0.0.1:${this.listening.port}`;
  }

  async stop(): Promise<void> {
    await this.listening?.stop();
    this.agent.destroy();
  }

  private async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { pathname, searchParams: query } = new URL(request.url ?? '', this.url);
    const [, namespace, resource = '', name] = ROUTE.exec(pathname) ?? [];
    const from = this.collections.get(resource);
    if (!from) return this.passOn(request, response);
    const { method, headers } = request;
    if (query.has('watch') || !(method === 'GET' || (method === 'PATCH' && name)))
      throw new Error(`The generated server cannot answer ${method} ${request.url}`);
    const patch = method === 'PATCH' ? JSON.parse(await text(request)) : undefined;
    const [status, body]: Reply = name
      ? this.answerFor(resource, from, entryAt(from, keyOf({ namespace, name })), name, patch)
      : [200, listPage(from, { namespace, query, accept: headers.accept ?? '', version: String(this.version) })];
    const json = JSON.stringify(body);
    const isZipped = json.length >= GZIP_FROM && headers['accept-encoding']?.includes('gzip');
    response.writeHead(status, { 'content-type': 'application/json', ...(isZipped && { 'content-encoding': 'gzip' }) });
    response.end(isZipped ? await promisify(gzip)(json, { level: 1, chunkSize: 1 << 20 }) : json);
  }

  private answerFor(resource: string, from: Collection, entry: Entry | undefined, name: string, patch?: Stored): Reply {
    if (!entry) return refusal(404, 'NotFound', `${resource} "${name}" not found`);
    const before = objectOf(entry);
    const { apiVersion, kind } = from;
    if (!patch) return [200, { apiVersion, kind, ...before }];
    const object = merged(before, patch) as Stored;
    if (object.metadata.resourceVersion !== before.metadata.resourceVersion)
      return refusal(
        409,
        'Conflict',
        `Operation cannot be fulfilled on ${resource} "${name}": the object has been modified`,
      );
    if (object.metadata.uid !== before.metadata.uid) return refusal(422, 'Invalid', 'metadata.uid: field is immutable');
    object.metadata = { ...object.metadata, resourceVersion: String(++this.version) };
    entry.make = () => object;
    entry.labels = object.metadata.labels ?? {};
    if (kind === 'Node') entry.fields = { 'spec.unschedulable': String(object.spec.unschedulable === true) };
    this.writes.push({ resource, object, at: Date.now() });
    return [200, { apiVersion, kind, ...object }];
  }

  private passOn(request: IncomingMessage, response: ServerResponse): void {
    const { method, url: path, headers } = request;
    const outgoing = https.request(this.plane.server, { method, path, headers, agent: this.agent }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
    });
    request.pipe(outgoing.on('error', () => response.destroy()));
  }
}
