import type { Machine } from '../model/cluster.js';
import type { NodeOwner, OwnerAddress, OwnerCall, OwnerReply } from '../model/owner.js';
import type { Ports } from '../observe/ports.js';

export interface OwnerQuery {
  readonly address: OwnerAddress;
  /** Every Machine of the cluster, freshly read. */
  readonly machines: readonly Machine[];
  /** Whether to find out which members are outdated, where that takes more calls. */
  readonly compares?: boolean;
}

/** All that is particular to one kind of owner. */
export interface OwnerApi {
  read(ports: Ports, query: OwnerQuery): Promise<NodeOwner>;
  /** `owner` has only just been read. This sends the call once. */
  send(ports: Ports, owner: NodeOwner, call: OwnerCall): Promise<OwnerReply>;
  /** Throws if the caller lacks a right to raise the owner's size. It changes nothing. */
  tryRights(ports: Ports, owner: NodeOwner): Promise<void>;
}
