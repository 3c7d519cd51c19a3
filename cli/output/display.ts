import picocolors from 'picocolors';
import type { Progress, View } from '../../shared/model/progress.js';
import type { PoolView } from '../../shared/model/roll.js';
import { printable } from '../../shared/printable.js';

export type Style = ReturnType<typeof picocolors.createColors>;

/** Shows a command's progress while it runs. */
export interface Display {
  readonly style: Style;
  /** The nodes that have been worked on, and not restored. */
  readonly subjects: ReadonlySet<string>;
  report(progress: Progress): void;
  show?(view: View): void;
  showPool?(view: PoolView): void;
  close(): void;
}

export function trackSubject(subjects: Set<string>, { kind, subject }: Pick<Progress, 'kind' | 'subject'>): void {
  if (kind === 'restored') subjects.delete(subject);
  else if (kind !== 'guarded' && kind !== 'roll') subjects.add(subject);
}

export function clockTime(time: number): string {
  return new Date(time).toISOString().slice(11, 19);
}

/** A line for each thing that happens, with no colour and no cursor movement. */
export function plainDisplay(stream: NodeJS.WritableStream): Display {
  const subjects = new Set<string>();
  return {
    style: picocolors.createColors(false),
    subjects,
    report({ at, kind, subject, text }) {
      trackSubject(subjects, { kind, subject });
      stream.write(`${printable(`${clockTime(at)} ${subject}  ${text}`)}\n`);
    },
    close() {},
  };
}
