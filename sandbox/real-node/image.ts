import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROGRAMS } from './containment.js';

export const IMAGE = 'localhost/busybox:sandbox';

/** Makes an image whose one layer holds BusyBox, and gives the archive's path. Its own command suits a pod's sandbox. */
export function buildImage(folder: string): string {
  mkdirSync(join(folder, 'bin'), { recursive: true });
  copyFileSync(join(PROGRAMS, 'busybox'), join(folder, 'bin/busybox'));
  for (const name of ['sh', 'sleep', 'nc']) symlinkSync('busybox', join(folder, 'bin', name));
  execFileSync('tar', ['-cf', 'layer.tar', 'bin'], { cwd: folder });
  const digest = createHash('sha256').update(readFileSync(join(folder, 'layer.tar')));
  const files = {
    'config.json': {
      architecture: process.arch === 'x64' ? 'amd64' : process.arch,
      os: 'linux',
      config: { Env: ['PATH=/bin'], Cmd: ['sleep', '86400'] },
      rootfs: { type: 'layers', diff_ids: [`sha256:${digest.digest('hex')}`] },
    },
    'manifest.json': [{ Config: 'config.json', RepoTags: [IMAGE], Layers: ['layer.tar'] }],
  };
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), JSON.stringify(content));
  execFileSync('tar', ['-cf', 'image.tar', 'layer.tar', ...Object.keys(files)], { cwd: folder });
  return join(folder, 'image.tar');
}
