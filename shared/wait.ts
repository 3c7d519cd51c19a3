import { setMaxListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { isTransient, retryAfterOf } from './errors.js';

/**
 * A healthy server answers sooner than this. A request that takes longer is waiting for something else, such as a
 * webhook.
 */
export const LINGERS_AFTER = 1000;
const MOST_REPEATS = 6;

/** A signal for many requests to share. Its timer keeps no process alive. */
export function abortAfter(milliseconds: number): AbortSignal {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  // A longer timer would overflow, and fire at once.
  if (milliseconds < 2 ** 31) globalThis.setTimeout(() => controller.abort(), milliseconds).unref();
  return controller.signal;
}

/** Rejects when the signal aborts. */
export function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  return setTimeout(Math.max(0, milliseconds), undefined, { signal });
}

/** Doubles from `first` up to `longest`, with jitter so that runners that failed together don't retry together. */
export function backoff(attempt: number, first: number, longest: number): number {
  return Math.min(longest, first * 2 ** attempt) * (1 - Math.random() / 4);
}

/**
 * Like `Promise.all`, but it waits for every promise to settle, and then throws the error of the first in the list that
 * failed.
 */
export async function allInOrder<T extends readonly unknown[] | []>(
  work: T,
): Promise<{ -readonly [K in keyof T]: Awaited<T[K]> }> {
  const results: readonly PromiseSettledResult<unknown>[] = await Promise.allSettled<unknown>(work);
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  return Promise.all(work);
}

export function chunks<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, at) => items.slice(at * size, (at + 1) * size));
}

/** Returns the result of `work`, or undefined if it takes longer than this. The work itself goes on. */
export function within<T>(milliseconds: number, work: Promise<T>): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const timer = globalThis.setTimeout(() => resolve(undefined), milliseconds);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/**
 * Runs `work` when `limit` has a free slot. Work that is slow gives up its slot, so that it holds up nothing behind it.
 */
export function withoutHolding<T>(
  limit: (turn: () => Promise<unknown>) => Promise<unknown>,
  work: () => Promise<T>,
): Promise<T> {
  return new Promise((resolve, reject) => void limit(() => within(LINGERS_AFTER, work().then(resolve, reject))));
}

/**
 * For a command that reads, decides and writes. After a transient failure it does all three again, never the write
 * alone.
 */
export async function decidingAgain<T>(signal: AbortSignal, round: (isRepeat: boolean) => Promise<T>): Promise<T> {
  for (let failures = 0; ; failures++) {
    try {
      return await round(failures > 0);
    } catch (error) {
      if (!isTransient(error) || failures >= MOST_REPEATS || signal.aborted) throw error;
      await sleep(Math.max(retryAfterOf(error), backoff(failures, 100, 2000)), signal).catch(() => {
        throw error;
      });
    }
  }
}
