import { accessSync, constants, rmSync, truncateSync, writeFileSync } from 'node:fs';
import type { Pair, Scalar, YAMLMap } from 'yaml';
import { messageOf } from '../../errors.js';
import { readText } from '../../input/file.js';
import { SECOND } from '../../time.js';
import { sleep } from '../../wait.js';

/** The holder of the lock may be waiting for two answers from the issuer. */
const LOCK_FREE_WITHIN = 35 * SECOND;

export interface Tokens {
  readonly idToken: string;
  readonly refreshToken: string;
}

/** Holds the lock that kubectl takes before it writes a kubeconfig: an empty file beside it. */
export async function whileLocked<T>(path: string, work: () => Promise<T>): Promise<T> {
  const lock = `${path}.lock`;
  for (const until = Date.now() + LOCK_FREE_WITHIN; !take(lock); await sleep(100)) {
    if (Date.now() > until) throw new Error(`${lock} exists. If no program is writing the kubeconfig, delete it.`);
  }
  const release = (): void => rmSync(lock, { force: true });
  // A lock that Ctrl-C left behind would stop kubectl too.
  process.once('exit', release);
  try {
    return await work();
  } finally {
    process.off('exit', release);
    release();
  }
}

function take(lock: string): boolean {
  try {
    writeFileSync(lock, '', { flag: 'wx' });
    return true;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return false;
    throw unwritable(error);
  }
}

function unwritable(error: unknown): Error {
  return new Error(`the id-token has expired, and a new one could not be saved (${messageOf(error)})`);
}

/**
 * Puts new tokens in every entry that has the refresh token `spent`, and changes no other character. `renew` is called
 * only once the file is known to take them, so that a login is not used up for nothing.
 */
export async function replaceTokens(path: string, spent: string, renew: () => Promise<Tokens>): Promise<Tokens> {
  try {
    accessSync(path, constants.W_OK);
  } catch (error) {
    throw unwritable(error);
  }
  const tokens = await renew();
  const bytes = Buffer.from(await withTokens(await readText(path), spent, tokens));
  // Write in place, so that links, the owner and the mode stay. Cut the file afterwards, so that it is never empty.
  writeFileSync(path, bytes, { flag: 'r+' });
  truncateSync(path, bytes.length);
  return tokens;
}

interface Edit {
  readonly from: number;
  readonly to: number;
  readonly text: string;
}

async function withTokens(source: string, spent: string, { idToken, refreshToken }: Tokens): Promise<string> {
  // The package is CommonJS, so in a bundle its chunk has only a default export.
  const { parseAllDocuments, visit, isAlias, isScalar } = (await import('yaml')).default;
  const [document] = parseAllDocuments(source, { uniqueKeys: false, logLevel: 'silent' });
  // Entries that share a value through an alias must edit it only once.
  const edits = new Map<number, Edit>();
  const fieldOf = ({ items }: YAMLMap, name: string): Pair<Scalar, Scalar> | undefined => {
    const pair = items.findLast(({ key }) => isScalar(key) && key.value === name);
    const value = document && isAlias(pair?.value) ? pair.value.resolve(document) : pair?.value;
    return isScalar(value) ? ({ key: pair?.key, value } as Pair<Scalar, Scalar>) : undefined;
  };
  visit(document ?? null, {
    Map(_, map) {
      const [refresh, id] = [fieldOf(map, 'refresh-token'), fieldOf(map, 'id-token')];
      if (refresh?.value?.value !== spent) return;
      const forId = id?.value ? replacing(source, id.value, idToken) : adding(source, map, refresh.key, idToken);
      for (const edit of [forId, replacing(source, refresh.value, refreshToken)]) edits.set(edit.from, edit);
    },
  });
  return [...edits.values()]
    .sort((a, b) => b.from - a.from)
    .reduce((whole, { from, to, text }) => whole.slice(0, from) + text + whole.slice(to), source);
}

/** A JSON string is also a YAML one, so these edits suit a kubeconfig in either form. */
function replacing(source: string, { range }: Scalar, token: string): Edit {
  const [from = 0, end = 0] = range ?? [];
  const old = source.slice(from, end).trimEnd();
  return { from, to: from + old.length, text: old ? JSON.stringify(token) : ` ${JSON.stringify(token)} ` };
}

function adding(source: string, { flow }: YAMLMap, { range }: Scalar, idToken: string): Edit {
  const [from = 0] = range ?? [];
  const newLine = /\r?\n *$/.exec(source.slice(0, from))?.[0] ?? '';
  const value = JSON.stringify(idToken);
  return { from, to: from, text: flow ? `"id-token": ${value},${newLine || ' '}` : `id-token: ${value}${newLine}` };
}
