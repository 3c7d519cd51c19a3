import { createHash } from 'node:crypto';
import type { Decide, Fault, ProxiedRequest } from './proxy.js';

const EVERY_FAULT: Fault[] = ['429', '500', '401', '403', 'reset', 'hang', 'lose-reply', '410'];

export interface Mix {
  seed: number;
  /** The share of requests that fail, from 0 to 1. */
  rate: number;
  faults?: Fault[];
}

/**
 * Fails requests at random. The draw depends on the seed, the request and how often it has been made,
 * so a seed gives the same faults however concurrent requests happen to be ordered.
 */
export function seededMix({ seed, rate, faults = EVERY_FAULT }: Mix): Decide {
  const seen = new Map<string, number>();
  return ({ summary, kind }) => {
    const key = `${kind} ${summary}`;
    const attempt = (seen.get(key) ?? 0) + 1;
    seen.set(key, attempt);
    const draw = createHash('sha256').update(`${seed} ${key} ${attempt}`).digest();
    if (draw.readUInt32BE(0) / 2 ** 32 >= rate) return undefined;
    const fitting = faults.filter((fault) => fault !== '410' || kind === 'watch');
    return fitting[draw.readUInt32BE(4) % fitting.length];
  };
}

export interface Crash {
  /** Give it to both proxies, so that Kubernetes and AWS writes are counted together. */
  decide: Decide;
  /** Resolves, with the write it stopped at, once nothing that the runner sent can still take effect. */
  happened: Promise<ProxiedRequest>;
}

/**
 * Simulates a crash of the runner at its `nth` write, counted from 1. It gets no answer from then on, and no later
 * request reaches the server.
 */
export function crashAt(nth: number, when: 'before' | 'after'): Crash {
  const writes: ProxiedRequest[] = [];
  let report = (_request: ProxiedRequest): void => {};
  const happened = new Promise<ProxiedRequest>((resolve) => {
    report = resolve;
  });

  function decide(request: ProxiedRequest): Fault | undefined {
    if (writes.length >= nth) return 'hang';
    if (request.kind !== 'write' || writes.push(request) < nth) return undefined;
    void Promise.all(writes.map(({ settled }) => settled)).then(() => report(request));
    return when === 'before' ? 'hang' : 'hold-reply';
  }

  return { decide, happened };
}
