import type { BlockerKind, Explained } from './blocker.js';

/** Worst first: a drain would not end, a service would be down, or data would be lost. */
export const SEVERITIES = ['blocks', 'outage', 'loss'] as const;
export type Severity = (typeof SEVERITIES)[number];

/** What `check` says about one workload. It is part of the JSON output. */
export interface Finding extends Pick<Explained, 'object' | 'reason' | 'remedy' | 'docs' | 'since'> {
  readonly kind: BlockerKind | 'outage' | 'misfit' | 'empty-dir' | 'last-try' | 'silent-node';
  readonly severity: Severity;
  /** As in `deployment/shop/web`. For a finding that is about no pod, it is the node or `cluster`. */
  readonly workload: string;
  readonly pods: readonly string[];
  readonly nodes: readonly string[];
  /** The command that `remedy` ends with. */
  readonly command: string;
}

export function isFinding(finding: Explained | Finding): finding is Finding {
  return 'severity' in finding;
}
