import { isSameRecord } from '../decide/facts/marks.js';
import { messageOf, retryAfterOf } from '../errors.js';
import { updateNode } from '../kubernetes/nodes.js';
import { sealOf } from '../kubernetes/seal.js';
import type { Node } from '../model/cluster.js';
import type { NodeUpdate, Snapshot, Unwritten } from '../model/decision.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { SECOND } from '../time.js';
import { allInOrder, backoff, within } from '../wait.js';

const LONGEST_PAUSE = 10 * SECOND;

export interface NodeWriterHost {
  onWritten(update: NodeUpdate, node: Node, snapshot: Snapshot): void;
  onFailure(): void;
}

/**
 * Writes a Node's record, cordon, label and taint. If a drain cannot wait for a write that fails or hangs, this
 * remembers the write.
 */
export class NodeWriter {
  private unwritten: Unwritten | undefined;
  private failures = 0;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    private readonly host: NodeWriterHost,
  ) {}

  /**
   * The write that is still owed. It is forgotten once the record has changed, because somebody else has then written
   * it, perhaps with an `undo`.
   */
  unwrittenFor(node: Node | undefined): Unwritten | undefined {
    const before = this.unwritten?.update.node;
    if (before?.uid !== node?.uid || !isSameRecord(before?.record, node?.record)) this.unwritten = undefined;
    return this.unwritten;
  }

  async write(update: NodeUpdate, snapshot: Snapshot): Promise<void> {
    if (update.isOnlyNoted && this.unwritten) {
      this.unwritten = { ...this.unwritten, update };
      return;
    }
    if (update.waitAtMost === undefined) return this.send(update, snapshot);
    const since = this.unwritten?.since ?? snapshot.now;
    const hasEnded = this.send(update, snapshot).then(
      () => true,
      (error: unknown) => {
        const pause = Math.max(retryAfterOf(error), backoff(this.failures++, 250, LONGEST_PAUSE));
        // The drain may have added to the update while this try hung.
        const latest = this.unwritten?.retryAt === Number.POSITIVE_INFINITY ? this.unwritten.update : update;
        this.unwritten = { update: latest, since, message: messageOf(error), retryAt: this.ports.kube.now() + pause };
        this.host.onFailure();
        return true;
      },
    );
    // A repeat of a write that has failed is given only a moment, since the drain is going on without it.
    if (await within(this.unwritten ? SECOND / 4 : update.waitAtMost, hasEnded)) return;
    const message = this.unwritten?.message ?? 'the API server has not answered';
    this.unwritten = { update, since, message, retryAt: Number.POSITIVE_INFINITY };
  }

  private async send(update: NodeUpdate, snapshot: Snapshot): Promise<void> {
    const node = await updateNode(this.ports.kube, update);
    this.unwritten = undefined;
    this.failures = 0;
    if (!node) {
      // A refusal of the seal can take as long as a webhook does, and the next decision must see a pause begun meanwhile.
      await allInOrder([this.observer.reread(update.node), sealOf(update.record) && this.observer.state.refresh()]);
      return;
    }
    this.observer.nodes.put(node);
    this.host.onWritten(update, node, snapshot);
  }
}
