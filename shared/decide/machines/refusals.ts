import type { Reason } from '../../model/blocker.js';
import type { Machine, Node } from '../../model/cluster.js';
import type { Snapshot } from '../../model/decision.js';

/** Why a Machine's deletion is left to others. */
export function machineRefusal(machine: Machine, node: Node | undefined): Reason | undefined {
  if (machine.isControlPlane || node?.isControlPlane) return { kind: 'control-plane' };
  return machine.authority ? { kind: 'cluster-api' } : undefined;
}

/** A kind that is not in `machineKinds` is finished only when a person asks for it. */
export function whyKindIsOff(machine: Machine, { config }: Pick<Snapshot, 'config'>): Reason | undefined {
  const isOn = config.machineKinds.includes(machine.kind) || machine.record?.requestedAt !== undefined;
  return isOn ? undefined : { kind: 'machine-kind-off', machineKind: machine.kind };
}
