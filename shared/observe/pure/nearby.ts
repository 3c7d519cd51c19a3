import { faultsOf } from '../../decide/facts/health.js';
import { isSilent, leavesNoNode } from '../../decide/facts/nodes.js';
import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Instance } from '../../model/instance.js';

/**
 * Says when a sample of the Nodes is not enough. Most decisions need only their own Node, the cordoned ones, and one
 * other that stays in service. But a Node that is missing or silent may have registered under another name, and fencing
 * counts all the silent ones. And only the full list can show that a node is the last one, or that its fault is part of a storm.
 */
export function needsEveryNode({
  node,
  nodes,
  proof,
  config,
}: Pick<Snapshot, 'node' | 'nodes' | 'proof' | 'config'>): boolean {
  if (!node) return proof?.state !== 'terminated';
  const mayBeInStorm = !node.isCordoned && faultsOf(node, config.repair).length > 0;
  return mayBeInStorm || (isSilent(node) && proof?.state !== 'terminated') || leavesNoNode([node], nodes);
}

const HOST_BY_ADDRESS = /^ip(-\d+){4}/;

export function isNamedByAddress({ name }: Node): boolean {
  return HOST_BY_ADDRESS.test(name);
}

/**
 * Guesses the name of an instance's Node from how the others are named: after the instance id, or after the private
 * address. The domain is copied from them too, since a VPC can have its own. A guess is right only if that Node's
 * `providerID` matches.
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
