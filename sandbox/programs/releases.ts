import { execFile } from 'node:child_process';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cachePath, installOnce } from './cache.js';
import type { InstallOptions } from './conda.js';
import { downloadVerified } from './download.js';
import { chosenVersion } from './versions.js';

export const ETCD_RELEASE = 'v3.6.5';
export const KUBERNETES_PROGRAMS = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kubectl'];
export function releasesPath(env: NodeJS.ProcessEnv): string {
  return cachePath(`releases-${chosenVersion(env)}`, env);
}

export interface ReleaseOptions extends InstallOptions {
  readonly sites?: { readonly kubernetes: string; readonly etcd: string };
}

const SITES = { kubernetes: 'https://dl.k8s.io/release', etcd: 'https://github.com/etcd-io/etcd/releases/download' };
const ARCHITECTURES: Partial<Record<NodeJS.Architecture, string>> = { x64: 'amd64', arm64: 'arm64' };

/** Fetches the Kubernetes and etcd projects' own builds, and returns the folder that holds them. */
export async function downloadReleases(options: ReleaseOptions): Promise<string> {
  const { env = process.env, output = process.stderr, sites = SITES } = options;
  const architecture = ARCHITECTURES[process.arch];
  if (process.platform !== 'linux' || !architecture) {
    throw new Error(`Kubernetes publishes no control plane for ${process.platform} on ${process.arch}`);
  }
  const [path, version] = [releasesPath(env), chosenVersion(env)];
  await installOnce(path, async (folder) => {
    output.write(`Downloading Kubernetes ${version} and etcd into ${path} (first run only)\n`);
    await mkdir(folder);
    for (const program of KUBERNETES_PROGRAMS) {
      const url = `${sites.kubernetes}/v${version}/bin/linux/${architecture}/${program}`;
      await downloadVerified(url, `${url}.sha256`, join(folder, program), output);
    }
    const release = `${sites.etcd}/${ETCD_RELEASE}`;
    const name = `etcd-${ETCD_RELEASE}-linux-${architecture}`;
    const archive = join(folder, 'etcd.tar.gz');
    await downloadVerified(`${release}/${name}.tar.gz`, `${release}/SHA256SUMS`, archive, output);
    await promisify(execFile)('tar', ['-xzf', archive, '-C', folder, '--strip-components=1', `${name}/etcd`]);
    await rm(archive);
  });
  return path;
}
