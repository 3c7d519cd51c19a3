import type { WatchEvent } from '../api/client.js';
import { keyOf } from '../api/objects.js';
import { fullKey, type ObjectOf, type Resource } from '../api/resources.js';
import type { View } from '../api/view.js';

type Watched = 'pods' | 'nodes' | 'volumeattachments' | 'poddisruptionbudgets' | 'deployments' | 'machines';

export interface Change<R extends Resource = Watched> extends WatchEvent<ObjectOf<R>> {
  readonly resource: R;
  readonly key: string;
  /** When the watch delivered it, which is shortly after the write. `resourceVersion` orders all changes exactly. */
  readonly at: number;
}

/** Every version of the watched objects since the last reset. */
export class History {
  private recorded: Change<Resource>[] = [];

  follow(view: View): void {
    for (const informer of view.informers) {
      // All kinds of Machine share one history. Their keys do not clash, because their namespaces differ.
      const resource = view.machineInformers.some((each) => each === informer) ? 'machines' : informer.resource;
      informer.onChange((event) =>
        this.recorded.push({ ...event, resource, key: keyOf(event.object), at: Date.now() }),
      );
    }
  }

  changes<R extends Watched>(resource: R, key?: string): Change<R>[] {
    // A NodeClaim is among the Machines, and has no namespace.
    const wanted = key === undefined || resource === 'machines' ? key : fullKey(resource, key);
    const matches = (change: Change<Resource>): boolean =>
      change.resource === resource && (wanted === undefined || change.key === wanted);
    return this.recorded.filter(matches) as Change<R>[];
  }

  /** The objects that existed at a time, as they were then. */
  at<R extends Watched>(resource: R, time: number): ObjectOf<R>[] {
    const latest = new Map<string, Change<R>>();
    for (const change of this.changes(resource)) if (change.at <= time) latest.set(change.key, change);
    return [...latest.values()].filter(({ type }) => type !== 'DELETED').map(({ object }) => object);
  }

  reset(): void {
    this.recorded = [];
  }
}
