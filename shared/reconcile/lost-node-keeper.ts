import { isTransient, messageOf } from '../errors.js';
import { findLostNodes, recreateNode } from '../kubernetes/lost-nodes.js';
import type { LostNode } from '../model/cluster.js';
import { say } from '../observe/ports.js';
import type { TaskContext } from './task-context.js';

/** Finds out whether the task's instance has a volume left under a Node that has gone, and creates that Node again. */
export class LostNodeKeeper {
  lostNode: LostNode | undefined;
  private hasLooked = false;

  constructor(private readonly context: TaskContext) {}

  /** It looks only once, and not after this runner has itself freed and deleted the Node, so that it cannot go in circles. */
  async look(): Promise<void> {
    const { task, subject, witnessed } = this.context.state;
    const isEnding = task.cause === 'dead-instance' || task.machine !== undefined;
    if (this.hasLooked || !isEnding || subject.node || witnessed.hasDeletedNode) return;
    this.lostNode = await this.find();
    this.hasLooked = true;
  }

  async recreate(): Promise<void> {
    const { ports, observer, state, reporter } = this.context;
    const lostNode = await this.find();
    // This only frees a volume sooner, so a Machine's deletion goes on without it. An older `install` does not allow it.
    const doWithout = (error: unknown): undefined => {
      if (!state.task.machine || isTransient(error)) throw error;
      const text = `cannot free the volumes of the deleted node/${lostNode?.name}: ${messageOf(error)}`;
      say(ports, { kind: 'warning', subject: state.target, text });
      return undefined;
    };
    const node = lostNode && (await recreateNode(ports.kube, lostNode).catch(doWithout));
    this.lostNode = undefined;
    if (!node) return;
    observer.keepInView(node.name);
    observer.nodes.put(node);
    state.adopt(node);
    reporter.did(undefined, 'tainted', `created node/${node.name} again, out of service, to free its volumes`);
  }

  private async find(): Promise<LostNode | undefined> {
    const { ports, observer, state } = this.context;
    await observer.readEveryNode();
    const lost = await findLostNodes(ports.kube, observer.nodes.items);
    return lost.find(({ instanceId }) => instanceId === state.task.instanceId);
  }
}
