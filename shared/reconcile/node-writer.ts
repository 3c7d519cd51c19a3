import { isSameRecord } from '../decide/facts/marks.js';
import { isTransient, messageOf, retryAfterOf } from '../errors.js';
import { ApiFailure } from '../kubernetes/answer.js';
import { clearMounts, deleteNode, updateNode } from '../kubernetes/nodes.js';
import { sealOf } from '../kubernetes/seal.js';
import type { Node } from '../model/cluster.js';
import type { NodeUpdate, Snapshot, Unwritten } from '../model/decision.js';
import { SECOND } from '../time.js';
import { allInOrder, backoff, within } from '../wait.js';
import type { TaskContext } from './task-context.js';

const LONGEST_PAUSE = 10 * SECOND;

/**
 * Writes a Node's record, cordon, label and taint. If a drain cannot wait for a write that fails or hangs, this
 * remembers the write.
 */
export class NodeWriter {
  private unwritten: Unwritten | undefined;
  private failures = 0;

  private refusalOfMounts: string | undefined;

  constructor(private readonly context: TaskContext) {}

  /** Why the cluster has refused `clearMounts`. */
  get mountsRefusal(): string | undefined {
    return this.refusalOfMounts;
  }

  /** The write that is still owed. None is once the record has changed: somebody else has written it, perhaps an `undo`. */
  unwrittenFor(node: Node | undefined): Unwritten | undefined {
    const before = this.unwritten?.update.node;
    return before?.uid === node?.uid && isSameRecord(before?.record, node?.record) ? this.unwritten : undefined;
  }

  forgetIfOverwritten(node: Node | undefined): void {
    this.unwritten = this.unwrittenFor(node);
  }

  async write(update: NodeUpdate, snapshot: Snapshot): Promise<void> {
    if (update.isOnlyNoted && this.unwritten) {
      this.unwritten = { ...this.unwritten, update };
      return;
    }
    if (update.waitAtMost === undefined) return this.send(update, snapshot);
    const since = this.unwritten?.since ?? snapshot.now;
    const hasEnded = this.send(update, snapshot).then(
      () => {
        // A try that met a conflict may have been given up on while it read the Node again.
        this.unwritten = undefined;
        this.context.wakeup.ring();
        return true;
      },
      (error: unknown) => {
        const pause = Math.max(retryAfterOf(error), backoff(this.failures++, 250, LONGEST_PAUSE));
        // The drain may have added to the update while this try hung.
        const latest = this.unwritten?.retryAt === Number.POSITIVE_INFINITY ? this.unwritten.update : update;
        this.unwritten = {
          update: latest,
          since,
          message: messageOf(error),
          retryAt: this.context.ports.kube.now() + pause,
        };
        this.context.rereads.noteFailedWrite();
        this.context.wakeup.ring();
        return true;
      },
    );
    // A repeat of a write that has failed is given only a moment, since the drain is going on without it.
    if (await within(this.unwritten ? SECOND / 4 : update.waitAtMost, hasEnded)) return;
    const message = this.unwritten?.message ?? 'the API server has not answered';
    this.unwritten = { update, since, message, retryAt: Number.POSITIVE_INFINITY };
  }

  async delete(node: Node, snapshot: Snapshot): Promise<void> {
    const { ports, observer, state, reporter } = this.context;
    await deleteNode(ports.kube, node);
    // A finalizer keeps the Node after its deletion, so it is read again for the next decision.
    if (node.finalizers.length > 0) await observer.reread(node);
    else observer.nodes.remove(node);
    state.witness({ hasDeletedNode: true });
    reporter.did(snapshot, 'node-deleted', `deleted node/${node.name}: its instance is terminated`);
  }

  async clearMounts(node: Node, snapshot: Snapshot): Promise<void> {
    const { ports, observer, reporter } = this.context;
    try {
      const written = await clearMounts(ports.kube, node);
      if (!written) return await observer.reread(node);
      observer.nodes.put(written);
      reporter.did(
        snapshot,
        'unmounted',
        `marked the volumes of node/${node.name} as unmounted: its instance is ${snapshot.proof?.state}`,
      );
    } catch (error) {
      const isRefusal = error instanceof ApiFailure && (error.isFromAdmission || error.status === 403);
      if (!isRefusal || isTransient(error)) throw error;
      this.refusalOfMounts = error.isFromAdmission
        ? error.said
        : 'this release of Kubernetes needs the right to patch nodes/status, which drainward install grants';
    }
  }

  private async send(update: NodeUpdate, snapshot: Snapshot): Promise<void> {
    const { ports, observer, state, accountant, reporter } = this.context;
    const node = await updateNode(ports.kube, update);
    this.unwritten = undefined;
    this.failures = 0;
    if (!node) {
      // A refusal of the seal can take as long as a webhook does, and the next decision must see a pause begun meanwhile.
      await allInOrder([observer.reread(update.node), sealOf(update.record) && observer.state.refresh()]);
      return;
    }
    observer.nodes.put(node);
    state.noteWritten(update, snapshot);
    accountant.look(state.task, { ...snapshot, node });
    reporter.updated(snapshot, update);
  }
}
