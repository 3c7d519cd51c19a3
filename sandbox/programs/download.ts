import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { InstallOptions } from './conda.js';

type Output = NonNullable<InstallOptions['output']>;

const DOWNLOAD_TIMEOUT_MS = 15 * 60_000;
const BAR_WIDTH = 30;

/** Saves a file, and fails unless it has the SHA-256 that its publisher lists at `checksumUrl`. */
export async function downloadVerified(url: string, checksumUrl: string, file: string, output: Output): Promise<void> {
  const name = basename(url);
  const expected = checksumOf(name, await (await get(checksumUrl)).text());
  if (!expected) throw new Error(`${checksumUrl} lists no checksum for ${name}`);

  const response = await get(url);
  const hash = createHash('sha256');
  const advance = progressBar(name, Number(response.headers.get('content-length')), output);
  async function* measured(): AsyncGenerator<Uint8Array> {
    for await (const chunk of response.body ?? []) {
      hash.update(chunk);
      advance(chunk.length);
      yield chunk;
    }
  }
  await pipeline(measured, createWriteStream(file, { mode: 0o755 }));
  output.write(output.isTTY ? '\n' : `Downloaded ${name}\n`);

  const actual = hash.digest('hex');
  if (actual !== expected) throw new Error(`${url} has the checksum ${actual}, but ${expected} is published`);
}

async function get(url: string): Promise<Response> {
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) }).catch((cause: Error) => {
    throw new Error(`Cannot reach ${url}: ${cause.cause ?? cause.message}`, { cause });
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return response;
}

/** Kubernetes publishes a bare digest; etcd publishes `digest  name` lines. */
function checksumOf(name: string, published: string): string | undefined {
  const lines = published.split('\n').map((line) => line.trim().split(/\s+\*?/));
  return lines.find(([digest = '', file = name]) => /^[0-9a-f]{64}$/.test(digest) && file === name)?.[0];
}

function progressBar(name: string, totalBytes: number, output: Output): (bytes: number) => void {
  let received = 0;
  let shown = -1;
  return (bytes) => {
    received += bytes;
    const percent = Math.min(100, Math.floor((100 * received) / totalBytes));
    if (!output.isTTY || !totalBytes || percent === shown) return;
    shown = percent;
    const bar = '#'.repeat(Math.round((BAR_WIDTH * percent) / 100)).padEnd(BAR_WIDTH, '.');
    output.write(`\r[${bar}] ${String(percent).padStart(3)}% ${name}`);
  };
}
