import type { Snapshot } from '../../model/decision.js';
import type { Cause, CauseKind } from '../../model/record.js';
import type { Task } from '../../model/task.js';
import { earliestDeadline, isOpen } from '../facts/causes.js';
import { halfwayBetween } from '../facts/deadlines.js';
import { AUTOSCALER } from './autoscaler.js';
import { TASK_WITHOUT_AWS } from './bases.js';
import { DEAD_INSTANCE } from './dead-instance.js';
import { FENCE } from './fence.js';
import { HOOK } from './hook.js';
import { MACHINE_DELETION } from './machine-deletion.js';
import { MAINTENANCE } from './maintenance.js';
import { MANUAL } from './manual.js';
import type { CausePolicy, TaskPolicy } from './policy.js';
import { REBALANCE } from './rebalance.js';
import { SPOT } from './spot.js';
import { STUCK_MACHINE } from './stuck-machine.js';
import { UNHEALTHY } from './unhealthy.js';

/**
 * The order matters when several causes have an `ending`. The hook comes first because Auto Scaling is waiting, and a
 * Node is deleted before its Machine.
 */
export const POLICIES: Record<CauseKind, CausePolicy> = {
  hook: HOOK,
  'dead-instance': DEAD_INSTANCE,
  'machine-deletion': MACHINE_DELETION,
  'stuck-machine': STUCK_MACHINE,
  autoscaler: AUTOSCALER,
  spot: SPOT,
  manual: MANUAL,
  maintenance: MAINTENANCE,
  rebalance: REBALANCE,
  unhealthy: UNHEALTHY,
  fence: FENCE,
};

export const KINDS_IN_ENDING_ORDER = Object.keys(POLICIES) as CauseKind[];

export function policyOf({ kind, isUnsealed }: Pick<Cause, 'kind' | 'isUnsealed'>): CausePolicy {
  return isUnsealed ? withoutPowers(POLICIES[kind]) : POLICIES[kind];
}

/** An unsealed cause is due when it says, but is then only a request for a drain. `earliestDeadline` ignores it too. */
function withoutPowers(policy: CausePolicy): CausePolicy {
  return {
    ...policy,
    standing: (cause, snapshot) => (policy.standing(cause, snapshot) === 'voluntary' ? 'voluntary' : 'asked'),
    overridesBudgets: () => false,
    isCertain: () => false,
  };
}

/** Returns undefined for a `review` task. */
export function ownKindOf({ cause }: Pick<Task, 'cause'>): CauseKind | undefined {
  return cause === 'review' ? undefined : cause;
}

export function taskPolicyOf(task: Pick<Task, 'cause'>): TaskPolicy {
  const kind = ownKindOf(task);
  return kind ? POLICIES[kind].task : TASK_WITHOUT_AWS;
}

/**
 * Whether the task reads Machines. A manual drain does not, because it must not go on to finish a Machine's deletion.
 */
export function readsMachines(task: Task): boolean {
  const kind = ownKindOf(task);
  return task.whole === true || (kind !== undefined && POLICIES[kind].followsMachine);
}

export function isDue(cause: Cause, snapshot: Pick<Snapshot, 'config' | 'now'>): boolean {
  return snapshot.now >= policyOf(cause).beginsAt(cause, snapshot);
}

export function halfwayOf(cause: Cause, snapshot: Snapshot): number {
  return halfwayBetween(
    policyOf(cause).countsFrom(cause, snapshot),
    earliestDeadline([cause]) ?? Number.POSITIVE_INFINITY,
  );
}

/** Whether the task goes on with the live Node of its instance, if its own is a stale twin. */
export function followsLiveNode(task: Pick<Task, 'cause'>): boolean {
  const kind = ownKindOf(task);
  return kind !== undefined && POLICIES[kind].isAboutInstance;
}

/** Whether the task goes on with another Node of the same instance, when its own is deleted. */
export function followsInstance(task: Pick<Task, 'cause'>): boolean {
  const kind = ownKindOf(task);
  return kind !== undefined && POLICIES[kind].outlivesNode;
}

export function isVoluntary(cause: Cause, snapshot: Snapshot): boolean {
  return policyOf(cause).standing(cause, snapshot) === 'voluntary';
}

/**
 * Whether any cause of the node asks for surges. `--surge` is stored with its cause, so it works without the `surge`
 * key.
 */
export function wantsSurges(causes: readonly Cause[], snapshot: Snapshot): boolean {
  return causes.some(
    (cause) =>
      isOpen(cause) &&
      isDue(cause, snapshot) &&
      policyOf(cause).drain === 'orderly' &&
      (cause.surge || snapshot.config.surge),
  );
}
