export type Fields = Record<string, string>;

export interface Stored {
  metadata: {
    name: string;
    namespace?: string;
    uid: string;
    resourceVersion?: string;
    labels?: Fields;
    annotations?: Fields;
    [field: string]: unknown;
  };
  spec: Record<string, unknown>;
  status?: Record<string, unknown>;
}

/** Holds only what a selector needs. The object is made again for each answer, since 150,000 would fill the memory. */
export interface Entry {
  readonly namespace?: string;
  readonly name: string;
  labels: Fields;
  /** The fields by which the API server can select this kind, apart from the name. */
  fields?: Fields;
  make(): Stored;
}

export interface Collection {
  readonly apiVersion: string;
  readonly kind: string;
  /** In the order of their keys, as in etcd. */
  readonly entries: readonly Entry[];
}

export function keyOf({ namespace, name }: Pick<Entry, 'namespace' | 'name'>): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function collection(apiVersion: string, kind: string, entries: Entry[]): Collection {
  const keyed = entries.map((entry) => ({ key: keyOf(entry), entry })).sort((a, b) => (a.key < b.key ? -1 : 1));
  return { apiVersion, kind, entries: keyed.map(({ entry }) => entry) };
}

/** The position of the first entry whose key is not before `key`. */
export function positionOf({ entries }: Collection, key: string): number {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (keyOf(entries[middle] as Entry) < key) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function entryAt(from: Collection, key: string): Entry | undefined {
  const entry = from.entries[positionOf(from, key)];
  return entry && keyOf(entry) === key ? entry : undefined;
}

/** A JSON merge patch, in which `null` removes a field. */
export function merged(target: unknown, patch: unknown): unknown {
  if (typeof patch !== 'object' || patch === null || Array.isArray(patch)) return patch;
  const result: Record<string, unknown> = { ...(target as object) };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}
