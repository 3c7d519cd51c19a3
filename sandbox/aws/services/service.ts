import { AwsError, type Tags } from '../model.js';
import type { Input, Protocol } from '../protocols.js';

export interface Context {
  /** Set by the `partial` fault: a batch call rejects every other entry, from the first. */
  partial: boolean;
}

export interface Service {
  protocol: Protocol;
  actions: Record<string, (input: Input, context: Context) => Input | Promise<Input>>;
}

export interface Filter {
  name: string;
  values: string[];
}

export function list<T = string>(value: unknown): T[] {
  return Array.isArray(value) ? value : [];
}

export function page<T>(all: T[], token: unknown, size: number): { items: T[]; next: string | undefined } {
  const start = token === undefined ? 0 : Number(/^page-(\d+)$/.exec(String(token))?.[1]);
  if (Number.isNaN(start)) throw new AwsError('InvalidNextToken', `The token '${token}' is invalid.`);
  const end = start + size;
  return { items: all.slice(start, end), next: end < all.length ? `page-${end}` : undefined };
}

/** What a tag filter compares its values with; undefined for a filter of another kind. */
export function tagFacts(filter: string, tags: Tags): string[] | undefined {
  if (filter === 'tag-key') return Object.keys(tags);
  if (filter === 'tag-value') return Object.values(tags);
  if (!filter.startsWith('tag:')) return undefined;
  const value = tags[filter.slice('tag:'.length)];
  return value === undefined ? [] : [value];
}

/** `*` and `?` are wildcards, as in EC2's filters and in IAM. */
export function matchesGlob(pattern: string, text: string): boolean {
  const source = pattern
    .replace(/[.+^${}()|[\]\\]/g, '\\$&')
    .replaceAll('*', '.*')
    .replaceAll('?', '.');
  return new RegExp(`^${source}$`, 's').test(text);
}
