import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Sandbox } from '../sandbox/index.js';
import type { AuditEntry } from '../sandbox/records/audit.js';
import { ROOT } from '../scripts/bundles.js';

export const DIST = join(ROOT, 'dist');
export const BIN = join(DIST, 'cli/drainward.js');

export interface Spread {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

/** One row of the results. `figures` are all that was measured; `target` is what they are held against. */
export interface Row {
  readonly work: string;
  readonly target: string;
  readonly isMet: boolean;
  readonly summary: string;
  readonly figures: Record<string, Spread | number>;
}

export function spreadOf(values: readonly number[]): Spread {
  const sorted = values.map((value) => Math.round(value * 100) / 100).sort((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  const median = ((sorted[Math.floor(middle)] ?? 0) + (sorted[Math.ceil(middle)] ?? 0)) / 2;
  return { median, min: sorted[0] ?? 0, max: sorted.at(-1) ?? 0 };
}

export function shown({ median, min, max }: Spread, unit = ' s'): string {
  const digits = max >= 100 || unit !== ' s' ? 0 : 2;
  return `${median.toFixed(digits)}${unit} (${min.toFixed(digits)} to ${max.toFixed(digits)})`;
}

export async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

/** A whole process, from start to exit. A run that fails is no measurement. */
export async function runProcess(
  program: string,
  args: string[],
  env: Record<string, string>,
  expected = 0,
): Promise<void> {
  const child = spawn(program, args, { env });
  const [output, errors, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  if (status !== expected) throw new Error(`${program} ${args.join(' ')} ended with ${status}:\n${output}${errors}`);
}

export function kubectlDrain(sandbox: Sandbox, node: string): Promise<void> {
  const args = ['drain', node, '--ignore-daemonsets', '--delete-emptydir-data', '--force'];
  return runProcess(sandbox.programs.kubectl, args, sandbox.env('kubectl'));
}

export async function requestsBy(sandbox: Sandbox, user: string): Promise<AuditEntry[]> {
  return (await sandbox.audit.read()).filter((entry) => entry.user === user);
}

/** Lets the controllers finish with the set-up, and starts the audit log afresh. */
export async function quieten(sandbox: Sandbox, milliseconds = 1500): Promise<void> {
  await sleep(milliseconds);
  await sandbox.audit.read();
  sandbox.audit.reset();
}
