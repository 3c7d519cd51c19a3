import type { Kube } from '../kubernetes/client.js';
import type { Account } from '../model/account.js';
import { LINGERS_AFTER, within } from '../wait.js';
import { readHistory, writeHistory } from './config-map.js';
import { changeFor, type NewPart } from './pure/storing.js';

export interface Saving {
  /** Called just before the write, so that it has the latest news. */
  part(): NewPart | undefined;
  /** Only a runner's last part has this. It is given the whole account, even if the write then fails. */
  onJoined?(account: Account): void;
}

const stores = new WeakMap<Kube, HistoryStore>();

/** The runners of one process share a store. */
export function historyStoreOf(kube: Kube): HistoryStore {
  const store = stores.get(kube) ?? new HistoryStore(kube);
  stores.set(kube, store);
  return store;
}

/**
 * Sends one write at a time, with all the parts that have come meanwhile. When writes to one object race, the server
 * starts the losers again, webhooks and all, so forty at once would take many seconds.
 */
class HistoryStore {
  private next: { readonly savings: Saving[]; readonly written: Promise<void> } | undefined;
  private ahead: Promise<void> = Promise.resolve();

  constructor(private readonly kube: Kube) {}

  save(saving: Saving): Promise<void> {
    if (!this.next) {
      const savings: Saving[] = [];
      // A write that hangs must not keep all later parts from being stored.
      const written = within(LINGERS_AFTER, this.ahead).then(() => {
        this.next = undefined;
        return this.write(savings);
      });
      this.next = { savings, written };
      this.ahead = written.catch(() => {});
    }
    this.next.savings.push(saving);
    return this.next.written;
  }

  private async write(savings: readonly Saving[]): Promise<void> {
    const stored = savings.some(({ onJoined }) => onJoined) ? await readHistory(this.kube) : [];
    const parts = savings.map((saving) => saving.part());
    const change = changeFor(
      parts.filter((part) => part !== undefined),
      stored,
    );
    for (const [index, part] of parts.entries()) {
      const whole = part && change.joined.get(part.account.id);
      if (whole) savings[index]?.onJoined?.(whole);
    }
    if (change.put.size > 0) await writeHistory(this.kube, change);
  }
}
