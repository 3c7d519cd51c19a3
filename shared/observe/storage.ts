import { mayBeFenced } from '../decide/index.js';
import type { Snapshot } from '../model/decision.js';
import type { InstanceProof } from '../model/instance.js';
import type { Ports } from './ports.js';

/**
 * Returns the snapshot's proof. For a node that may be fenced, it adds whether a stop would erase an instance store.
 */
export async function withStorage({ aws, signal }: Ports, snapshot: Snapshot): Promise<InstanceProof | undefined> {
  const { proof } = snapshot;
  if (!proof?.instance || !mayBeFenced(snapshot)) return proof;
  return { ...proof, hasInstanceStore: await (await aws.ec2()).hasInstanceStore(proof.instance, signal) };
}
