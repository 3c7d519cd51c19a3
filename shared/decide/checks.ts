import { SECOND } from '../config/duration.js';
import { machineOf, type Snapshot } from '../model/decision.js';
import type { Job } from '../model/job.js';
import { isLive } from './causes.js';
import { takeOverAt } from './machine.js';
import { isOurTaint } from './nodes.js';

export interface InstanceCheck {
  /** How old EC2's last answer may be. */
  readonly every: number;
  /** If not, the work goes on when EC2 cannot be asked. */
  readonly isRequired: boolean;
}

/** Whether a job has any use for EC2's word on its instance. A manual drain has none, and so needs no AWS. */
export function instanceCheckFor(job: Job, snapshot: Snapshot): InstanceCheck | undefined {
  const { now, node, instanceId } = snapshot;
  const machine = machineOf(snapshot);
  if (machine && now >= (takeOverAt(machine, snapshot) ?? Number.POSITIVE_INFINITY)) {
    const isOverdue = now > (takeOverAt(machine, snapshot) ?? 0) + 20 * SECOND;
    return { every: isOverdue ? 5 * SECOND : SECOND / 2, isRequired: false };
  }
  if (!instanceId || (!job.whole && ['manual', 'review', 'rebalance'].includes(job.cause))) return undefined;
  const causes = [...(node?.record?.causes.filter(isLive) ?? []), ...snapshot.incoming];
  const isDown = causes.some(({ kind }) => kind === 'dead-instance') || node?.taints.some(isOurTaint);
  if (isDown || job.cause === 'dead-instance') {
    return { every: 2 * SECOND, isRequired: job.whole === true || job.cause === 'dead-instance' };
  }
  if (job.cause === 'hook' && !node) return { every: 5 * SECOND, isRequired: false };
  // Before its deadline, a Spot drain has better things to do with its time.
  const isEarly = job.cause === 'spot' && !job.whole && !causes.some(({ deadline = now }) => deadline < now);
  return isEarly ? undefined : { every: 20 * SECOND, isRequired: false };
}
