const SHORTEST_REST = 2;
const LONGEST_REST = 40;
/** Resting for many times as long as a decision took leaves most of the processor to the requests. */
const REST_FACTOR = 20;

/** A sleep that a change cuts short. A change that comes while nobody sleeps is kept for the next one. */
export class Wakeup {
  /** How many milliseconds the last decision took. */
  decisionTime = 0;
  private hasRung = false;
  private wake: (() => void) | undefined;

  readonly ring = (): void => {
    this.hasRung = true;
    this.wake?.();
  };

  /** Call this before reading, so that no change between the reading and the sleep is missed. */
  clear(): void {
    this.hasRung = false;
  }

  async sleep(milliseconds: number, signal: AbortSignal): Promise<void> {
    const rest = Math.min(LONGEST_REST, Math.max(SHORTEST_REST, REST_FACTOR * this.decisionTime));
    const restsUntil = performance.now() + rest;
    if (!this.hasRung && !signal.aborted) {
      let timer: NodeJS.Timeout | undefined;
      signal.addEventListener('abort', this.ring);
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        timer = setTimeout(resolve, Math.max(1, Math.ceil(milliseconds)));
      });
      clearTimeout(timer);
      signal.removeEventListener('abort', this.ring);
      this.wake = undefined;
    }
    // In a burst of changes, this short wait lets one decision cover many. A change after a lull does not wait.
    const restLeft = restsUntil - performance.now();
    await new Promise((resolve) => (restLeft > 0 ? setTimeout(resolve, restLeft) : setImmediate(resolve)));
  }
}
