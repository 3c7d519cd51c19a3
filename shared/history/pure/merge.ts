import { groupBy } from '../../group.js';
import type { Account } from '../../model/account.js';

// Each runner records only what it has seen itself. Merging these parts gives the same account in any order, however
// often it is done.

const MOST_BLOCKERS = 10;
const MOST_COSTS = 120;
/** When an account has too many costs, the kinds that come first here are kept. */
const WORST_FIRST = [
  'budget-overridden',
  'bare-pod-lost',
  'volume-left',
  'outlived-deadline',
  'grace-cut',
  'pod-forced',
  'empty-dir-lost',
];
/**
 * For these stages the latest time is kept, because they end with the last of many volumes. The others keep the
 * earliest.
 */
const LAST_COUNTS = ['detached'];

function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

/** Sorts the items, and keeps the first for each key. */
function firsts<T>(items: readonly T[], keyOf: (item: T) => string, order: (a: T, b: T) => number): T[] {
  return [...groupBy(items.toSorted(order), keyOf).values()].flatMap((group) => group.slice(0, 1));
}

export function mergeAccounts(first: Account, ...others: readonly Account[]): Account {
  const all = [first, ...others];
  const [ending] = all.filter(({ endedAt }) => endedAt).sort((a, b) => compare(b.endedAt ?? '', a.endedAt ?? ''));
  const stages = [
    ...groupBy(
      all.flatMap((part) => part.stages).sort((a, b) => compare(a.at, b.at)),
      ({ stage }) => stage,
    ),
  ];
  const costs = firsts(
    all.flatMap((part) => part.costs),
    ({ kind, object }) => `${kind} ${object}`,
    (a, b) =>
      WORST_FIRST.indexOf(a.kind) - WORST_FIRST.indexOf(b.kind) ||
      Number(a.isUnconfirmed ?? false) - Number(b.isUnconfirmed ?? false) ||
      compare(a.at + a.object, b.at + b.object),
  );
  const total = Math.max(costs.length, ...all.map((part) => part.costs.length + (part.moreCosts ?? 0)));
  const known = <Key extends 'instanceId' | 'machine'>(key: Key): string | undefined =>
    all.find((part) => part[key])?.[key];
  return {
    ...Object.assign({}, ...all.toReversed()),
    instanceId: known('instanceId'),
    machine: known('machine'),
    causes: [...new Set(all.flatMap(({ causes }) => causes))].sort(),
    startedAt: all.map(({ startedAt }) => startedAt).sort()[0] ?? first.startedAt,
    endedAt: ending?.endedAt,
    outcome: ending?.outcome,
    stages: stages
      .flatMap(([stage, times]) => (LAST_COUNTS.includes(stage) ? times.slice(-1) : times.slice(0, 1)))
      .sort((a, b) => compare(a.at, b.at) || compare(a.stage, b.stage)),
    blockers: firsts(
      all.flatMap(({ blockers }) => blockers),
      ({ kind, object }) => `${kind} ${object}`,
      (a, b) => compare(a.since + a.object + a.kind, b.since + b.object + b.kind),
    ).slice(0, MOST_BLOCKERS),
    costs,
    moreCosts: total - costs.length || undefined,
  };
}

/** Limits the number of costs, before an account is stored or passed to the next step. */
export function bounded(account: Account): Account {
  const { costs, moreCosts = 0 } = account;
  const more = moreCosts + Math.max(0, costs.length - MOST_COSTS);
  return { ...account, costs: costs.slice(0, MOST_COSTS), moreCosts: more || undefined };
}

/** One runner's part of an account, as it is stored. `account` is missing if this release cannot read the part. */
export interface StoredPart {
  readonly key: string;
  readonly bytes: number;
  readonly account?: Account;
}

/** Merges the parts into whole accounts, newest first. */
export function accountsIn(parts: readonly StoredPart[]): Account[] {
  const groups = groupBy(
    parts.flatMap(({ account }) => account ?? []),
    ({ id }) => id,
  );
  return [...groups.values()]
    .flatMap(([first, ...others]) => (first ? [mergeAccounts(first, ...others)] : []))
    .sort((a, b) => compare(lastHeardOf(b), lastHeardOf(a)) || compare(a.id, b.id));
}

export function lastHeardOf({ startedAt, endedAt, stages }: Account): string {
  return [startedAt, endedAt ?? '', ...stages.map(({ at }) => at)].sort().at(-1) ?? startedAt;
}
