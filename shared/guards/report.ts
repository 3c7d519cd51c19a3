import { mayWrite } from '../decide/facts/pause.js';
import type { Snapshot } from '../model/decision.js';

/** What a guard has changed, or would have. */
export interface GuardReport {
  readonly changes: string[];
  readonly notes: string[];
  readonly problems: string[];
  /** Set if one of the problems was transient, so that another round might succeed. */
  passingFailure?: unknown;
}

export interface GuardOptions {
  /** Only say what would change. */
  readonly isDry?: boolean;
  /** Take the guard away, for `uninstall`. */
  readonly isRemoving?: boolean;
  /** When to stop starting writes, on this machine's clock. */
  readonly until?: number;
}

export function emptyReport(): GuardReport {
  return { changes: [], notes: [], problems: [] };
}

/** `uninstall` removes the guards in any mode, and even during a pause. */
export function mayGuard(snapshot: Snapshot, { isDry, isRemoving }: GuardOptions): boolean {
  return !isDry && (isRemoving === true || mayWrite(snapshot));
}

export function joinReports(reports: readonly GuardReport[]): GuardReport {
  return {
    changes: reports.flatMap(({ changes }) => changes),
    notes: reports.flatMap(({ notes }) => notes),
    problems: reports.flatMap(({ problems }) => problems),
    passingFailure: reports.find(({ passingFailure }) => passingFailure)?.passingFailure,
  };
}
