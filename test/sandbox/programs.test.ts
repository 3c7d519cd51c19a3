import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { afterAll, expect, it } from 'vitest';
import { listenOnLoopback } from '../../sandbox/aws/listen.js';
import { findPrograms } from '../../sandbox/programs/index.js';
import { ETCD_RELEASE } from '../../sandbox/programs/releases.js';

const folder = mkdtempSync(join(tmpdir(), 'drainward-programs-'));
const etcd = `etcd-${ETCD_RELEASE}-linux-${process.arch === 'x64' ? 'amd64' : process.arch}`;
mkdirSync(join(folder, etcd));
writeFileSync(join(folder, etcd, 'etcd'), 'etcd', { mode: 0o755 });
const archive = execFileSync('tar', ['-cz', '-C', folder, etcd]);
const sha256 = (content) => createHash('sha256').update(content).digest('hex');

const server = await listenOnLoopback(
  createServer(({ url }, response) => {
    const name = basename(url);
    if (name === 'SHA256SUMS')
      return response.end(`${sha256('other')}  other.zip\n${sha256(archive)}  ${etcd}.tar.gz\n`);
    if (name.endsWith('.sha256'))
      return response.end(sha256(url.startsWith('/tampered') ? 'other' : basename(name, '.sha256')));
    return response.end(name.endsWith('.tar.gz') ? archive : name);
  }),
);
afterAll(() => server.stop().then(() => rmSync(folder, { recursive: true })));

function options(site, env = {}) {
  const output = { text: '', isTTY: true, write: (text) => (output.text += text) };
  const url = `http://127.0.0.1:${server.port}/${site}`;
  return {
    env: { PATH: '', XDG_CACHE_HOME: mkdtempSync(join(folder, 'cache-')), ...env },
    sites: { kubernetes: url, etcd: url },
    output,
  };
}

it.runIf(process.platform === 'linux')(
  'downloads the releases once, with a progress bar, when there is no conda',
  async () => {
    const given = options('sound');
    const programs = await findPrograms(given);
    expect([readFileSync(programs.apiServer, 'utf8'), readFileSync(programs.etcd, 'utf8')]).toEqual([
      'kube-apiserver',
      'etcd',
    ]);
    expect(given.output.text).toContain('100% kubectl');
    expect(await findPrograms({ ...given, sites: options('tampered').sites })).toEqual(programs);
  },
);

it.runIf(process.platform === 'linux')('keeps nothing whose checksum is wrong, and says what to install', async () => {
  const given = options('tampered');
  await expect(findPrograms(given)).rejects.toThrow(/has the checksum.*Install micromamba/s);
  expect(readdirSync(join(given.env.XDG_CACHE_HOME, 'drainward'))).toEqual([]);
});

it('names what the configured folder lacks', async () => {
  await expect(findPrograms(options('sound', { DRAINWARD_PROGRAMS_DIR: join(folder, etcd) }))).rejects.toThrow(
    'has kube-apiserver, kube-controller-manager',
  );
});
