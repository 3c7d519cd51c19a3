import { execFile } from 'node:child_process';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { pathWithPrograms } from './cli.js';
import { timingsEnv } from './timings.js';

/** Gives a function that runs a line in a shell, with drainward and kubectl on its PATH. It rejects unless that succeeds. */
export function shellOf({ sandbox, identity }) {
  const PATH = `${dirname(sandbox.programs.kubectl)}:${pathWithPrograms(sandbox.plane.workspace.path('pasted'))}`;
  return (line, env = sandbox.env(line.startsWith('drainward') ? identity : 'kubectl')) =>
    promisify(execFile)('/bin/sh', ['-c', line], { env: { ...env, ...timingsEnv(), PATH } });
}
