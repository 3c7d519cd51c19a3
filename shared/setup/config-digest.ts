import type { Config } from '../config/schema.js';
import { digest } from '../deployed-names.js';

/** The same for the CLI and a function if they have the same keys. */
export function configDigest({ timings, reach, clusterName, ...keys }: Config): string {
  // The name comes last among the keys if a flag or the cluster has supplied it.
  return digest(JSON.stringify([clusterName, keys]));
}
