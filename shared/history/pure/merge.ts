import { groupBy } from '../../group.js';
import type { Account, Cost } from '../../model/account.js';

// Each runner records only what it has seen itself. Merging these parts gives the same account in any order, however
// often it is done.

const MOST_BLOCKERS = 10;
const MOST_ASKERS = 5;
const MOST_COSTS = 120;
/** When an account has too many costs, the kinds that come first here are kept. */
const WORST_FIRST = [
  'unknown',
  'outage',
  'budget-overridden',
  'bare-pod-lost',
  'job-try-lost',
  'left-pending',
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

/** A workload can go down more than once in a drain. */
export function costKey({ kind, object, runner = '', at }: Cost): string {
  return `${kind} ${object} ${runner} ${kind === 'outage' ? at : ''}`;
}

/** Of two versions of one cost, the one that knows more is kept. */
function certaintyOf({ isVoid, endedAt, isUnconfirmed }: Cost): number {
  return isVoid ? 3 : endedAt ? 2 : Number(!isUnconfirmed);
}

function gravityOf({ kind, isVoid }: Cost): number {
  return isVoid ? WORST_FIRST.length : WORST_FIRST.indexOf(kind);
}

export function withoutVoids(account: Account): Account {
  return { ...account, costs: account.costs.filter(({ isVoid }) => !isVoid) };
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
    costKey,
    (a, b) => certaintyOf(b) - certaintyOf(a) || compare(a.at + a.what, b.at + b.what),
  ).sort((a, b) => gravityOf(a) - gravityOf(b) || compare(a.at + costKey(a), b.at + costKey(b)));
  const total = Math.max(costs.length, ...all.map((part) => part.costs.length + (part.moreCosts ?? 0)));
  const askers = all.flatMap((part) => part.askers ?? []);
  const known = <Key extends 'instanceId' | 'machine'>(key: Key): string | undefined =>
    all.find((part) => part[key])?.[key];
  return {
    ...Object.assign({}, ...all.toReversed()),
    instanceId: known('instanceId'),
    machine: known('machine'),
    causes: [...new Set(all.flatMap(({ causes }) => causes))].sort(),
    askers:
      askers.length > 0
        ? firsts(
            askers,
            (asker) => JSON.stringify(asker),
            (a, b) => compare(JSON.stringify(a), JSON.stringify(b)),
          ).slice(0, MOST_ASKERS)
        : undefined,
    startedAt: all.map(({ startedAt }) => startedAt).sort()[0] ?? first.startedAt,
    endedAt: ending?.endedAt,
    outcome: ending?.outcome,
    message: ending?.message,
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
  const more = moreCosts + costs.slice(MOST_COSTS).filter(({ isVoid }) => !isVoid).length;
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
    .flatMap(([first, ...others]) => (first ? [withoutVoids(mergeAccounts(first, ...others))] : []))
    .sort((a, b) => compare(lastHeardOf(b), lastHeardOf(a)) || compare(a.id, b.id));
}

export function lastHeardOf({ startedAt, endedAt, stages }: Account): string {
  return [startedAt, endedAt ?? '', ...stages.map(({ at }) => at)].sort().at(-1) ?? startedAt;
}
