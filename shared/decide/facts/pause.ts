import type { Asker } from '../../model/asker.js';
import type { Node, Profile } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Subject } from './subject.js';

type Pausable = Pick<Snapshot, 'state' | 'node'>;

export function isReportOnly({ mode }: { mode?: Profile['mode'] }): boolean {
  return mode === 'report';
}

/**
 * The pause that applies to a node. The cluster's pause is named first, because resuming only the node would not help.
 */
export function activePause({
  state,
  node,
}: Pausable): { scope: 'cluster' | 'node'; since: number; asker?: Asker } | undefined {
  if (state?.pausedAt !== undefined) return { scope: 'cluster', since: state.pausedAt, asker: state.pausedBy };
  return node?.pausedAt === undefined ? undefined : { scope: 'node', since: node.pausedAt, asker: node.pausedBy };
}

/** The nodes that have been paused one by one. */
export function pausedNodes(nodes: readonly Node[]): Node[] {
  return nodes.filter((node) => activePause({ node }));
}

/**
 * Whether a write that belongs to no cause, such as a guard or an Event, is allowed. Without a node, it answers for the
 * cluster.
 */
export function mayWrite(snapshot: Pausable & Pick<Snapshot, 'profile'>): boolean {
  return !isReportOnly(snapshot.profile) && !activePause(snapshot);
}

/** A record from a newer drainward may stand for work that this one would spoil. */
export function hasNewerRecord({ node, machine }: Subject): boolean {
  return node?.recordFault === 'newer' || machine?.recordFault === 'newer';
}
