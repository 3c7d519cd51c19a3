import { createLogUpdate } from 'log-update';
import { formatDuration } from '../../shared/config/duration.js';
import type { PodState, Progress, ProgressKind, View } from '../../shared/model/progress.js';
import type { RollStatus } from '../../shared/model/roll.js';
import { counted, printable } from '../../shared/printable.js';
import { sectionFor } from '../../shared/text/manual.js';
import { clockTime, type Display, type Style, trackSubject } from './display.js';
import { poolLines } from './pool.js';
import { renderTimeline } from './timeline.js';

const FRAME_MS = 100;
const BAR_WIDTH = 24;
const MOST_BLOCKERS = 3;
const MOST_DETAILED = 3;
const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
/** These are in the live view already, so they get no line of their own. */
const SHOWN_LIVE: readonly ProgressKind[] = ['evicted', 'gone', 'blocked', 'detached', 'excluded'];
const ENDINGS: readonly ProgressKind[] = ['drained', 'released', 'restored', 'node-deleted'];

/** Redraws the progress of each group of pods in place, and prints a timeline at the end. */
export class LiveDisplay implements Display {
  readonly subjects = new Set<string>();
  private readonly update = createLogUpdate(process.stdout);
  private readonly views = new Map<string, View>();
  private readonly ended = new Set<string>();
  private readonly history: Progress[] = [];
  private readonly startedAt = Date.now();
  private pool: RollStatus | undefined;
  private timer: NodeJS.Timeout | undefined;
  private isClosed = false;

  constructor(readonly style: Style) {}

  report(progress: Progress): void {
    const { kind, subject, text, at } = progress;
    if (this.isClosed) return;
    trackSubject(this.subjects, progress);
    if (ENDINGS.includes(kind)) this.ended.add(subject);
    this.history.push(progress);
    // Work on a Machine or an instance that has no Node has no live view, so its blockers are printed as lines.
    if (SHOWN_LIVE.includes(kind) && (kind !== 'blocked' || this.views.has(subject))) return;
    const paint = kind === 'warning' || kind === 'deleted' ? this.style.yellow : String;
    this.update.clear();
    process.stdout.write(`${this.style.dim(clockTime(at))} ${paint(printable(text))}\n`);
  }

  show(view: View): void {
    if (this.isClosed) return;
    this.views.set(view.subject, view);
    this.timer ??= setInterval(() => this.draw(), FRAME_MS).unref();
  }

  showRoll(view: RollStatus): void {
    if (this.isClosed) return;
    this.pool = view;
    this.timer ??= setInterval(() => this.draw(), FRAME_MS).unref();
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    clearInterval(this.timer);
    if (this.timer) {
      this.update.clear();
      this.update.done();
    }
    const lines = renderTimeline(this.history, process.stdout.columns || 80, this.style);
    process.stdout.write(lines.map((line) => `${line}\n`).join(''));
  }

  private draw(): void {
    const elapsed = Date.now() - this.startedAt;
    const spinner = this.style.cyan(SPINNER[Math.floor(elapsed / FRAME_MS) % SPINNER.length]);
    const views = [...this.views.values()].filter(({ subject }) => !this.ended.has(subject));
    const lines = views.flatMap((view) => {
      const title = `${spinner} ${this.style.bold(printable(view.subject))}`;
      if (views.length > MOST_DETAILED) return [`${title} ${this.bar(view.tiers.flatMap(({ pods }) => pods))}`];
      return [
        `${title}  ${this.style.dim(`${formatDuration(elapsed)}, ${counted(view.staying, 'pod')} staying`)}`,
        ...this.details(view),
      ];
    });
    this.update([...(this.pool ? poolLines(this.pool, this.style) : []), ...lines].join('\n'));
  }

  private details({ tiers, blockers }: View): string[] {
    const { style } = this;
    const more = blockers.length - MOST_BLOCKERS;
    return [
      ...tiers.map(({ name, pods }) => `  ${name.padEnd(14)} ${this.bar(pods)}`),
      ...blockers
        .slice(0, MOST_BLOCKERS)
        .flatMap(({ kind, object, reason, remedy }) => [
          `  ${style.yellow('!')} ${printable(`${object} ${reason}`)}`,
          `    ${style.dim(printable(remedy))}`,
          `    ${style.dim(`See ${sectionFor(kind)}`)}`,
        ]),
      ...(more > 0 ? [style.dim(`  and ${more} more`)] : []),
    ];
  }

  private bar(pods: readonly PodState[]): string {
    const { style } = this;
    const cells: Record<PodState, string> = {
      gone: style.green('█'),
      stopping: style.cyan('▓'),
      wedged: style.red('▒'),
      blocked: style.yellow('▒'),
      waiting: style.dim('░'),
    };
    const states = Object.keys(cells) as PodState[];
    const sorted = states.flatMap((state) => pods.filter((pod) => pod === state));
    const bar = Array.from(
      { length: BAR_WIDTH },
      (_, cell) => cells[sorted[Math.floor((cell * pods.length) / BAR_WIDTH)] ?? 'gone'],
    );
    const counts = states
      .map((state) => [pods.filter((pod) => pod === state).length, state] as const)
      .filter(([count]) => count > 0);
    return `${bar.join('')} ${counts.map((count) => count.join(' ')).join(', ')}`;
  }
}
