import { afterUpdate } from '../decide/facts/marks.js';
import type { Subject } from '../decide/facts/subject.js';
import { nameOf } from '../decide/facts/subject.js';
import type { Node } from '../model/cluster.js';
import type { NodeUpdate, Snapshot } from '../model/decision.js';
import type { Task } from '../model/task.js';
import { referenceTo, subjectOf } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import { remember, vouchedBy } from './pure/memory.js';
import type { Witnessed } from './pure/outcome.js';

/** A task as it stands, and what its runner has seen happen. */
export class TaskState {
  private seen: Witnessed = {
    hadWork: false,
    hadHook: false,
    hasReleased: false,
    hasRestored: false,
    hasDeletedNode: false,
  };

  constructor(
    private readonly observer: Observer,
    private current: Task,
  ) {}

  get task(): Task {
    return this.current;
  }

  get witnessed(): Witnessed {
    return this.seen;
  }

  /** The name that the output uses. */
  get target(): string {
    return (this.task.node ? '' : nameOf(this.subject)) || subjectOf(this.task);
  }

  get subject(): Subject {
    const { node, machine } = this.observer.find(this.task);
    return { node: node && vouchedBy(this.task, node), machine };
  }

  /** Notes in the task what the observer shows now, and the cluster will not keep. */
  remember(): void {
    this.current = remember(this.task, this.observer.snapshot({ node: this.subject.node }));
  }

  witness(news: Partial<Witnessed>): void {
    this.seen = { ...this.seen, ...news };
  }

  noteWritten(update: NodeUpdate, snapshot: Snapshot): void {
    const { node, record, outOfService } = update;
    const hadCordon = node.record?.cordon !== undefined;
    const isNew = this.task.isNew || this.task.incoming !== undefined || (!hadCordon && record?.cordon !== undefined);
    // Remember the causes as they were written, because the seal may be missing, or the Node deleted, by the next snapshot.
    const task = { ...this.task, node: referenceTo(node), incoming: undefined, isNew };
    this.current = remember(task, { ...snapshot, node: afterUpdate(update) });
    this.witness({ hasRestored: (hadCordon && !record?.cordon) || outOfService === false });
  }

  /** Goes on with a Node that the task has created, until all work on it is done. */
  adopt(node: Node): void {
    this.current = { ...this.task, node: referenceTo(node), whole: true };
  }

  noteAccount(account: Task['account']): void {
    this.current = { ...this.task, account };
  }
}
