import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { lstat, mkdir, readdir, readFile, rename, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { BadInput, messageOf } from '../errors.js';
import { allInOrder } from '../wait.js';

/** It lists what the last export wrote in its folder, in the format of `sha256sum`. */
const SUMS = 'drainward.sha256';
const ONLY_SUMS = /^([\da-f]{64} {2}\S+\r?\n)+$/;

export interface FileWrite {
  readonly path: string;
  readonly content: Buffer;
}

function sumLine(name: string, content: Buffer): string {
  // Git may have checked a text out with other line ends.
  const bytes = name.endsWith('.zip') ? content : content.toString().replaceAll('\r\n', '\n');
  return `${createHash('sha256').update(bytes).digest('hex')}  ${name}`;
}

async function contentAt(path: string): Promise<Buffer | undefined> {
  try {
    if (!(await lstat(path)).isFile()) throw new Error('it is not a plain file');
    return await readFile(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
    throw new BadInput(`Cannot write ${path}: ${messageOf(error)}. Nothing was written.`);
  }
}

/** The writes that give the folder these files. It throws if one would replace anything but what an export has left. */
export async function writesFor(folder: string, files: ReadonlyMap<string, Buffer>): Promise<FileWrite[]> {
  const earlier = (await contentAt(join(folder, SUMS)))?.toString() ?? '';
  const sums = Buffer.from([...files].map(([name, content]) => `${sumLine(name, content)}\n`).join(''));
  const writes = [...files, [SUMS, sums] as const].map(async ([name, content]): Promise<FileWrite[]> => {
    const path = join(folder, name);
    const present = await contentAt(path);
    const line = present && sumLine(name, present);
    if (line === sumLine(name, content)) return [];
    if (!line || (name === SUMS ? ONLY_SUMS.test(earlier) : earlier.split(/\r?\n/).includes(line)))
      return [{ path, content }];
    throw new BadInput(
      `${path} was not written by drainward export, or has been changed since. Move it away, or choose another --out. Nothing was written.`,
    );
  });
  return (await allInOrder(writes)).flat();
}

/** The folders in which earlier exports have written. */
export async function exportedIn(out: string): Promise<string[]> {
  const names = await readdir(out).catch(() => []);
  return names.filter((name) => existsSync(join(out, name, SUMS)));
}

/** A file is replaced whole or not at all, so an export that is interrupted can be run again. */
export async function writeWhole({ path, content }: FileWrite): Promise<void> {
  const partial = `${path}.${process.pid}.partial`;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(partial, content, { flag: 'wx' });
  await rename(partial, path);
}
