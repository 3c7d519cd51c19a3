import { execFile } from 'node:child_process';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cachePath, installOnce } from './cache.js';

const run = promisify(execFile);

/** The packages are only unpacked, so none of their scripts runs and no service starts. */
export async function unpackDebian(name: string, packages: readonly string[]): Promise<string> {
  const path = cachePath(name, process.env);
  await installOnce(path, async (cwd) => {
    console.error(`Unpacking Debian's ${packages.join(', ')} into ${path} (first run only)`);
    await mkdir(cwd);
    await run('apt-get', ['download', ...packages], { cwd }).catch((cause: Error) => {
      throw new Error(`This needs Debian, with fresh lists from \`apt-get update\`. ${cause.message}`, { cause });
    });
    for (const archive of await readdir(cwd)) {
      await run('dpkg-deb', ['--extract', archive, '.'], { cwd });
      await rm(join(cwd, archive));
    }
  });
  return path;
}
