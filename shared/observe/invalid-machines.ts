import pLimit from 'p-limit';
import { machineObject } from '../decide/facts/machine-kinds.js';
import { deservesHook } from '../decide/index.js';
import { groupBy } from '../group.js';
import type { Kube } from '../kubernetes/client.js';
import { findWebhookRefusal, isValidationRefusal } from '../machines/write.js';
import type { Blocker } from '../model/blocker.js';
import type { Machine } from '../model/cluster.js';
import type { Observer } from './observer.js';

const MOST_AT_ONCE = 8;

export type InvalidMachine = Extract<Blocker, { kind: 'machine-invalid' }>;

/**
 * By UID, the Machines from which our hook could not be removed, because they no longer validate. Machines with the
 * same spec get the same answer, so one dry run does for all of them. A deleting Machine with a Node is left out,
 * because its drain finds that out.
 */
export async function findInvalidMachines(kube: Kube, observer: Observer): Promise<Map<string, InvalidMachine>> {
  const base = observer.snapshot();
  const hooked = observer
    .subjects()
    .flatMap(({ node, machine }) =>
      machine?.hasOurHook && (machine.deletedAt === undefined ? deservesHook(machine, { ...base, node }) : !node)
        ? [machine]
        : [],
    );
  const invalid = new Map<string, InvalidMachine>();
  const probe = async (alike: readonly Machine[]): Promise<void> => {
    const message = alike[0] && (await findWebhookRefusal(kube, alike[0]));
    if (!message || !isValidationRefusal(message)) return;
    for (const machine of alike)
      invalid.set(machine.uid, { kind: 'machine-invalid', message, object: machineObject(machine), since: base.now });
  };
  await pLimit(MOST_AT_ONCE).map(groupBy(hooked, ({ specKey, uid }) => specKey ?? uid).values(), probe);
  return invalid;
}
