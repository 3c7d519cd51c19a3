import { copyFile, mkdir } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { unpackDebian } from '../programs/debian.js';
import { findPrograms } from '../programs/index.js';

/** The programs that a node needs from each of Debian's packages. */
const DEBIAN = {
  containerd: ['usr/bin/containerd', 'usr/bin/containerd-shim-runc-v2', 'usr/bin/ctr'],
  runc: ['usr/sbin/runc'],
  'containernetworking-plugins': ['usr/lib/cni/loopback'],
  'busybox-static': ['bin/busybox'],
};

/** Copies the control plane, the kubelet, the runtime and Node into a folder. */
export async function copyPrograms(folder: string): Promise<void> {
  const [plane, debian] = [await findPrograms(), await unpackDebian('debian-runtime', Object.keys(DEBIAN))];
  const programs = [
    ...Object.values(plane),
    join(dirname(plane.apiServer), 'kubelet'),
    ...Object.values(DEBIAN).flatMap((paths) => paths.map((path) => join(debian, path))),
  ];
  await mkdir(folder);
  await copyFile(process.execPath, join(folder, 'node'));
  for (const program of programs) await copyFile(program, join(folder, basename(program)));
}
