import { setMaxListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';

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

/** Like `Promise.all`, but nothing is left running, and the error is that of the first in the list. */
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
