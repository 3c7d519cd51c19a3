import { kindOf } from '../decide/facts/machine-kinds.js';
import { admissionRefuser, statusOf, unless } from '../kubernetes/answer.js';
import { type Kube, MERGE_PATCH } from '../kubernetes/client.js';
import type { WireObject } from '../kubernetes/wire.js';
import type { Machine } from '../model/cluster.js';
import type { MachineAction } from '../model/decision.js';
import { writeMachineRecord } from '../model/record.js';
import { CLUSTER_API, KEYS, OURS, SHIELDS, UPSTREAM } from '../names.js';
import { MACHINE_APIS, machinePath } from './apis.js';

type Changes = { annotations?: object; finalizers?: string[]; spec?: object };

/** Each write applies only to the Machine as it was read, and returns undefined if that has changed. */
export function patchMachine(kube: Kube, action: MachineAction): Promise<Machine | undefined> {
  return patchAsRead(kube, action.machine, changesOf(action));
}

/** Sets one of a roll's marks on the Machine, or without the roll's key takes it off. */
export function markMachine(
  kube: Kube,
  machine: Machine,
  mark: 'shield' | 'deleteMark',
  key: string | undefined,
): Promise<Machine | undefined> {
  const deleteFirst = machine.kind === 'openshift' ? UPSTREAM.deleteMachine : CLUSTER_API.deleteMachine;
  const annotation = mark === 'shield' ? SHIELDS.machine : deleteFirst;
  return patchAsRead(kube, machine, { annotations: { [annotation]: key ? `${OURS}/${key}` : null } });
}

async function patchAsRead(kube: Kube, machine: Machine, { spec, ...metadata }: Changes): Promise<Machine | undefined> {
  const patch = { metadata: { ...metadata, resourceVersion: machine.version }, spec };
  const path = machinePath(machine.kind, machine.apiVersion, machine);
  const written = await kube.patch<WireObject>(path, patch).catch(unless(404, 409));
  return written && MACHINE_APIS[machine.kind].read(written, machine.apiVersion);
}

function changesOf(action: MachineAction): Changes {
  const { machine } = action;
  switch (action.kind) {
    case 'remove-finalizer':
      return { finalizers: machine.finalizers.filter((each) => each !== kindOf(machine).finalizer) };
    case 'add-hook':
    case 'remove-hook':
      return MACHINE_APIS[machine.kind].hookPatch(machine, action.kind === 'add-hook');
    case 'update-machine':
      return {
        annotations: {
          [KEYS.record]: action.record ? writeMachineRecord(action.record) : null,
          ...action.skipAnnotations,
        },
      };
  }
}

/**
 * Whether it is the Machine's own webhook that has denied a write. Anybody else's refusal, or a webhook that is down,
 * says nothing about whether the Machine validates.
 */
export function isValidationRefusal(message: string): boolean {
  return /^admission webhook "validation\.machine\.(machine\.openshift|cluster\.x-k8s)\.io" denied/.test(message);
}

/** The message of a webhook that refuses writes to this Machine, if there is one. It finds out by a dry run. */
export async function findWebhookRefusal(kube: Kube, machine: Machine): Promise<string | undefined> {
  const answer = await kube.send({
    method: 'PATCH',
    path: `${machinePath(machine.kind, machine.apiVersion, machine)}?dryRun=All`,
    body: { metadata: { annotations: { [`${OURS}/probe`]: 'true' } } },
    contentType: MERGE_PATCH,
  });
  const refuser = admissionRefuser(answer);
  return refuser && refuser !== 'policy' ? statusOf(answer).message : undefined;
}
