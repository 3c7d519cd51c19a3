import { identityOf, timeOf, type WireObject } from '../kubernetes/wire.js';
import type { Identity, Machine } from '../model/cluster.js';
import { readMachineRecord } from '../model/record.js';
import { KEYS } from '../names.js';

/**
 * Reads what every kind of Machine keeps in its metadata. `skipKeys` are the annotations that skip its controller's
 * drain.
 */
export function readMachineMetadata(
  wire: WireObject,
  apiVersion: string,
  skipKeys: readonly string[],
): Pick<
  Machine,
  | keyof Identity
  | 'record'
  | 'recordFault'
  | 'apiVersion'
  | 'namespace'
  | 'deletedAt'
  | 'finalizers'
  | 'skipAnnotations'
> {
  const { annotations = {}, namespace, deletionTimestamp, finalizers = [] } = wire.metadata ?? {};
  const identity = identityOf(wire);
  return {
    ...identity,
    ...readMachineRecord(annotations[KEYS.record], identity.uid),
    apiVersion,
    namespace,
    deletedAt: timeOf(deletionTimestamp),
    finalizers,
    skipAnnotations: Object.fromEntries(Object.entries(annotations).filter(([key]) => skipKeys.includes(key))),
  };
}
