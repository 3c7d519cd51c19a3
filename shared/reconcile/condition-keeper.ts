import { mayWrite } from '../decide/facts/pause.js';
import { hasWrongConditions, setDrainConditions } from '../guards/drain-conditions.js';
import { SECOND } from '../time.js';
import { within } from '../wait.js';
import type { TaskContext } from './task-context.js';

const LAST_WRITE_WITHIN = 5 * SECOND;

/** Keeps `DrainInProgress` and `Drained` on one task's Node, beside the work. After one failure it leaves that to the sweep. */
export class ConditionKeeper {
  private writing: Promise<void> | undefined;
  private hasFailed = false;

  constructor(private readonly context: TaskContext) {}

  /** Begins a write if one is needed, and does not wait for it. */
  keep(): void {
    const { ports, observer, state } = this.context;
    const { node } = state.subject;
    if (this.writing || this.hasFailed || !node || !hasWrongConditions(ports, node)) return;
    if (!mayWrite(observer.snapshot({ node }))) return;
    this.writing = setDrainConditions(ports, observer, node).then((isDone) => {
      this.hasFailed = !isDone;
      this.writing = undefined;
    });
  }

  /** Leaves the conditions as the work has left the Node, unless the server is slow. */
  async finish(): Promise<void> {
    const last = async (): Promise<void> => {
      await this.writing;
      this.keep();
      await this.writing;
    };
    await within(LAST_WRITE_WITHIN, last());
  }
}
