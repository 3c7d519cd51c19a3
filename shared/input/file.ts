import { createReadStream } from 'node:fs';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { BadInput, messageOf } from '../errors.js';
import { LIMITS } from './document.js';

export function sourceName(path: string): string {
  return path === '-' ? 'standard input' : path;
}

/**
 * Reads UTF-8, or UTF-16 that has a byte order mark. `-` is standard input. Reading stops just past the size limit, so
 * an endless stream is refused too.
 */
export async function readText(path: string): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of path === '-' ? process.stdin : createReadStream(path)) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > LIMITS.bytes) break;
    }
  } catch (error) {
    throw new BadInput(`Cannot read ${sourceName(path)}: ${messageOf(error)}`);
  }
  if (size > LIMITS.bytes) throw new BadInput(`Cannot use ${sourceName(path)}: it is larger than 8 MiB`);
  return legacyHookDecode(Buffer.concat(chunks));
}
