import * as z from 'zod';
import { MACHINE_KIND_NAMES } from '../config/schema.js';
import { accountSchema } from './account.js';
import type { Machine, Node } from './cluster.js';
import { CAUSE_KINDS, type Cause, causeSchema, instant } from './record.js';

/**
 * The input of an execution, which each step hands to the next. It only says what to work on: the state of the work is
 * in the cluster.
 */
export const taskSchema = z.object({
  version: z.literal(1),
  /** A `review` task has no cause of its own. It only brings a node's record, cordon, label and taint up to date. */
  cause: z.enum([...CAUSE_KINDS, 'review']),
  occurrence: z.string().max(80),
  since: instant,
  /** The run of `kubectl safe-drain` that the task is for. */
  request: z.string().max(80).optional(),
  instanceId: z.string().max(64).optional(),
  node: z.object({ name: z.string().max(253), uid: z.string().max(64) }).optional(),
  machine: z
    .object({ name: z.string().max(253), uid: z.string().max(64), kind: z.enum(MACHINE_KIND_NAMES).optional() })
    .optional(),
  /** The task goes on until every cause on the node is dealt with, not only its own. */
  whole: z.boolean().optional(),
  /**
   * A cause that is not on the Node yet, because the Node has not joined, the cluster is unreachable, or drainward is
   * paused.
   */
  incoming: causeSchema.optional(),
  /** A copy of the hook's cause, so that the hook can be kept open and completed while the cluster is unreachable. */
  hook: causeSchema.optional(),
  /** The cause has only just been written down. */
  isNew: z.boolean().optional(),
  /**
   * The open causes as the task last believed them. It vouches for them if their seal is refused or spoilt, and carries
   * those about the instance to its next Node.
   */
  remembered: z.array(causeSchema).optional(),
  nodeLostAt: instant.optional(),
  wasPaused: z.boolean().optional(),
  resumedAt: instant.optional(),
  /** By pod UID, since when its eviction has been refused. */
  refusals: z.record(z.string(), instant).optional(),
  /** The summary of the work that the earlier steps have done. */
  account: accountSchema.optional(),
  attempt: z.number().int().min(1).optional(),
  steps: z.number().int().min(0).optional(),
  idleSteps: z.number().int().min(0).optional(),
  /**
   * A digest of the blockers that were last announced, or `failed`, so that the same trouble is announced only once.
   */
  announced: z.string().max(64).optional(),
});

export type Task = z.output<typeof taskSchema>;
export type StoredTask = z.input<typeof taskSchema>;

export function storeTask(task: Task): StoredTask {
  return z.encode(taskSchema, task);
}

export function subjectOf({ node, machine, instanceId }: Task): string {
  return node?.name ?? machine?.name ?? instanceId ?? 'unknown';
}

/** Leaves out the kind of an OpenShift Machine, so that the reference keeps the form that older releases use. */
export function referenceToMachine({ name, uid, kind }: Machine): Task['machine'] {
  return kind === 'openshift' ? { name, uid } : { name, uid, kind };
}

/** Only a Machine that is being deleted is part of a task. */
export function referenceIfDeleting(machine: Machine | undefined): Task['machine'] {
  return machine?.deletedAt === undefined ? undefined : referenceToMachine(machine);
}

export function referenceTo(object: { name: string; uid: string } | undefined): Task['node'] {
  return object && { name: object.name, uid: object.uid };
}

export function reviewTask(node: Node, since: number): Task {
  return {
    version: 1,
    cause: 'review',
    occurrence: 'review',
    since,
    instanceId: node.instanceId,
    node: referenceTo(node),
  };
}

export function manualTask(node: Node, cause: Cause): Task {
  const { occurrence, since } = cause;
  return {
    version: 1,
    cause: 'manual',
    occurrence,
    since,
    request: cause.kubectl && occurrence,
    instanceId: node.instanceId,
    node: referenceTo(node),
  };
}
