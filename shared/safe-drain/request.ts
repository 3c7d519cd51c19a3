import { randomUUID } from 'node:crypto';
import { formatDuration } from '../config/duration.js';
import { manualCause } from '../decide/index.js';
import type { Reply } from '../model/attempt.js';
import type { Cause } from '../model/record.js';
import type { Ports } from '../observe/ports.js';
import type { LimitedKube } from './limited-kube.js';
import { failureIn, type Wishes } from './pure/obstacles.js';

export interface SafeDrainRequest extends Wishes {
  readonly names: readonly string[];
  readonly selector?: string;
  readonly ignoresDaemonSets: boolean;
  readonly surge: boolean;
  readonly dryRun?: 'client' | 'server';
  /** The time limit for each node. Without one, it waits as long as kubectl would. */
  readonly timeout?: number;
}

/** One run of `kubectl safe-drain`. */
export interface SafeDrain {
  readonly request: SafeDrainRequest;
  readonly ports: Ports & { readonly kube: LimitedKube };
  out(line: string): void;
  err(line: string): void;
  isInterrupted(): boolean;
  /** What the program must do before it ends, if it is interrupted now. */
  onInterrupt(cleanUp: (() => Promise<void>) | undefined): void;
}

export function dryRunSuffix({ dryRun }: SafeDrainRequest): string {
  return dryRun ? { client: ' (dry run)', server: ' (server dry run)' }[dryRun] : '';
}

/** `--disable-eviction` is the one flag that overrides budgets. */
export function causeOf({ terms, surge }: SafeDrainRequest, now: number): Cause {
  return { ...manualCause({ force: terms.deletes, surge }, now), occurrence: randomUUID(), kubectl: terms };
}

/** Whether the pod is not asked again after this answer. No operator moves a pod for a dry run. */
export function isLastReply({ dryRun, timeout }: SafeDrainRequest, reply: Reply): boolean {
  return failureIn(reply) !== undefined && (reply.kind === 'budget' || (dryRun !== undefined && !timeout));
}

export function timeoutText({ timeout }: SafeDrainRequest): string | undefined {
  return timeout === undefined ? undefined : formatDuration(timeout);
}
