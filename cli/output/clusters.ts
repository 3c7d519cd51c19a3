import type { ClusterReport } from '../../shared/model/report.js';
import { shortened } from '../../shared/printable.js';
import type { Line } from './account.js';

const TONES = { error: 'red', trouble: 'red', warning: 'yellow', busy: 'green', ok: 'dim' } as const;
const LONGEST_SUMMARY = 200;

export function clusterLines(clusters: readonly ClusterReport[]): Line[] {
  const width = Math.max('CLUSTER'.length, ...clusters.map(({ cluster }) => cluster.length));
  const row = (cluster: string, state: string, summary: string): string =>
    `${cluster.padEnd(width)}  ${state.padEnd(7)}  ${shortened(summary.replace(/\s+/g, ' '), LONGEST_SUMMARY)}`;
  const [worst] = clusters;
  return [
    [row('CLUSTER', 'STATE', 'SUMMARY'), 'bold'],
    ...clusters.map(({ cluster, state, summary }): Line => [row(cluster, state, summary), TONES[state]]),
    ...(worst && worst.state !== 'ok' ? [`To see more of one: ${worst.next}`] : []),
  ];
}
