import { createReadStream } from 'node:fs';
import { BadInput, messageOf } from '../errors.js';
import { decodeText, LIMITS } from './document.js';

export function sourceName(path: string): string {
  return path === '-' ? 'standard input' : path;
}

/** `-` is standard input. Reading stops just past the size limit, so an endless stream is refused too. */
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
  return decodeText(Buffer.concat(chunks), sourceName(path));
}
