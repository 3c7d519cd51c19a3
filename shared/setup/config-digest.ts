import type { Config } from '../config/schema.js';
import { digest } from '../deployed-names.js';

/** The same for the CLI and a function if they have the same keys. */
export function configDigest({ timings, reach, ...keys }: Config): string {
  return digest(JSON.stringify(keys));
}
