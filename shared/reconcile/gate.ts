import { isDead, isFreshProof } from '../decide/facts/instances.js';
import { activePause } from '../decide/facts/pause.js';
import type { PodAction } from '../model/decision.js';
import type { InstanceWatch } from './instance-watch.js';
import type { NodeWriter } from './node-writer.js';
import type { TaskContext } from './task-context.js';

/** Is asked just before each queued request, so that a pause, an `undo` or a lost proof stops those that still wait. */
export class Gate {
  constructor(
    private readonly context: TaskContext,
    private readonly writer: NodeWriter,
    private readonly instance: InstanceWatch,
  ) {}

  isClosed(action?: PodAction): boolean {
    const { node } = this.context.state.subject;
    const { state, now } = this.context.observer.snapshot();
    const { proof } = this.instance;
    const needsProof = action?.kind === 'delete' && action.why === 'dead-instance';
    if (needsProof && !(isDead(proof) && isFreshProof(proof, now))) return true;
    const record = this.writer.unwrittenFor(node)?.update.record ?? node?.record;
    return !record?.cordon || activePause({ state, node }) !== undefined;
  }
}
