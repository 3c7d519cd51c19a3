import type { Resources } from '../model/cluster.js';

const DECIMAL = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY = ['Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

/** Parses a quantity such as `250m`, `1Gi` or `1e3`. Any other text counts as 0. */
export function parseQuantity(text: string): number {
  const [, digits, suffix = ''] = /^\+?((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,2})?)([A-Za-z]{0,2})$/.exec(text) ?? [];
  if (digits === undefined) return 0;
  if (BINARY.includes(suffix)) return Number(digits) * 1024 ** (BINARY.indexOf(suffix) + 1);
  return DECIMAL.includes(suffix) ? Number(digits) * 1000 ** (DECIMAL.indexOf(suffix) - 3) : 0;
}

export function parseResources(resources: Record<string, string> = {}): Resources {
  return Object.fromEntries(Object.entries(resources).map(([name, text]) => [name, parseQuantity(text)]));
}
