import { Failure, messageOf } from '../errors.js';
import { SECOND } from '../time.js';
import { type Answer, ApiFailure, unless } from './answer.js';
import type { Resource } from './paths.js';
import type { ApiRequest, Transport } from './transport.js';

export interface Query {
  readonly fieldSelector?: string;
  readonly labelSelector?: string;
}

export interface ListOptions extends Query {
  /** Leaves out spec and status, which are most of a pod. */
  readonly metadataOnly?: boolean;
  /** Gives a `TableRow` in place of each object. */
  readonly asTable?: boolean;
  /** The most objects in a page. */
  readonly limit?: number;
}

/** What `kubectl get` prints of an object, by the name of each column. */
export type TableRow = Partial<Record<string, string>>;

export interface Listing<T> {
  readonly items: T[];
  readonly version: string;
}

export interface Page<T> extends Listing<T> {
  /** The token for the next page, if there is one. */
  readonly next?: string;
  /** How many objects follow. The server says that only of a list with no selector. */
  readonly remaining?: number;
}

export interface WatchEvent<T> {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: T;
}

interface WirePage {
  readonly metadata?: { continue?: string; resourceVersion?: string; remainingItemCount?: number };
  readonly items?: unknown[] | null;
  readonly columnDefinitions?: { name: string }[];
  readonly rows?: { cells: unknown[] }[] | null;
}

const PAGE_SIZE = 250;
const WATCH_SECONDS = 60;
const LIST_ATTEMPTS = 3;
const METADATA_ONLY = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';
const TABLE = 'application/json;as=Table;g=meta.k8s.io;v=v1';
export const MERGE_PATCH = 'application/merge-patch+json';
/** Kubernetes 1.24 leaves a deletion's options out of its audit log unless they name their kind. */
export const DELETE_OPTIONS = { apiVersion: 'v1', kind: 'DeleteOptions' } as const;

/** The API server's verbs, in plain JSON so that no field is dropped. Every request ends when `signal` aborts. */
export class Kube {
  constructor(
    private readonly transport: Transport,
    readonly signal: AbortSignal,
    /** 0 asks for each list in one piece. */
    private readonly pageSize: number = PAGE_SIZE,
  ) {}

  /** Whether a kind that we may not list has been taken to be empty. Only a `LimitedKube` does that. */
  isHidden(_resource: Resource): boolean {
    return false;
  }

  get server(): string {
    return this.transport.server;
  }

  get backloggedAt(): number {
    return this.transport.backloggedAt;
  }

  now(): number {
    return this.transport.now();
  }

  /** Returns the answer whatever its status. */
  send(request: Omit<ApiRequest, 'signal'>): Promise<Answer> {
    return this.transport.send({ ...request, signal: this.signal });
  }

  failure(answer: Answer, { method, path }: Pick<ApiRequest, 'method' | 'path'>): ApiFailure {
    return new ApiFailure(answer, `${method} ${path.split('?')[0]}`, this.transport);
  }

  async request<T>(request: Omit<ApiRequest, 'signal'>): Promise<T> {
    const answer = await this.send(request);
    if (answer.status >= 300) throw this.failure(answer, request);
    try {
      return JSON.parse(answer.text);
    } catch {
      throw new Failure(`${this.server} answered ${request.path} with something other than JSON`, true);
    }
  }

  /** Returns undefined if the server says that the object, or its whole kind, does not exist. */
  find<T>(path: string): Promise<T | undefined> {
    return this.request<T>({ method: 'GET', path }).catch(unless(404));
  }

  create<T>(path: string, body: object): Promise<T> {
    return this.request({ method: 'POST', path, body });
  }

  patch<T>(path: string, body: object): Promise<T> {
    return this.request({ method: 'PATCH', path, body, contentType: MERGE_PATCH });
  }

  async delete(path: string, options: { preconditions?: { uid: string } } = {}): Promise<void> {
    await this.request({ method: 'DELETE', path, body: { ...DELETE_OPTIONS, ...options } });
  }

  /** Keeps only what `project` returns of each page, so memory does not grow with the size of the objects. */
  async list<Wire, T>(
    path: string,
    project: (object: Wire) => T | undefined,
    options: ListOptions = {},
  ): Promise<Listing<T>> {
    const readAll = async (): Promise<Listing<T>> => {
      const items: T[] = [];
      for (let after: string | undefined; ; ) {
        const page = await this.page<Wire>(path, options, after);
        for (const object of page.items) {
          const item = project(object);
          if (item !== undefined) items.push(item);
        }
        after = page.next;
        if (!after) return { items, version: page.version };
      }
    };
    for (let attempt = 1; ; attempt++) {
      const listing = await readAll().catch(attempt < LIST_ATTEMPTS ? unless(410) : undefined);
      if (listing) return listing;
    }
  }

  /** The first page of a list, or the one that the token `after` stands for. */
  async page<Wire>(path: string, options: ListOptions, after?: string): Promise<Page<Wire>> {
    const { metadataOnly, asTable, limit = this.pageSize, ...query } = options;
    const accept = asTable ? TABLE : metadataOnly ? METADATA_ONLY : undefined;
    const parameters = search({
      ...query,
      limit: String(limit),
      continue: after,
      includeObject: asTable ? 'None' : undefined,
    });
    const page = await this.request<WirePage | null>({
      method: 'GET',
      path: path + parameters,
      accept,
      mayBeLarge: true,
    });
    // JSON from something that is not an API server must not be taken for an empty list.
    if (!page || (asTable ? page.rows : page.items) === undefined)
      throw new Failure(`${this.server} answered ${path} with no list`);
    const { continue: next, resourceVersion: version = '', remainingItemCount: remaining } = page.metadata ?? {};
    const items = (asTable ? rowsOf(page) : (page.items ?? [])) as Wire[];
    return { items, version, next: next || undefined, remaining };
  }

  /** Delivers the changes after `version`. Resolves when the server ends the stream in good order. */
  async watch<Wire>(
    path: string,
    { version, signal, ...query }: Query & { version: string; signal: AbortSignal },
    onEvent: (event: WatchEvent<Wire>) => void,
  ): Promise<void> {
    const options = { watch: 'true', allowWatchBookmarks: 'true', timeoutSeconds: String(WATCH_SECONDS) };
    const request = { method: 'GET', path: path + search({ ...query, ...options, resourceVersion: version }) } as const;
    const answer = await this.transport.stream({ ...request, signal });
    if (!answer.body) throw this.failure(answer, request);
    answer.body.setEncoding('utf8').setTimeout((WATCH_SECONDS + 5) * SECOND);
    let unfinished = '';
    try {
      for await (const chunk of answer.body) {
        const lines = (unfinished + chunk).split('\n');
        unfinished = lines.pop() ?? '';
        for (const event of lines.filter(Boolean).map((line) => JSON.parse(line))) {
          if (event.type !== 'ERROR') onEvent(event);
          else
            throw this.failure({ status: event.object.code, headers: {}, text: JSON.stringify(event.object) }, request);
        }
      }
    } catch (error) {
      if (error instanceof Failure) throw error;
      throw new Failure(`Lost the watch on ${this.server}: ${messageOf(error)}`, true, { cause: error });
    }
  }
}

function rowsOf({ rows, columnDefinitions = [] }: WirePage): TableRow[] {
  return (rows ?? []).map(({ cells }) =>
    Object.fromEntries(columnDefinitions.map(({ name }, at) => [name, String(cells[at])])),
  );
}

function search(parameters: Record<string, string | undefined>): string {
  const given = Object.entries(parameters).filter((entry): entry is [string, string] => entry[1] !== undefined);
  return `?${new URLSearchParams(given)}`;
}
