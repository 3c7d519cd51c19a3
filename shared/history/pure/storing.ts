import { groupBy } from '../../group.js';
import type { Account } from '../../model/account.js';
import { accountsIn, bounded, mergeAccounts, type StoredPart, withoutVoids } from './merge.js';

const MOST_ACCOUNTS = 200;
const MOST_BYTES = 256 * 1024;

/** One runner's part of an account, and the key to store it under. */
export interface NewPart {
  readonly key: string;
  readonly account: Account;
  /** The runner has finished, so its part takes the place of all the account's parts. */
  readonly isLast: boolean;
  /** The key under which the runner stored its part while it worked, if that is not `key`. */
  readonly replaces?: string;
}

export interface HistoryChange {
  /** By key, what to store. */
  readonly put: ReadonlyMap<string, Account>;
  readonly forget: readonly string[];
  /** By id, the accounts whose parts have been joined. */
  readonly joined: ReadonlyMap<string, Account>;
}

/** The one write that stores all these parts, and removes the oldest accounts to make room for them. */
export function changeFor(parts: readonly NewPart[], stored: readonly StoredPart[]): HistoryChange {
  // A runner's older part is left out, because it may list the cost of a request that has since been refused.
  const others = stored.filter(({ key }) => !parts.some((part) => part.key === key || part.replaces === key));
  const joined = new Map<string, Account>();
  const written = [...groupBy(parts, ({ account }) => account.id)].flatMap(([id, own]) => {
    const last = own.find(({ isLast }) => isLast);
    if (!last) return own;
    const rest = [...own, ...others].flatMap(({ account }) => (account?.id === id ? [account] : []));
    const account = withoutVoids(mergeAccounts(last.account, ...rest));
    joined.set(id, account);
    return [{ ...last, account }];
  });

  const fresh = written.map(({ key, account }) => ({ key, account: bounded(account) }));
  const standing = others.filter(({ account }) => !account || !joined.has(account.id));
  const kept = keysThatFit(
    fresh.map((part) => ({ ...part, bytes: part.key.length + Buffer.byteLength(JSON.stringify(part.account)) })),
    standing,
  );
  return {
    put: new Map(fresh.filter(({ key }) => kept.has(key)).map(({ key, account }) => [key, account])),
    forget: stored.map(({ key }) => key).filter((key) => !kept.has(key)),
    joined,
  };
}

/** The accounts that are being written have the first claim, then the newest, and last what cannot be read. */
function keysThatFit(fresh: readonly StoredPart[], standing: readonly StoredPart[]): Set<string> {
  const byId = groupBy([...fresh, ...standing], ({ account, key }) => account?.id ?? key);
  const ids = new Set([...[...accountsIn(fresh), ...accountsIn(standing)].map(({ id }) => id), ...byId.keys()]);
  let used = 0;
  return new Set(
    [...ids].slice(0, MOST_ACCOUNTS).flatMap((id) => {
      const own = byId.get(id) ?? [];
      used += own.reduce((sum, { bytes }) => sum + bytes, 0);
      return used > MOST_BYTES ? [] : own.map(({ key }) => key);
    }),
  );
}
