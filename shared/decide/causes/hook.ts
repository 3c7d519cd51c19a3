import type { Config } from '../../config/schema.js';
import { type Decision, decision, type Snapshot } from '../../model/decision.js';
import type { Instance } from '../../model/instance.js';
import type { Cause } from '../../model/record.js';
import type { Task } from '../../model/task.js';
import { isoTime } from '../../printable.js';
import { HOUR, MINUTE, SECOND } from '../../time.js';
import { isDrainedByHand, isHook, isOpen, wasUncordoned } from '../facts/causes.js';
import { mayBeRunning, NEW_INSTANCE } from '../facts/instances.js';
import { about } from '../facts/subject.js';
import { IMPOSED, USUAL_TASK } from './bases.js';
import { type CausePolicy, ROUTINE_CHECK } from './policy.js';

/**
 * After its deadline, the hook waits this much longer for pods that have not been told to stop. The wait has a limit
 * because a webhook may refuse for ever.
 */
const LAST_CALL = 10 * SECOND;
const LONGEST_HOOK = 48 * HOUR;
const SHORTEST_HEARTBEAT_TIMEOUT = 30;
const LONGEST_HEARTBEAT_GAP = 60;

/** Auto Scaling is taking the instance away, and waits until we complete our lifecycle hook. */
export const HOOK: CausePolicy = {
  ...IMPOSED,
  isBackedByFacts: ({ hook }) => hook === 'open',
  isSame: () => true,
  isAboutInstance: true,
  outlivesNode: true,
  merge(known, incoming) {
    if (known.state === 'undone') return known;
    return isOpen(known) && (known.deadline ?? 0) <= (incoming.deadline ?? 0) ? known : incoming;
  },

  safeguards: () => [],

  turningPoints: ({ deadline = 0 }) => [deadline + LAST_CALL],

  drain: 'orderly',
  overridesBudgets: () => false,
  isCertain: () => true,

  endsWithDrain: () => false,
  ending(cause, { isComplete, hasAskedAll }, { now }) {
    const isOutOfTime = !cause.isUnsealed && now >= (cause.deadline ?? 0) + (hasAskedAll ? 0 : LAST_CALL);
    return isComplete || isOutOfTime ? completeHook(cause) : undefined;
  },
  refresh(cause, node, { hook, lifecycleState }) {
    const isBackInService = lifecycleState === 'InService' && hook !== 'open';
    if (cause.state === 'drained') return isBackInService || wasUncordoned(node) ? undefined : cause;
    if (hook !== 'closed') return isBackInService && !isOpen(cause) ? undefined : cause;
    return isOpen(cause) && node.record?.cordon && !isBackInService ? { ...cause, state: 'drained' } : undefined;
  },

  task: {
    ...USUAL_TASK,
    instanceCheck: ({ node }) => (node ? ROUTINE_CHECK : { every: 5 * SECOND, isRequired: false }),
    comesInWaves: true,
  },
};

export interface HookFacts {
  readonly group: string;
  readonly since: number;
  readonly occurrence: string;
  /** In seconds. If it is not known, the shortest that Auto Scaling allows is assumed. */
  readonly heartbeatTimeout?: number;
}

export function hookCause({ group, since, occurrence, heartbeatTimeout }: HookFacts, config: Config): Cause {
  const timeout = heartbeatTimeout ?? SHORTEST_HEARTBEAT_TIMEOUT;
  const limit = Math.min(LONGEST_HOOK, 100 * timeout * SECOND);
  const deadline = since + Math.min(config.maxDrainTime, limit - Math.min(MINUTE, limit / 10));
  const heartbeatSeconds = Math.max(1, Math.min(LONGEST_HEARTBEAT_GAP, Math.floor(timeout / 3)));
  return { kind: 'hook', occurrence, state: 'open', since, deadline, group, heartbeatSeconds };
}

/**
 * An instance from a warm pool can leave its group more than once. It restarts in between, so its launch time tells the
 * hooks apart.
 */
export function hookOccurrence(instance: Instance | undefined): string {
  return instance ? isoTime(instance.launchedAt) : 'unlisted';
}

/**
 * Whether an instance in this lifecycle state waits for a termination hook. One that goes to a warm pool, or gets a new
 * root volume, comes back into service later.
 */
export function isLeaving(lifecycleState: string): boolean {
  return /^((Warmed:)?Terminating|Warmed:Pending|ReplacingRootVolume):Wait$/.test(lifecycleState);
}

export function isHookTask({ cause }: Pick<Task, 'cause'>): boolean {
  return cause === 'hook';
}

/**
 * Finds the hook that must still be completed. One that was undone counts too, because the instance is still leaving.
 */
export function uncompletedHook(causes: readonly Cause[]): Cause | undefined {
  return causes.find((cause) => isHook(cause) && (cause.state === 'open' || cause.state === 'undone'));
}

/** The hook that Auto Scaling has confirmed it is waiting for, if its deadline can be believed. */
export function waitingHook(causes: readonly Cause[], { hook }: Pick<Snapshot, 'hook'>): Cause | undefined {
  return hook === 'open' ? uncompletedHook(causes.filter(({ isUnsealed }) => !isUnsealed)) : undefined;
}

export function completeHook(cause: Cause | undefined): Decision {
  if (!cause) return decision();
  return decision({ actions: [{ kind: 'complete-hook', group: cause.group ?? '' }], unfinished: ['hook'] });
}

/** Keeps the hook open until its deadline, and then completes it. This is for a node that may not be drained now. */
export function holdHook(cause: Cause | undefined, snapshot: Snapshot): Decision {
  const until = cause?.deadline ?? 0;
  if (!cause || snapshot.now >= until) return completeHook(cause);
  const blockers = [
    about(
      snapshot,
      { kind: 'hook-held', until, isDrained: snapshot.node && isDrainedByHand(snapshot.node) },
      cause.since,
    ),
  ];
  return decision({ blockers, wakeAt: [until], unfinished: ['hook'] });
}

/** A new instance may still register a Node and take pods, so its hook waits for that before it is completed. */
export function decideHookWithoutNode(cause: Cause | undefined, snapshot: Snapshot): Decision {
  if (!cause) return decision();
  const { now, proof } = snapshot;

  const until = Math.min((proof?.instance?.launchedAt ?? cause.since) + NEW_INSTANCE, cause.deadline ?? now);
  if (!mayBeRunning(proof) || now >= until) return completeHook(cause);
  const blockers = [about(snapshot, { kind: 'node-not-joined', until }, cause.since)];
  return decision({ blockers, wakeAt: [until], unfinished: ['hook'] });
}
