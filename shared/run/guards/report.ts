import type { Snapshot } from '../../model/decision.js';

/** What a guard has changed, or would have. */
export interface GuardReport {
  readonly changes: string[];
  readonly notes: string[];
  readonly problems: string[];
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

export function mayWrite({ profile, state }: Snapshot, { isDry, isRemoving }: GuardOptions): boolean {
  return !isDry && (isRemoving === true || (profile.mode === 'enforce' && state?.pausedAt === undefined));
}
