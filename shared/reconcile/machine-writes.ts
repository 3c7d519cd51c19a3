import { patchMachine } from '../machines/write.js';
import type { MachineAction } from '../model/decision.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';

/** Says whether the write was made. If the Machine had changed, it is read again, for the caller to decide afresh. */
export async function writeMachine({ kube }: Ports, observer: Observer, action: MachineAction): Promise<boolean> {
  const machine = await patchMachine(kube, action);
  if (machine) observer.machines.put(machine);
  else await observer.machines.refresh();
  return machine !== undefined;
}
