import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import colors from 'picocolors';
import { Sandbox, type SandboxOptions } from '../sandbox/index.js';
import { build, ROOT } from '../scripts/bundles.js';

export const DIST = join(ROOT, 'dist');

export function heading(text: string): void {
  console.log(`\n${colors.bold(text)}`);
}

export function say(text: string): void {
  console.log(`  ${text}`);
}

/** Prints a fact that has just been observed. The demo fails if one is not as it should be. */
export function verify(holds: boolean, text: string): void {
  say(`${holds ? colors.green('✓') : colors.red('✗')} ${text}`);
  if (!holds) process.exitCode = 1;
}

export function startSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  console.log('Starting etcd, the API server, the controller manager and the scheduler on loopback…');
  return Sandbox.start(options);
}

/** Starts a sandbox, and meanwhile builds the programs that the demos run. */
export async function openSandbox(options: SandboxOptions = {}): Promise<Sandbox> {
  const [sandbox] = await Promise.all([startSandbox(options), build(['cli', 'functions'])]);
  return sandbox;
}

/** Runs the built command on this terminal, and gives its exit status. */
export async function drainward(sandbox: Sandbox, args: string[], config: object = {}): Promise<number> {
  console.log(`\n${colors.cyan(`$ drainward ${args.join(' ')}`)}`);
  const file = sandbox.plane.workspace.write('drainward.json', config);
  const env = { ...sandbox.env(), TERM: process.env.TERM, NO_COLOR: process.env.NO_COLOR };
  const child = spawn(process.execPath, [join(DIST, 'cli/drainward.js'), ...args, '--config', file], {
    env,
    stdio: ['ignore', 'inherit', 'inherit'],
  });
  const [status] = await once(child, 'exit');
  console.log();
  return status;
}
