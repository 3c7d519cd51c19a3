import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../wait.js';

interface Entry {
  readonly key: string;
  readonly value: string;
  readonly mod_revision: string;
}

const EVERYTHING = { key: btoa('/registry/'), range_end: btoa('/registry0') };
/** The keys that the control plane maintains for itself, and would write again at once. */
const HOUSEKEEPING = [
  /^\/registry\/(ranges|masterleases|peerserverleases)\//,
  /^\/registry\/leases\/kube-system\/apiserver-/,
  /^\/registry\/clusterroles\/(admin|edit|view)$/,
  /^\/registry\/(serviceaccounts\/(default|kube-[a-z-]+)\/default|configmaps\/(default|kube-[a-z-]+)\/kube-root-ca.crt)$/,
];
const POD_MAKERS = /^\/registry\/(deployments|replicasets|statefulsets|daemonsets|jobs|cronjobs)\//;
const EVENTS = /^\/registry\/events\//;
const TRANSACTION_SIZE = 500;
const QUIET_MS = 50;

/**
 * The content of etcd at one moment. Restoring it directly in etcd is quick whatever a test left behind, because that
 * bypasses finalizers, grace periods and the namespace controller. Watchers see ordinary events.
 */
export class Snapshot {
  private readonly entries = new Map<string, Entry>();

  private constructor(private readonly etcdUrl: string) {}

  static async take(etcdUrl: string): Promise<Snapshot> {
    const snapshot = new Snapshot(etcdUrl);
    for (const entry of await snapshot.range({})) snapshot.entries.set(entry.key, entry);
    return snapshot;
  }

  /** Removes the added objects whose keys match. */
  async removeAdded(pattern: RegExp): Promise<void> {
    await this.remove((await this.added()).filter((key) => pattern.test(key)));
  }

  async restore(): Promise<void> {
    await this.removeAdded(POD_MAKERS);
    await this.restoreChanged();
    // A controller that has not yet seen its object go may still create a pod, so repeat until nothing new appears.
    const isClean = async (): Promise<boolean> => {
      await this.remove(await this.added());
      await sleep(QUIET_MS);
      return (await this.added()).every((key) => EVENTS.test(key));
    };
    await waitFor(isClean, { what: 'the controllers to stop creating objects' });
  }

  private async restoreChanged(): Promise<void> {
    const revisions = new Map((await this.range({ keys_only: true })).map((entry) => [entry.key, entry.mod_revision]));
    for (const { key, value, mod_revision } of this.entries.values()) {
      if (revisions.get(key) === mod_revision) continue;
      const { header } = await this.call<{ header: { revision: string } }>('put', { key, value });
      this.entries.set(key, { key, value, mod_revision: header.revision });
    }
  }

  private async added(): Promise<string[]> {
    const entries = await this.range({ keys_only: true });
    return entries.filter(({ key }) => !this.entries.has(key)).map(({ key }) => atob(key));
  }

  private async remove(keys: string[]): Promise<void> {
    for (let start = 0; start < keys.length; start += TRANSACTION_SIZE) {
      const batch = keys.slice(start, start + TRANSACTION_SIZE);
      await this.call('txn', { success: batch.map((key) => ({ request_delete_range: { key: btoa(key) } })) });
    }
  }

  private async range(options: { keys_only?: boolean }): Promise<Entry[]> {
    const { kvs } = await this.call<{ kvs: Entry[] }>('range', { ...EVERYTHING, ...options });
    return kvs.filter(({ key }) => !HOUSEKEEPING.some((pattern) => pattern.test(atob(key))));
  }

  private async call<T>(method: string, body: object): Promise<T> {
    const response = await fetch(`${this.etcdUrl}/v3/kv/${method}`, { method: 'POST', body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`etcd refused ${method}: ${await response.text()}`);
    return (await response.json()) as T;
  }
}
