import type { NodeTerm, Pod } from './cluster.js';

/** In the order in which the rules are tried. */
export type Misfit =
  | 'no node'
  | 'selector'
  | 'taints'
  | 'volume zone'
  | 'host port'
  | 'requests'
  | 'volume in use'
  | 'volume limit'
  | 'spread'
  | 'affinity'
  | 'anti-affinity'
  | 'ordinal';

/** Where a pod that no other node takes could run: on a new node like its own, only on its own, or not even there. */
export type Refuge = 'new-node' | 'this-node' | 'nowhere';

/** What the scheduler needs to know of a pod that is on a node. */
export type Resident = Pick<
  Pod,
  | 'uid'
  | 'name'
  | 'namespace'
  | 'node'
  | 'labels'
  | 'owner'
  | 'isReady'
  | 'deletion'
  | 'requests'
  | 'claims'
  | 'placement'
>;

export interface Volume {
  /** A node must meet one term of each list. */
  readonly reach: readonly (readonly NodeTerm[])[];
  /** As a Node lists it, if a CSI driver attaches it. */
  readonly attachment?: { readonly driver: string; readonly name: string };
  /** It cannot be used on two nodes at once. */
  readonly isExclusive: boolean;
}

export interface Storage {
  readonly volumesByClaim: ReadonlyMap<string, Volume>;
  /** By node and then by driver, how many volumes can be attached. */
  readonly limits: ReadonlyMap<string, Readonly<Record<string, number>>>;
}
