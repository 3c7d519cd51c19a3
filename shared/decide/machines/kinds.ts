import type { Labels, Machine, MachineKindName } from '../../model/cluster.js';
import { OURS, UPSTREAM } from '../../names.js';

/** What differs between the controllers that own instances. The rungs in `rungs.ts` are the same for all. */
export interface MachineKind {
  /** How a target or a blocker names one, as in `machine/NAME`. */
  readonly noun: string;
  /** The controller's own finalizer, which rung 3 removes once the instance and the Node have gone. */
  readonly finalizer: string;
  /** The annotations by which rung 2 tells the controller to skip its own drain. */
  readonly drainSkips: Labels;
}

export const MACHINE_KINDS: Record<MachineKindName, MachineKind> = {
  openshift: {
    noun: 'machine',
    finalizer: UPSTREAM.machineFinalizer,
    drainSkips: { [UPSTREAM.excludeNodeDraining]: OURS },
  },
};

export function kindOf({ kind }: Pick<Machine, 'kind'>): MachineKind {
  return MACHINE_KINDS[kind];
}

export function machineObject(machine: Machine): string {
  return `${kindOf(machine).noun}/${machine.name}`;
}
