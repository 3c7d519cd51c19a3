import type { Node } from '../../model/cluster.js';
import type { Cause, CauseKind } from '../../model/record.js';
import { standingCordon } from './nodes.js';

export function isOpen(cause: Cause): boolean {
  return cause.state === 'open';
}

/** Whether the cause still keeps the node out of service. */
export function isLive(cause: Cause): boolean {
  return cause.state === 'open' || cause.state === 'drained';
}

export function closed(cause: Cause): Cause {
  return { ...cause, state: 'closed' };
}

export function earliestDeadline(causes: readonly Cause[]): number | undefined {
  const deadlines = causes.flatMap(({ deadline, isUnsealed }) => (isUnsealed ? [] : (deadline ?? [])));
  return deadlines.length > 0 ? Math.min(...deadlines) : undefined;
}

export function recordedCauses(node: Node | undefined): readonly Cause[] {
  return node?.record?.causes ?? [];
}

export function ofKind(causes: readonly Cause[], kind: CauseKind): Cause[] {
  return causes.filter((cause) => cause.kind === kind);
}

/** Somebody has lifted our cordon. */
export function wasUncordoned(node: Node): boolean {
  return node.record?.cordon !== undefined && !node.isCordoned;
}

/**
 * Whether somebody has lifted our cordon after this cause was recorded. A drain that is optional takes that as being
 * called off.
 */
export function wasUncordonedSince(cause: Cause, node: Node): boolean {
  const recorded = ofKind(recordedCauses(node), cause.kind);
  return wasUncordoned(node) && recorded.some(({ occurrence }) => occurrence === cause.occurrence);
}

export function isDeath({ kind }: Cause): boolean {
  return kind === 'dead-instance';
}

export function isHook({ kind }: Pick<Cause, 'kind'>): boolean {
  return kind === 'hook';
}

/**
 * Each run of `kubectl safe-drain` is a request of its own, with its own pods and its own end. A `drain` is for the whole
 * node, and takes the place of an earlier one.
 */
export function requestOf({ kubectl, occurrence }: Cause): string | undefined {
  return kubectl && occurrence;
}

export function isManual({ kind }: Pick<Cause, 'kind'>): boolean {
  return kind === 'manual';
}

/** Whether a manual drain has finished, and nobody has undone it or uncordoned the node since. */
export function isDrainedByHand(node: Node): boolean {
  return (
    node.isCordoned &&
    recordedCauses(node).some((cause) => isManual(cause) && !cause.kubectl && cause.state === 'drained')
  );
}

export function isStuckMachine({ kind }: Cause): boolean {
  return kind === 'stuck-machine';
}

export function isBeingDrained(node: Node): boolean {
  return standingCordon(node) !== undefined && recordedCauses(node).some(isOpen);
}
