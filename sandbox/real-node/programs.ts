import { execFile } from 'node:child_process';
import { copyFile, mkdir, readdir, rm } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { cachePath, installOnce } from '../programs/cache.js';
import { findPrograms } from '../programs/index.js';

const run = promisify(execFile);

/** The programs that a node needs from each of Debian's packages. */
const DEBIAN = {
  containerd: ['usr/bin/containerd', 'usr/bin/containerd-shim-runc-v2', 'usr/bin/ctr'],
  runc: ['usr/sbin/runc'],
  'containernetworking-plugins': ['usr/lib/cni/loopback'],
  'busybox-static': ['bin/busybox'],
};

/** Copies the control plane, the kubelet, the runtime and Node into a folder. */
export async function copyPrograms(folder: string): Promise<void> {
  const [plane, debian] = [await findPrograms(), await unpackDebian()];
  const programs = [
    ...Object.values(plane),
    join(dirname(plane.apiServer), 'kubelet'),
    ...Object.values(DEBIAN).flatMap((paths) => paths.map((path) => join(debian, path))),
  ];
  await mkdir(folder);
  await copyFile(process.execPath, join(folder, 'node'));
  for (const program of programs) await copyFile(program, join(folder, basename(program)));
}

/** The packages are only unpacked, so none of their scripts runs and no service starts. */
async function unpackDebian(): Promise<string> {
  const [path, packages] = [cachePath('debian-runtime', process.env), Object.keys(DEBIAN)];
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
