import { isTransient } from '../errors.js';
import type { Identity } from '../model/cluster.js';
import { backoff, sleep } from '../wait.js';
import { ApiFailure, unless } from './answer.js';
import type { Kube, Listing, Query, WatchEvent } from './client.js';
import { isAfter } from './pure/versions.js';
import type { WireObject } from './wire.js';

export interface Source<Wire, T> {
  readonly path: string;
  readonly query?: Query;
  /** Converts an object. If it returns undefined, the object is left out. */
  readonly project: (object: Wire) => T | undefined;
  /** Reads only the part that the work needs. If it returns undefined, the whole collection is listed. */
  readonly listPart?: () => Promise<Listing<T> | undefined>;
  /** A kind that the cluster may not have, which then counts as empty. */
  readonly isOptional?: boolean;
  /** A kind that the caller may have no right to read. If the first list is forbidden, it counts as empty too. */
  readonly mayBeDenied?: boolean;
}

const RESUMES = 2;

/** A collection that is listed when it is first needed, and then kept current by a watch if asked. */
export class LiveList<Wire extends WireObject, T extends Identity> {
  /** When the latest list was asked for. */
  listedAt = 0;
  private objects = new Map<string, T>();
  private readonly deletions = new Map<string, string>();
  private version = '';
  private isCurrent = false;
  private wantedParts = 0;
  private listedParts = 0;
  isServed = true;
  isDenied = false;
  private failure: unknown;
  private listing: Promise<void> | undefined;
  private nextListing: Promise<void> | undefined;
  private watching: AbortController | undefined;
  private watchedBy: string | undefined;

  constructor(
    private readonly kube: Kube,
    readonly source: Source<Wire, T>,
    private readonly onChange: (item?: T) => void,
  ) {}

  get items(): T[] {
    return [...this.objects.values()];
  }

  /** The resource version of the latest list. */
  get listVersion(): string {
    return this.version;
  }

  get isFollowed(): boolean {
    return this.watching !== undefined;
  }

  get(uid: string): T | undefined {
    return this.objects.get(uid);
  }

  /**
   * Lists, unless the copy is still current. If the watch has met an error that a retry would not cure, this throws it.
   */
  async load(): Promise<void> {
    const { failure } = this;
    this.failure = undefined;
    if (failure) throw failure;
    if (!this.isCurrent) await (this.listing ?? this.refresh());
    while (this.listedParts < this.wantedParts) await (this.listing ?? this.refresh());
  }

  /** Says that `listPart` would now read more, so that `load` waits for a list that begins after this. */
  invalidate(): void {
    this.wantedParts++;
  }

  /** Resolves after a list that began after the call. Callers that come together share one. */
  refresh(): Promise<void> {
    if (!this.listing) {
      this.listing = this.list().finally(() => {
        this.listing = undefined;
      });
      return this.listing;
    }
    const again = (): Promise<void> => {
      this.nextListing = undefined;
      return this.listing ?? this.refresh();
    };
    this.nextListing ??= this.listing.then(again, again);
    return this.nextListing;
  }

  /** Stores the answer to a write or a read, which often arrives before the watch reports it. */
  put(item: T): void {
    if (!this.isNews(item)) return;
    this.objects.set(item.uid, item);
    this.onChange(item);
  }

  remove(item: T): void {
    this.deletions.set(item.uid, item.version);
    if (this.objects.delete(item.uid)) this.onChange(item);
  }

  /** `query` may be narrower than the list's, to follow only the objects that matter. */
  follow(query: Query | undefined = this.source.query): void {
    // Restart the watch if its selector has changed, as when a Node registers again under another name.
    if (this.watchedBy !== query?.fieldSelector) this.stop();
    this.watchedBy = query?.fieldSelector;
    if (this.watching || !this.isServed || !this.isCurrent) return;
    const watching = new AbortController();
    this.watching = watching;
    this.keepWatching(query, watching.signal).catch((error: unknown) => {
      if (watching.signal.aborted) return;
      this.watching = undefined;
      this.isCurrent = false;
      if (!isTransient(error)) this.failure = error;
      this.onChange();
    });
  }

  stop(): void {
    this.watching?.abort();
    this.watching = undefined;
  }

  private isNews({ uid, version }: T): boolean {
    const known = this.objects.get(uid);
    return !this.deletions.has(uid) && (!known || isAfter(version, known.version));
  }

  private async list(): Promise<void> {
    const { path, project, query, isOptional, listPart } = this.source;
    const [askedAt, parts] = [Date.now(), this.wantedParts];
    const read = async (): Promise<Listing<T>> => (await listPart?.()) ?? this.kube.list(path, project, query);
    const list = await read().catch((error: unknown) => {
      this.isDenied =
        this.source.mayBeDenied === true && this.listedAt === 0 && error instanceof ApiFailure && error.status === 403;
      return this.isDenied ? undefined : unless(...(isOptional ? [404] : []))(error);
    });
    const { items = [], version = '' } = list ?? {};
    const newer = this.items.filter((item) => list && isAfter(item.version, version));
    this.objects = new Map();
    for (const item of [...items, ...newer]) if (this.isNews(item)) this.objects.set(item.uid, item);
    this.version = version;
    this.isServed = list !== undefined;
    this.isCurrent = true;
    this.listedAt = askedAt;
    this.listedParts = parts;
    this.onChange();
  }

  private async keepWatching(query: Query | undefined, signal: AbortSignal): Promise<void> {
    let version = this.version;
    const take = ({ type, object }: WatchEvent<Wire>): void => {
      version = object.metadata?.resourceVersion ?? version;
      const item = type !== 'BOOKMARK' && isAfter(version, this.version) ? this.source.project(object) : undefined;
      if (item && type === 'DELETED') this.remove(item);
      else if (item) this.put(item);
    };
    for (let breaks = 0; ; ) {
      const [openedAt, before] = [Date.now(), version];
      await this.kube.watch(this.source.path, { ...query, version, signal }, take).catch((error: unknown) => {
        const hasExpired = error instanceof ApiFailure && error.status === 410;
        if (hasExpired || !isTransient(error) || breaks >= RESUMES) throw error;
      });
      const wasHealthy = version !== before || Date.now() - openedAt > 10_000;
      breaks = wasHealthy ? 0 : breaks + 1;
      await sleep(wasHealthy ? 0 : backoff(breaks, 50, 10_000), signal);
    }
  }
}
