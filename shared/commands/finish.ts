import { machineRecord } from '../decide/machines/rungs.js';
import { whyNotFinish } from '../decide/safety.js';
import { instanceOf, nameOf } from '../decide/targets.js';
import { BadInput } from '../errors.js';
import type { Request } from '../events/request.js';
import { plainResult } from '../model/result.js';
import { referenceTo, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { writeMachine } from '../reconcile/machine-writes.js';
import { type Accepted, loadTargets, refused } from './targets.js';

/** Puts the request on the Machine first, so that a sweep can go on from there if this runner dies. */
export async function requestFinish(ports: Ports, observer: Observer, request: Request): Promise<Accepted> {
  await observer.load({ withMachines: true });
  const [target = {}] = await loadTargets(observer, request.targets);
  if (!target.machine) throw new BadInput(`${nameOf(target)} has no Machine to finish. To empty it, use drain.`);
  const { name } = target.machine;
  for (;;) {
    const subject = observer.find({ machine: target.machine });
    const { node, machine } = subject;
    if (!machine) return { results: [plainResult(name, 'finished')], tasks: [] };
    const snapshot = observer.snapshot(subject);
    const blocker = whyNotFinish(machine, snapshot);
    if (blocker) return { results: [refused(name, blocker, snapshot)], tasks: [] };

    const { now } = snapshot;
    const options = { force: request.force || undefined, takeOver: request.takeOver || undefined, undone: undefined };
    const record = machineRecord(machine, { requestedAt: now, ...options });
    if (await writeMachine(ports, observer, { kind: 'update-machine', machine, record })) {
      const references = { instanceId: instanceOf(subject), node: referenceTo(node), machine: referenceTo(machine) };
      const task: Task = {
        version: 1,
        cause: 'stuck-machine',
        occurrence: machine.uid,
        since: now,
        isNew: true,
        ...references,
      };
      return { results: [], tasks: [task] };
    }
  }
}
