import type * as z from 'zod';

/** The one word that is in no enumeration: it stands in place of a duration. */
export const NEVER = 'never';

type Tree = Record<PropertyKey, unknown>;

/**
 * Returns a copy in which each value that the schema refuses only for its letter case is in lower case. It mends the
 * input and not the result, because the stack is built from a cluster's entry as it was written.
 */
export function inPlainCase(schema: z.ZodType, value: unknown): unknown {
  const copy = structuredClone(value);
  for (const issue of schema.safeParse(value, { reportInput: true }).error?.issues ?? []) {
    const key = issue.path.at(-1);
    if (typeof issue.input !== 'string' || key === undefined) continue;
    const words: readonly unknown[] = issue.code === 'invalid_value' ? issue.values : [NEVER];
    const word = issue.input.toLowerCase();
    const parent = issue.path.slice(0, -1).reduce((tree, part) => tree[part] as Tree, copy as Tree);
    if (words.includes(word)) parent[key] = word;
  }
  return copy;
}
