import { BadInput, messageOf, Refused } from '../errors.js';
import type { Account } from './account.js';
import type { Explained } from './blocker.js';
import type { Check } from './check.js';
import type { Finding } from './finding.js';
import { isFinding } from './finding.js';
import type { Outage, Plan } from './plan.js';
import type { Result } from './result.js';
import type { RollStatus } from './roll.js';
import type { Status } from './status.js';

export const EXIT = { done: 0, failed: 1, badInput: 2, blocked: 3, refused: 4 } as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** The JSON output of every command, and the answer to every invoke. A command fills in the parts that it has. */
export interface Report {
  readonly version: 1;
  readonly exitCode: ExitCode;
  readonly error?: string;
  readonly results?: readonly Result[];
  readonly plans?: readonly Plan[];
  /** The outages that `drain` predicted before it began. */
  readonly outages?: readonly Outage[];
  /** The budgets that `drain --force` found in its way. */
  readonly overriddenBudgets?: readonly string[];
  readonly status?: Status;
  /** The roll that was handed to the functions, or with `--dry-run` the one that would run. */
  readonly roll?: RollStatus;
  readonly history?: readonly Account[];
  readonly checks?: readonly Check[];
  /** With a function's checks, a digest of the configuration that it was deployed with. */
  readonly configDigest?: string;
  readonly changes?: readonly string[];
  readonly findings?: readonly (Explained | Finding)[];
  readonly notes?: readonly string[];
  readonly problems?: readonly string[];
  readonly manifests?: readonly object[];
  readonly clusters?: readonly ClusterReport[];
}

/** One cluster's own report, in the answer to `--all-clusters`. */
export interface ClusterReport extends Report {
  /** What `--cluster` takes to pick it. */
  readonly cluster: string;
  readonly clusterName: string;
  readonly account?: string;
  readonly region?: string;
  readonly context?: string;
  readonly state: 'error' | 'trouble' | 'warning' | 'busy' | 'ok';
  readonly summary: string;
  /** The command that asks only this cluster. */
  readonly next: string;
}

export function reportOf(parts: Omit<Report, 'version' | 'exitCode'>): Report {
  const { results = [], plans = [], checks = [], problems = [], findings = [] } = parts;
  const has = (...outcomes: Result['outcome'][]): boolean => results.some(({ outcome }) => outcomes.includes(outcome));
  const exitCode = (): ExitCode => {
    if (has('failed', 'undone') || problems.length > 0 || checks.some(({ status }) => status === 'failed'))
      return EXIT.failed;
    if (has('refused') || plans.some(({ refusal }) => refusal)) return EXIT.refused;
    const wouldBlock = findings.some((finding) => isFinding(finding) && finding.severity === 'blocks');
    const wouldWait = plans.some(({ rungs, blockers }) =>
      rungs?.some((rung) => rung.blockers.length + blockers.length > 0),
    );
    return has('blocked') || wouldBlock || wouldWait ? EXIT.blocked : EXIT.done;
  };
  return { version: 1, exitCode: exitCode(), ...parts };
}

export function errorReport(error: unknown): Report {
  const exitCode = error instanceof BadInput ? EXIT.badInput : error instanceof Refused ? EXIT.refused : EXIT.failed;
  return { version: 1, exitCode, error: messageOf(error) };
}
