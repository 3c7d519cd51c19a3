import { ApiError } from './client.js';

const RETRY_MS = 200;
/**
 * A single refusal can come from a race with a deletion. This many in a row are reported as a fault in the simulator.
 */
const REFUSALS_TO_REPORT = 10;

/** Runs `reconcile` for a key, never twice at once, and again after a failure. */
export class WorkQueue {
  private readonly running = new Map<string, Promise<void>>();
  private readonly again = new Set<string>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private readonly refusals = new Map<string, number>();
  private open = true;

  constructor(
    private readonly reconcile: (key: string) => Promise<void>,
    private readonly report: (error: unknown) => void,
  ) {}

  add(key: string): void {
    if (!this.open) return;
    if (this.running.has(key)) this.again.add(key);
    else this.running.set(key, this.run(key));
  }

  /** Replaces the key's earlier timer. */
  addAfter(key: string, delayMs: number): void {
    if (!this.open) return;
    clearTimeout(this.timers.get(key));
    const fire = (): void => {
      this.timers.delete(key);
      this.add(key);
    };
    this.timers.set(key, setTimeout(fire, Math.ceil(delayMs)));
  }

  /** Drops waiting work, takes no more, and resolves when the work under way is over. */
  async pause(): Promise<void> {
    this.open = false;
    for (const timer of this.timers.values()) clearTimeout(timer);
    this.timers.clear();
    this.again.clear();
    await Promise.all(this.running.values());
    this.refusals.clear();
  }

  resume(): void {
    this.open = true;
  }

  private async run(key: string): Promise<void> {
    // Yield first, so that the key counts as running before `reconcile` can add it again.
    await Promise.resolve();
    try {
      await this.reconcile(key);
      this.refusals.delete(key);
    } catch (error) {
      if (!isOutage(error)) this.countRefusal(key, error);
      this.addAfter(key, RETRY_MS);
    }
    this.running.delete(key);
    if (this.again.delete(key)) this.add(key);
  }

  private countRefusal(key: string, error: unknown): void {
    const count = (this.refusals.get(key) ?? 0) + 1;
    this.refusals.set(key, count);
    if (count === REFUSALS_TO_REPORT) this.report(error);
  }
}

function isOutage(error: unknown): boolean {
  if (error instanceof ApiError) return error.status >= 500 || error.status === 429;
  return /^E(CONN|PIPE)/.test((error as NodeJS.ErrnoException).code ?? '');
}
