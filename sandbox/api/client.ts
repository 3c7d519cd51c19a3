import type { IncomingMessage } from 'node:http';
import { type Agent, type RequestOptions, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { apiServerAgent } from './agent.js';
import { keyOf, type Pod } from './objects.js';
import { collectionPath, isNamespaced, type ObjectOf, objectPath, RESOURCES, type Resource } from './resources.js';

export class ApiError extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** For `.catch`: turns these answers into `undefined`. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (error instanceof ApiError && statuses.includes(error.status)) return undefined;
    throw error;
  };
}

export interface Manifest {
  readonly metadata: { name?: string; namespace?: string; [field: string]: unknown };
  readonly [field: string]: unknown;
}

export interface ListOptions {
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
}

export interface DeleteOptions {
  readonly gracePeriodSeconds?: number;
  readonly preconditions?: { uid: string };
  readonly propagationPolicy?: 'Orphan' | 'Background' | 'Foreground';
}

export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED';
  readonly object: T;
}

const PATCH_TYPES = { merge: 'application/merge-patch+json', strategic: 'application/strategic-merge-patch+json' };
const REQUEST_TIMEOUT_MS = 60_000;

/** A client that speaks plain JSON, so no field is dropped. A key is `name` or `namespace/name`. */
export class Api {
  private readonly agent: Agent;

  constructor(
    private readonly access: { server: string; ca: string; token: string },
    maxSockets = 16,
  ) {
    this.agent = apiServerAgent({ ca: access.ca, maxSockets });
  }

  get<R extends Resource>(resource: R, key: string): Promise<ObjectOf<R>> {
    return this.request('GET', objectPath(resource, key));
  }

  /** Like `get`, but `undefined` if there is no such object. */
  find<R extends Resource>(resource: R, key: string): Promise<ObjectOf<R> | undefined> {
    return this.get(resource, key).catch(ignoring(404));
  }

  async list<R extends Resource>(resource: R, { namespace, ...selectors }: ListOptions = {}): Promise<ObjectOf<R>[]> {
    const path = `${collectionPath(resource, namespace)}?${new URLSearchParams(selectors)}`;
    return (await this.request<{ items: ObjectOf<R>[] }>('GET', path)).items;
  }

  /** `apiVersion` and `kind` are filled in. */
  create<R extends Resource>(resource: R, manifest: Manifest): Promise<ObjectOf<R>> {
    const [apiVersion, kind] = RESOURCES[resource];
    const namespace = isNamespaced(resource) ? (manifest.metadata.namespace ?? 'default') : undefined;
    return this.request('POST', collectionPath(resource, namespace), { apiVersion, kind, ...manifest });
  }

  patch<R extends Resource>(resource: R, key: string, patch: object): Promise<ObjectOf<R>> {
    return this.request('PATCH', objectPath(resource, key), patch, PATCH_TYPES.merge);
  }

  patchStatus<R extends Resource>(
    resource: R,
    key: string,
    patch: { status: object; metadata?: object },
    type: keyof typeof PATCH_TYPES = 'merge',
  ): Promise<ObjectOf<R>> {
    return this.request('PATCH', `${objectPath(resource, key)}/status`, patch, PATCH_TYPES[type]);
  }

  /** Reads, lets `change` edit the object in place and writes it back, again after a conflict. */
  async update<R extends Resource>(
    resource: R,
    key: string,
    change: (object: ObjectOf<R>) => void,
  ): Promise<ObjectOf<R>> {
    for (;;) {
      const object = await this.get(resource, key);
      change(object);
      const written = await this.request<ObjectOf<R>>('PUT', objectPath(resource, key), object).catch(ignoring(409));
      if (written) return written;
    }
  }

  async delete(resource: Resource, key: string, options: DeleteOptions = {}): Promise<void> {
    await this.request('DELETE', objectPath(resource, key), { apiVersion: 'v1', kind: 'DeleteOptions', ...options });
  }

  async evict(pod: Pod, deleteOptions: DeleteOptions = {}): Promise<void> {
    const { name, namespace } = pod.metadata;
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name, namespace }, deleteOptions };
    await this.request('POST', `${objectPath('pods', keyOf(pod))}/eviction`, eviction);
  }

  /** Delivers the changes after a version, until the server or the signal ends the stream. */
  async watch<R extends Resource>(
    resource: R,
    { signal, ...query }: { resourceVersion: string; fieldSelector?: string; signal: AbortSignal },
    onEvent: (event: WatchEvent<ObjectOf<R>>) => void,
  ): Promise<void> {
    const path = `${collectionPath(resource)}?watch=true&${new URLSearchParams(query)}`;
    const response = await this.open(path, { signal, ca: this.access.ca, agent: false });
    if (response.statusCode !== 200) throw new ApiError(response.statusCode ?? 0, await text(response));
    let unfinished = '';
    for await (const chunk of response.setEncoding('utf8')) {
      const lines = (unfinished + chunk).split('\n');
      unfinished = lines.pop() ?? '';
      for (const event of lines.map((line) => JSON.parse(line))) {
        if (event.type === 'ERROR') throw new ApiError(event.object.code, event.object.message);
        onEvent(event);
      }
    }
  }

  /** Any path. Throws an ApiError unless the answer is a success. */
  async request<T>(method: string, path: string, body?: object, contentType?: string): Promise<T> {
    const answer = await this.send(method, path, body, contentType);
    if (answer.status < 300) return JSON.parse(answer.text);
    throw new ApiError(answer.status, `${method} ${path} answered ${answer.status}: ${answer.text}`);
  }

  async send(
    method: string,
    path: string,
    body?: object,
    contentType = 'application/json',
  ): Promise<{ status: number; text: string }> {
    const payload = body ? JSON.stringify(body) : '';
    const headers = { 'content-type': contentType, 'content-length': Buffer.byteLength(payload) };
    const response = await this.open(
      path,
      { method, headers, agent: this.agent, timeout: REQUEST_TIMEOUT_MS },
      payload,
    );
    return { status: response.statusCode ?? 0, text: await text(response) };
  }

  close(): void {
    this.agent.destroy();
  }

  private open(path: string, options: RequestOptions, payload?: string): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const outgoing = request(this.access.server + path, options, resolve).on('error', reject);
      outgoing.on('timeout', () => outgoing.destroy(new Error(`No answer from the API server to ${path}`)));
      outgoing.setHeader('authorization', `Bearer ${this.access.token}`).end(payload);
    });
  }
}
