import type { RollRequestAction, Snapshot } from '../model/decision.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { readSuccessors } from '../observe/successors.js';

/** What one task knows of the replacement or the roll that its cause makes it wait for. */
export class ReplacementWatch {
  learnt: Pick<Snapshot, 'hasAskedForRoll' | 'successors'> = {};
  private lookedAt = 0;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
  ) {}

  async ask(request: RollRequestAction): Promise<void> {
    await this.ports.askForRoll?.(request);
    this.learnt = { ...this.learnt, hasAskedForRoll: true };
  }

  async look(snapshot: Snapshot): Promise<void> {
    if (this.learnt.successors && Date.now() < this.lookedAt + this.ports.config.timings.askOwnerEvery) return;
    this.learnt = { ...this.learnt, successors: await readSuccessors(this.observer, snapshot) };
    this.lookedAt = Date.now();
  }
}
