import type { Progress } from '../../shared/model/progress.js';
import { printable, shortened } from '../../shared/printable.js';
import type { Style } from './display.js';

interface Span {
  readonly label: string;
  readonly from: number;
  readonly to: number;
  readonly kind: 'workload' | 'unfinished' | 'detach' | 'release';
}

const MOST_WORKLOADS = 12;
const LABEL_WIDTH = 28;

function spansOf(history: readonly Progress[], end: number): Span[] {
  const asked = history.filter(({ kind }) => kind === 'evicted' || kind === 'deleted');
  const gone = history.filter(({ kind }) => kind === 'gone');
  const workloads = [...new Set(asked.map(({ workload = '' }) => workload))].map((label): Span => {
    const pods = asked.filter(({ workload }) => workload === label);
    const ends = pods.map((pod) => gone.find(({ object, at }) => object === pod.object && at >= pod.at)?.at);
    const count = new Set(pods.map(({ object }) => object)).size;
    const kind = ends.includes(undefined) ? 'unfinished' : 'workload';
    return {
      label: count > 1 ? `${label} ×${count}` : label,
      from: pods[0]?.at ?? end,
      to: Math.max(...ends.map((at) => at ?? end)),
      kind,
    };
  });
  const slowest = workloads.toSorted((a, b) => b.to - b.from - (a.to - a.from)).slice(0, MOST_WORKLOADS);
  const others = workloads.filter((span) => !slowest.includes(span));
  const merged = (label: string, kind: Span['kind'], spans: readonly Pick<Span, 'from' | 'to'>[]): Span[] =>
    spans.length === 0
      ? []
      : [{ label, kind, from: Math.min(...spans.map(({ from }) => from)), to: Math.max(...spans.map(({ to }) => to)) }];
  const detaches = history
    .filter(({ kind }) => kind === 'detached')
    .map(({ at, subject }) => ({
      from: gone.findLast((pod) => pod.hadVolumes && pod.subject === subject && pod.at <= at)?.at ?? at,
      to: at,
    }));
  const release = history.findLast(({ kind }) => kind === 'released' || kind === 'drained');
  return [
    ...workloads.filter((span) => slowest.includes(span)),
    ...merged(`${others.length} more workloads`, 'workload', others),
    ...merged('detach', 'detach', detaches),
    ...merged('release', 'release', release ? [{ from: release.at, to: release.at }] : []),
  ];
}

/** Draws a bar for each workload, from its first eviction until its last pod has gone. */
export function renderTimeline(history: readonly Progress[], columns: number, style: Style): string[] {
  const start = history[0]?.at ?? 0;
  const end = Math.max(start + 1, history.at(-1)?.at ?? 0);
  const spans = spansOf(history, end);
  if (!spans.some(({ kind }) => kind !== 'release')) return [];
  const width = Math.max(10, Math.min(48, columns - LABEL_WIDTH - 16));
  const cell = (time: number): number => Math.min(width - 1, Math.floor(((time - start) / (end - start)) * width));
  const paints = { workload: style.green, unfinished: style.yellow, detach: style.cyan, release: style.bold };
  const rows = spans.map(({ label, from, to, kind }) => {
    const bar = kind === 'release' ? '◆' : '█'.repeat(cell(to) - cell(from) + 1);
    const seconds =
      kind === 'release' ? `at ${((to - start) / 1000).toFixed(1)}s` : `${((to - from) / 1000).toFixed(1)}s`;
    const track = style.dim('·'.repeat(cell(from))) + paints[kind](bar) + style.dim('·'.repeat(width - 1 - cell(to)));
    return `  ${shortened(printable(label), LABEL_WIDTH).padEnd(LABEL_WIDTH)} ${track} ${seconds}${kind === 'unfinished' ? '+' : ''}`;
  });
  return ['', ...rows, ''];
}
