import { kindOf } from '../decide/machines/kinds.js';
import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import { pathOf } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import type { MachineAction } from '../model/decision.js';
import { writeMachineRecord } from '../model/record.js';
import { KEYS } from '../names.js';
import { MACHINE_APIS } from './apis.js';

/** Each write applies only to the Machine as it was read, and gives nothing if that has changed. */
export async function patchMachine(kube: Kube, action: MachineAction): Promise<Machine | undefined> {
  const { machine } = action;
  const api = MACHINE_APIS[machine.kind];
  const patch = { metadata: { ...metadataAfter(action), resourceVersion: machine.version } };
  const written = await kube.patch<WireObject>(pathOf(api.resource, machine), patch).catch(unless(404, 409));
  return written && api.read(written);
}

function metadataAfter(action: MachineAction): object {
  const { machine } = action;
  const { finalizer, drainSkips } = kindOf(machine);
  if (action.kind === 'remove-finalizer') return { finalizers: machine.finalizers.filter((it) => it !== finalizer) };
  const { record, skipDrain } = action;
  const isChanged = skipDrain !== undefined && skipDrain !== machine.skipsDrain;
  const skips = isChanged ? Object.entries(drainSkips).map(([key, value]) => [key, skipDrain ? value : null]) : [];
  return { annotations: { [KEYS.record]: record ? writeMachineRecord(record) : null, ...Object.fromEntries(skips) } };
}
