import { existsSync } from 'node:fs';
import { lstat, mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { homedir } from 'node:os';
import { basename, isAbsolute, join } from 'node:path';

export function cachePath(name: string, env: NodeJS.ProcessEnv): string {
  const configured = env.XDG_CACHE_HOME;
  return join(configured && isAbsolute(configured) ? configured : join(homedir(), '.cache'), 'drainward', name);
}

/**
 * Fills a private folder, then publishes it with one symbolic link. Nobody sees half an installation, and
 * processes that install at once need no lock: the first link wins.
 */
export async function installOnce(path: string, fill: (folder: string) => Promise<void>): Promise<void> {
  if (existsSync(path)) return;
  await mkdir(join(path, '..'), { recursive: true });
  const parent = await mkdtemp(`${path}.`);
  try {
    await fill(join(parent, 'files'));
    await removeDanglingLink(path);
    await symlink(join(basename(parent), 'files'), path);
  } catch (error) {
    await rm(parent, { recursive: true, force: true });
    if (!existsSync(path)) throw error;
  }
}

async function removeDanglingLink(path: string): Promise<void> {
  const isLink = await lstat(path).then(
    (entry) => entry.isSymbolicLink(),
    () => false,
  );
  if (isLink && !existsSync(path)) await rm(path, { force: true });
}
