import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cachePath, installOnce } from './cache.js';
import { findExecutable, pathFolders } from './search-path.js';

export interface InstallOptions {
  readonly env?: NodeJS.ProcessEnv;
  /** Where notices and the progress bar go. @default standard error */
  readonly output?: { write(text: string): unknown; isTTY?: boolean };
}

const INSTALLERS = ['micromamba', 'mamba', 'conda'];

export function findInstaller(env: NodeJS.ProcessEnv): string | undefined {
  return INSTALLERS.map((program) => findExecutable(program, pathFolders(env))).find(Boolean);
}

/** Installs the packages from conda-forge, unless they are in the cache, and returns the folder of their programs. */
export async function condaEnvironment(name: string, packages: string[], options: InstallOptions): Promise<string> {
  const { env = process.env, output = process.stderr } = options;
  const path = cachePath(name, env);
  await installOnce(path, async (folder) => {
    const installer = findInstaller(env);
    if (!installer) throw new Error(`None of ${INSTALLERS.join(', ')} is on PATH to install ${packages.join(', ')}`);
    output.write(`Installing ${packages.join(', ')} from conda-forge into ${path} (first run only)\n`);
    const args = ['create', '--yes', '--quiet', '--prefix', folder, '--override-channels', '--channel', 'conda-forge'];
    await promisify(execFile)(installer, [...args, ...packages], { env, maxBuffer: 64 * 2 ** 20 });
  });
  return join(path, 'bin');
}
