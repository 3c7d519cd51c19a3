import { createHash } from 'node:crypto';

const LONGEST_STEM = 40;

/** The name of a cluster's AWS resource. The CLI derives it too, so `--remote` needs no look-up. */
export function deployedName(clusterName: string, part: string): string {
  const plain = clusterName.replace(/[^A-Za-z0-9-]/g, '-');
  if (plain === clusterName && plain.length <= LONGEST_STEM) return `drainward-${plain}-${part}`;
  return `drainward-${plain.slice(0, LONGEST_STEM - 9)}-${digest(clusterName)}-${part}`;
}

export function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 8);
}
