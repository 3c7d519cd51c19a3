import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Instance } from '../model/instance.js';
import { isSilent, leavesNoNode } from './nodes.js';

/**
 * Most decisions need only their own Node, the cordoned ones, and one other that stays in service. These need them all:
 * a Node that has gone or fallen silent may have registered under another name, fencing counts the silent ones, and no
 * node may be called the last one because of a sample.
 */
export function needsEveryNode({ node, nodes, proof }: Pick<Snapshot, 'node' | 'nodes' | 'proof'>): boolean {
  if (!node) return proof?.state !== 'terminated';
  return (isSilent(node) && proof?.state !== 'terminated') || leavesNoNode([node], nodes);
}

const HOST_BY_ADDRESS = /^ip(-\d+){4}/;

export function isNamedByAddress({ name }: Node): boolean {
  return HOST_BY_ADDRESS.test(name);
}

/**
 * What an instance's Node would be called if it were named like these others: after its id, or after its private address.
 * The domain is taken from them too, since a VPC can have its own. Only a Node's `providerID` shows that a guess is right.
 */
export function likelyNames(
  { id, privateDnsName }: Pick<Instance, 'id' | 'privateDnsName'>,
  others: readonly Node[],
): string[] {
  const host = HOST_BY_ADDRESS.exec(privateDnsName ?? '')?.[0];
  const names = others.flatMap((other) => {
    if (other.instanceId && other.name.includes(other.instanceId))
      return other.name.replace(other.instanceId, () => id);
    return host && isNamedByAddress(other) ? other.name.replace(HOST_BY_ADDRESS, host) : [];
  });
  return [...new Set(privateDnsName ? [privateDnsName, ...names] : names)];
}

export function isNodeName(text: string): boolean {
  return /^[a-z0-9][a-z0-9.-]{0,252}$/.test(text);
}
