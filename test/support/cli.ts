import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { ROOT } from '../../scripts/bundles.js';

export const DIST = join(ROOT, 'dist');
export const BIN = join(DIST, 'cli/drainward.js');

/** A PATH on which a shell or kubectl finds the built programs by their names. */
export function pathWithPrograms(folder) {
  mkdirSync(folder, { recursive: true });
  for (const name of ['drainward', 'kubectl-safe_drain']) symlinkSync(join(DIST, `cli/${name}.js`), join(folder, name));
  return [folder, dirname(process.execPath), '/usr/bin', '/bin'].join(':');
}

/** Starts the built command. `text` is both of its outputs so far. */
export function startCli(args, { env = {}, input = undefined, bin = BIN } = {}) {
  const child = spawn(process.execPath, [bin, ...args], { env });
  const run = { child, stdout: '', stderr: '', text: '', status: undefined, done: undefined };
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (chunk) => {
      run[name] += chunk;
      run.text += chunk;
    });
  }
  child.stdin.on('error', () => {}).end(input);
  run.done = once(child, 'close').then(([status]) => {
    run.status = status;
    const { stdout, stderr, text } = run;
    return { status, stdout, stderr, text, json: args.includes('--json') && stdout ? JSON.parse(stdout) : undefined };
  });
  return run;
}
