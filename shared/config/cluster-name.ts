import { WrongCluster } from '../errors.js';
import { quoted } from '../printable.js';

/** Throws if the cluster that was reached is known by another name than the one that was asked for. */
export function confirmClusterName(
  asked: string | undefined,
  { name, server }: { name?: string; server: string },
): void {
  if (!asked || !name || name === asked) return;
  throw new WrongCluster(
    `The cluster at ${server} is ${quoted(name)}, but --cluster or clusterName says ${quoted(asked)}. Connect to that cluster, or correct the name.`,
  );
}
