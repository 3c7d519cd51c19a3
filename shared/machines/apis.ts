import type { Resource } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import type { Machine, MachineKindName } from '../model/cluster.js';
import { MACHINE_NAMESPACE } from '../names.js';
import { readMachine } from './openshift.js';

/** Where the API server keeps a kind of Machine, and how to read one. */
export interface MachineApi {
  readonly resource: Resource;
  readonly namespace?: string;
  read(wire: WireObject): Machine;
}

export const MACHINE_APIS: Record<MachineKindName, MachineApi> = {
  openshift: { resource: 'machines', namespace: MACHINE_NAMESPACE, read: readMachine },
};
