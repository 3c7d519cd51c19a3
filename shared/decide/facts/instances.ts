import { type Decision, decision, type Snapshot } from '../../model/decision.js';
import type { InstanceProof } from '../../model/instance.js';
import { MINUTE, SECOND } from '../../time.js';

/** EC2 may omit an instance this young, and its Node may not have joined yet. */
export const NEW_INSTANCE = 10 * MINUTE;

export function isDead(proof: Pick<InstanceProof, 'state'> | undefined): boolean {
  return proof?.state === 'stopped' || proof?.state === 'terminated';
}

export function mayBeRunning(proof: InstanceProof | undefined): boolean {
  return !proof || proof.state === 'unknown' || isAlive(proof);
}

export function isAlive(proof: InstanceProof | undefined): boolean {
  return proof?.state === 'running' || proof?.state === 'pending';
}

/** A stopped instance can start at any moment, so nothing is forced on an answer from EC2 that is older than this. */
const PROOF_LIFETIME = 3 * SECOND;

export function isFreshProof(proof: InstanceProof | undefined, now: number): boolean {
  return proof !== undefined && now - proof.checkedAt <= PROOF_LIFETIME;
}

/** Returns `act` if EC2's last answer is fresh, and otherwise an action that asks EC2 again. */
export function withFreshProof({ now, proof }: Snapshot, act: Partial<Decision>): Decision {
  return decision(isFreshProof(proof, now) ? act : { actions: [{ kind: 'check-instance' }] });
}
