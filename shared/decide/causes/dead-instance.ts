import type { Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';
import type { Instance } from '../../model/instance.js';
import type { Cause } from '../../model/record.js';
import { isDeath, recordedCauses } from '../facts/causes.js';
import { isAlive, isDead, withFreshProof } from '../facts/instances.js';
import { isOurTaint } from '../facts/nodes.js';
import { isHeld, unholdNode } from '../machines/node-hold.js';
import { IMPOSED, USUAL_TASK } from './bases.js';
import type { CausePolicy } from './policy.js';

/** EC2 says that the instance is stopped or terminated, so its pods and volumes can be freed by force. */
export const DEAD_INSTANCE: CausePolicy = {
  ...IMPOSED,
  find: ({ node, proof }) => (node && isDead(proof) ? deathOccurrence(proof?.state, proof?.instance) : undefined),
  isBackedByFacts: ({ proof }) => isDead(proof),
  isAboutInstance: false,

  safeguards: ({ proof }) => (proof?.state === 'stopped' ? ['control-plane', 'hibernation'] : []),

  drain: 'forced',
  overridesBudgets: () => false,
  isCertain: () => true,

  // For a terminated instance, the work ends only when its Node is deleted. We do not wait for other owners'
  // finalizers.
  endsWithDrain: ({ proof, node }) => proof?.state !== 'terminated' || (node?.deletedAt !== undefined && !isHeld(node)),
  ending(_cause, { isComplete }, snapshot) {
    const { node, proof } = snapshot;
    if (!node || !isComplete || proof?.state !== 'terminated') return undefined;
    return withFreshProof(snapshot, { actions: [unholdNode(node) ?? { kind: 'delete-node', node }] });
  },
  refresh(cause, _node, { proof }) {
    const isSuperseded = proof?.state === 'terminated' && !cause.occurrence.startsWith('terminated');
    return isAlive(proof) || isSuperseded ? undefined : cause;
  },

  task: {
    ...USUAL_TASK,
    instanceCheck: ({ config }) => ({ every: config.timings.checkWhileDownEvery, isRequired: true }),
    outcomes: { drained: 'freed', restored: 'restored', refused: 'reported' },
  },
};

export function deathOccurrence(state: string | undefined, instance: Instance | undefined): string {
  return `${state}-${instance?.launchedAt ?? 0}`;
}

/** Our out-of-service taint stays until EC2 says that the instance is up, or somebody has used `undo`. */
export function keepsTaint(node: Node, causes: readonly Cause[], { proof }: Snapshot): boolean {
  const wasUndone = causes.some((cause) => isDeath(cause) && cause.state === 'undone');
  return node.taints.some(isOurTaint) && !isAlive(proof) && !wasUndone;
}

/** Whether the instance has been down since its node was cordoned, and is now up again. */
export function hasRestarted(node: Node, { proof }: Snapshot): boolean {
  const wasDown = recordedCauses(node).some(isDeath);
  const cordonedAt = node.record?.cordon?.at ?? Number.POSITIVE_INFINITY;
  return isAlive(proof) && (wasDown || (proof?.instance?.launchedAt ?? 0) > cordonedAt);
}
