import { isDeath, isLive, isOpen, recordedCauses } from '../../decide/facts/causes.js';
import { isOurTaint } from '../../decide/facts/nodes.js';
import { holdEndsAt, type InstanceCheck, ROUTINE_CHECK, takeOverAt, taskPolicyOf } from '../../decide/index.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import type { Task } from '../../model/task.js';
import { MINUTE, SECOND } from '../../time.js';

/** Says how often the task must ask EC2 about its instance. Returns undefined if it need not ask. */
export function instanceCheckFor(task: Task, snapshot: Snapshot): InstanceCheck | undefined {
  const { now, node, instanceId, config } = snapshot;
  const machine = machineOf(snapshot);
  const takeOver = machine && takeOverAt(machine, snapshot);
  if (takeOver !== undefined && now >= takeOver) {
    return { every: now > takeOver + 20 * SECOND ? 5 * SECOND : SECOND / 2, isRequired: false };
  }
  if (holdEndsAt(snapshot) !== undefined) return { every: config.timings.checkWhileDownEvery, isRequired: false };
  const policy = taskPolicyOf(task);
  if (!instanceId || !(task.whole || policy.asksAws)) return undefined;
  const own = policy.instanceCheck(snapshot);
  const causes = [...recordedCauses(node).filter(isLive), ...snapshot.incoming];
  if (causes.some(isDeath) || node?.taints.some(isOurTaint)) {
    return { every: config.timings.checkWhileDownEvery, isRequired: task.whole === true || own?.isRequired === true };
  }
  return task.whole ? (own ?? ROUTINE_CHECK) : own;
}

/** Whether a deadline is so near that an AWS call that hangs could make a pod miss its last moment. */
export function isDeadlineNear({ now, node, incoming }: Snapshot): boolean {
  const open = [...recordedCauses(node), ...incoming].filter(isOpen);
  return open.some(({ deadline = 0 }) => deadline > now && deadline < now + 2 * MINUTE);
}
