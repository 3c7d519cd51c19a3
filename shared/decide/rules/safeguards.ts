import type { Reason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import { machineOf, type Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import { whyNotFence } from '../causes/fence-obstacles.js';
import { policyOf } from '../causes/index.js';
import type { Safeguard } from '../causes/policy.js';
import { whyNotRepair } from '../causes/unhealthy.js';
import { isSingleNode } from '../facts/nodes.js';
import { machineRefusal, whyKindIsOff } from '../machines/refusals.js';
import { asLastNode } from './last-node.js';

const SAFEGUARDS: Record<Safeguard, (node: Node, snapshot: Snapshot, cause: Cause) => Reason | undefined> = {
  repair: whyNotRepair,
  'control-plane': (node) => (node.isControlPlane ? { kind: 'control-plane' } : undefined),
  'last-node': (node, snapshot) => (asLastNode(node, snapshot) === 'refuse' ? { kind: 'last-node' } : undefined),
  hibernation: (_node, { proof }) => (proof?.isHibernating ? { kind: 'hibernating' } : undefined),
  fence(node, snapshot) {
    const why = whyNotFence(node, snapshot);
    return why && { kind: 'not-fenced', why };
  },
  'machine-kind'(_node, snapshot) {
    const machine = machineOf(snapshot);
    return machine && whyKindIsOff(machine, snapshot);
  },
  machine(node, snapshot) {
    const machine = machineOf(snapshot);
    return machine && machineRefusal(machine, node);
  },
};

/** Why a cause is not taken up at all. */
export function whyRefused(cause: Cause, node: Node, snapshot: Snapshot): Reason | undefined {
  if (isSingleNode(snapshot.nodes, snapshot.profile)) return { kind: 'single-node' };
  const safeguards = policyOf(cause).safeguards(snapshot);
  return safeguards.map((safeguard) => SAFEGUARDS[safeguard](node, snapshot, cause)).find((reason) => reason);
}
