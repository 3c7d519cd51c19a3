import { setTimeout as sleep } from 'node:timers/promises';

type Falsy = false | null | undefined | 0 | '';

export interface WaitOptions {
  /** Names the wait in the error. @default the predicate's source */
  readonly what?: string;
  /** @default 60 s */
  readonly timeoutMs?: number;
}

/** Polls until the predicate gives something truthy, and returns that. */
export async function waitFor<T>(
  predicate: () => T | Falsy | Promise<T | Falsy>,
  options: WaitOptions = {},
): Promise<T> {
  const { timeoutMs = 60_000, what = String(predicate) } = options;
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.3, 100)) {
    const result = await predicate();
    if (result) return result;
    if (Date.now() > deadline) throw new Error(`Waited ${timeoutMs / 1000} s for ${what}`);
    await sleep(pauseMs);
  }
}
