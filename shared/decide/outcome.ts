import { type Decision, machineOf, type Snapshot } from '../model/decision.js';
import type { Job } from '../model/job.js';
import type { Outcome } from '../model/result.js';
import { isLive, isOpen } from './causes.js';

/** What this runner has seen happen. */
export interface Witnessed {
  readonly hadWork: boolean;
  readonly hasReleased: boolean;
  readonly hasRestored: boolean;
  readonly hasDeletedNode: boolean;
}

export function hasWorkLeft(job: Job, { unfinished }: Decision): boolean {
  return unfinished.some((kind) => job.whole || kind === job.cause || kind === 'restore');
}

/** Names the end of a job that has no work left. */
export function outcomeOf(job: Job, snapshot: Snapshot, notes: Decision['notes'], seen: Witnessed): Outcome {
  const noted = (...kinds: string[]): boolean => notes.some(({ kind }) => kinds.includes(kind));
  if (noted('report-mode', 'hibernating', 'cluster-api')) return 'reported';
  if (noted('single-node', 'last-node', 'control-plane')) {
    return job.whole || job.cause === 'dead-instance' ? 'reported' : 'refused';
  }
  if (seen.hasReleased && (job.cause === 'hook' || job.whole)) return 'released';
  if (job.machine && !machineOf(snapshot)) return 'finished';
  if (!snapshot.node) {
    if (seen.hasDeletedNode) return 'freed';
    return job.node ? 'gone' : 'nothing';
  }
  if (seen.hasRestored) return job.cause === 'manual' ? 'undone' : 'restored';
  const own = snapshot.node.record?.causes.filter(({ kind }) => kind === job.cause || job.cause === 'review') ?? [];
  if (own.some(({ state }) => state === 'drained')) return job.cause === 'dead-instance' ? 'freed' : 'drained';
  if (own.some(isOpen)) return 'scheduled';
  return seen.hadWork && !own.some(isLive) ? 'undone' : 'nothing';
}
