import { setTimeout as sleep } from 'node:timers/promises';
import { type Api, ApiError, type WatchEvent } from './client.js';
import { keyOf } from './objects.js';
import { collectionPath, fullKey, type ObjectOf, type Resource } from './resources.js';

type Listener<R extends Resource> = (event: WatchEvent<ObjectOf<R>>) => void;

const RECONNECT_MS = 200;

/** A live copy of one collection, kept by a single watch that everything in the sandbox shares. */
export class Informer<R extends Resource> {
  private readonly objects = new Map<string, ObjectOf<R>>();
  private readonly listeners = new Set<Listener<R>>();
  private readonly stopping = new AbortController();
  private resourceVersion = '';

  constructor(
    private readonly api: Api,
    readonly resource: R,
  ) {}

  async start(): Promise<void> {
    await this.list();
    void this.follow();
  }

  stop(): void {
    this.stopping.abort();
  }

  get(key: string): ObjectOf<R> | undefined {
    return this.objects.get(fullKey(this.resource, key));
  }

  all(): ObjectOf<R>[] {
    return [...this.objects.values()];
  }

  /** Returns the function that unsubscribes. */
  onChange(listener: Listener<R>): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  private async follow(): Promise<void> {
    const { signal } = this.stopping;
    let expired = false;
    while (!signal.aborted) {
      try {
        if (expired) await this.list();
        expired = false;
        await this.api.watch(this.resource, { resourceVersion: this.resourceVersion, signal }, (event) => {
          this.resourceVersion = event.object.metadata.resourceVersion;
          this.apply(event);
        });
      } catch (error) {
        expired ||= error instanceof ApiError && error.status === 410;
      }
      await sleep(RECONNECT_MS, undefined, { ref: false });
    }
  }

  private async list(): Promise<void> {
    type List = { metadata: { resourceVersion: string }; items: ObjectOf<R>[] };
    const { metadata, items } = await this.api.request<List>('GET', collectionPath(this.resource));
    const uids = new Set(items.map((object) => object.metadata.uid));
    for (const object of this.all()) if (!uids.has(object.metadata.uid)) this.apply({ type: 'DELETED', object });
    for (const object of items) {
      const known = this.objects.get(keyOf(object));
      if (known?.metadata.resourceVersion === object.metadata.resourceVersion) continue;
      this.apply({ type: known ? 'MODIFIED' : 'ADDED', object });
    }
    this.resourceVersion = metadata.resourceVersion;
  }

  private apply(event: WatchEvent<ObjectOf<R>>): void {
    if (event.type === 'DELETED') this.objects.delete(keyOf(event.object));
    else this.objects.set(keyOf(event.object), event.object);
    for (const listener of this.listeners) listener(event);
  }
}
