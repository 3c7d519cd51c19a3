import picocolors from 'picocolors';
import type { Progress, View } from '../../shared/model/progress.js';
import type { RollStatus } from '../../shared/model/roll.js';
import { printable } from '../../shared/printable.js';

export type Style = ReturnType<typeof picocolors.createColors>;

/** Shows a command's progress while it runs. */
export interface Display {
  readonly style: Style;
  /** These nodes were worked on and are not back in service, so the advice on how to undo names them. */
  readonly subjects: ReadonlySet<string>;
  report(progress: Progress): void;
  show?(view: View): void;
  showRoll?(view: RollStatus): void;
  close(): void;
}

export function trackSubject(subjects: Set<string>, { kind, subject }: Pick<Progress, 'kind' | 'subject'>): void {
  if (kind === 'restored') subjects.delete(subject);
  else if (kind !== 'guarded' && kind !== 'roll') subjects.add(subject);
}

export function clockTime(time: number): string {
  return new Date(time).toISOString().slice(11, 19);
}

/** Prints a line for each thing that happens, with no colour or cursor movement, for a pipe or a log. */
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
