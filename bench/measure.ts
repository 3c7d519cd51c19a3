import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { ControlPlane } from '../sandbox/control-plane/index.js';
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

export function ratioOf(one: Spread, other: Spread): number {
  return Math.round((one.median / other.median) * 100) / 100;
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
): Promise<string> {
  const child = spawn(program, args, { env });
  const [output, errors, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  if (status !== expected) throw new Error(`${program} ${args.join(' ')} ended with ${status}:\n${output}${errors}`);
  return output;
}

export interface Usage {
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly megabytes: number;
  readonly output: string;
}

/** Runs the built command, which writes down its own peak memory as it exits. */
export async function usageOf(
  { workspace }: ControlPlane,
  args: string[],
  env: Record<string, string>,
  expected = 0,
): Promise<Usage> {
  const file = workspace.path('usage.json');
  const probe = workspace.write(
    'usage.cjs',
    `process.on('exit', () => require('fs').writeFileSync(${JSON.stringify(file)}, JSON.stringify(process.resourceUsage())))`,
  );
  const start = performance.now();
  const output = await runProcess(process.execPath, ['--require', probe, BIN, ...args], env, expected);
  const seconds = (performance.now() - start) / 1000;
  const { maxRSS, userCPUTime, systemCPUTime }: NodeJS.ResourceUsage = JSON.parse(await readFile(file, 'utf8'));
  return { seconds, output, megabytes: maxRSS / 1024, cpuSeconds: (userCPUTime + systemCPUTime) / 1e6 };
}

export async function repeated<T>(runs: number, work: () => Promise<T>): Promise<T[]> {
  const results: T[] = [];
  while (results.length < runs) results.push(await work());
  return results;
}

/** The spread of each figure over the runs. */
export function spreadsOf<Name extends string>(
  runs: readonly Record<NoInfer<Name>, number>[],
  ...names: Name[]
): Record<Name, Spread> {
  const entries = names.map((name) => [name, spreadOf(runs.map((run) => run[name]))]);
  return Object.fromEntries(entries);
}

export const KUBECTL_FLAGS = ['--ignore-daemonsets', '--delete-emptydir-data', '--force'];

export function kubectlDrain(sandbox: Sandbox, node: string): Promise<string> {
  const args = ['drain', node, ...KUBECTL_FLAGS];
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
