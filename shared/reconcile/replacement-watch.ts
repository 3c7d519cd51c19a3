import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { readSuccessors } from '../observe/successors.js';

/** What one task knows of the replacement that `replaceOn` makes it wait for. */
export class ReplacementWatch {
  learnt: Pick<Snapshot, 'hasAskedForReplacement' | 'successors'> = {};
  private lookedAt = 0;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
  ) {}

  async ask(node: Node, cause: Cause): Promise<void> {
    await this.ports.replace?.(node, cause);
    this.learnt = { ...this.learnt, hasAskedForReplacement: true };
  }

  async look(snapshot: Snapshot): Promise<void> {
    if (this.learnt.successors && Date.now() < this.lookedAt + this.ports.config.timings.askOwnerEvery) return;
    this.learnt = { ...this.learnt, successors: await readSuccessors(this.observer, snapshot) };
    this.lookedAt = Date.now();
  }
}
