import { unless } from '../kubernetes/answer.js';
import { Kube, type Listing, type ListOptions, type Query, type WatchEvent } from '../kubernetes/client.js';
import { pathOf, type Resource } from '../kubernetes/paths.js';
import { STATE } from '../names.js';
import { SECOND } from '../time.js';
import { sleep } from '../wait.js';

/** The lists that a drain can do without. */
const OPTIONAL = [
  pathOf('services'),
  pathOf('poddisruptionbudgets'),
  pathOf('volumeattachments'),
  pathOf('configmaps', { namespace: STATE.namespace }),
];
const OPTIONAL_OBJECT = /\/(infrastructures|persistentvolumeclaims)\/[^/]+$|^\/api\/v1\/namespaces\/[^/]+$/;
/**
 * How often to list when watching is not allowed. Pods and budgets can end a wait, so they are read more often than the
 * rest.
 */
const POLLS: Record<string, number> = { [pathOf('pods')]: SECOND / 2, [pathOf('poddisruptionbudgets')]: SECOND };
const SLOW_POLL = 4 * SECOND;

/**
 * A client for a caller that may have only the rights that `kubectl drain` needs. It uses any other rights that the
 * caller has.
 */
export class LimitedKube extends Kube {
  /** The Nodes to read one by one, if they may not be listed. */
  nodeNames: readonly string[] = [];
  private readonly hidden = new Set<string>();
  private readonly unwatchable = new Set<string>();

  override isHidden(resource: Resource): boolean {
    return this.hidden.has(pathOf(resource));
  }

  override find<T>(path: string): Promise<T | undefined> {
    return super.find<T>(path).catch(OPTIONAL_OBJECT.test(path) ? unless(403) : undefined);
  }

  override async list<Wire, T>(
    path: string,
    project: (object: Wire) => T | undefined,
    options?: ListOptions,
  ): Promise<Listing<T>> {
    const isByName = path === pathOf('nodes') && this.nodeNames.length > 0;
    if (!isByName && !OPTIONAL.includes(path)) return super.list(path, project, options);
    const list = this.hidden.has(path) ? undefined : await super.list(path, project, options).catch(unless(403));
    if (list) return list;
    this.hidden.add(path);
    const named = await Promise.all(
      (isByName ? this.nodeNames : []).map((name) => this.find<Wire>(pathOf('nodes', { name }))),
    );
    // This version is later than any real one, so that `LiveList` does not keep a deleted Node as being newer than the
    // list.
    return { items: named.flatMap((wire) => (wire && project(wire)) ?? []), version: '9'.repeat(20) };
  }

  /**
   * When watching is denied, this pretends after a moment that the watch has expired, which makes its reader list
   * again.
   */
  override async watch<Wire>(
    path: string,
    options: Query & { version: string; signal: AbortSignal },
    onEvent: (event: WatchEvent<Wire>) => void,
  ): Promise<void> {
    if (!this.unwatchable.has(path) && !this.hidden.has(path)) {
      const hasEnded = await super.watch(path, options, onEvent).then(() => true, unless(403));
      if (hasEnded) return;
      this.unwatchable.add(path);
    }
    await sleep(POLLS[path] ?? SLOW_POLL, options.signal);
    throw this.failure({ status: 410, headers: {}, text: 'watching is not allowed' }, { method: 'GET', path });
  }
}
