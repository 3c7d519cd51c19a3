import { machineRecord } from '../../decide/machine.js';
import { about, brake, machineRefusal, standstill } from '../../decide/rules.js';
import { instanceOf, nameOf } from '../../decide/targets.js';
import { BadInput } from '../../errors.js';
import type { Request } from '../../events/request.js';
import type { Blocker } from '../../model/blocker.js';
import { type Job, referenceTo } from '../../model/job.js';
import { plainResult } from '../../model/result.js';
import { updateMachine } from '../../openshift/machines.js';
import type { Observer } from '../observer.js';
import type { Ports } from '../ports.js';
import { type Accepted, loadTargets, refused } from './subjects.js';

/** Puts the request on the Machine first, so that a sweep can go on from there if this runner dies. */
export async function requestFinish({ kube }: Ports, observer: Observer, request: Request): Promise<Accepted> {
  await observer.load({ withMachines: true });
  const [target = {}] = await loadTargets(observer, request.targets);
  if (!target.machine) throw new BadInput(`${nameOf(target)} has no Machine to finish. To empty it, use drain.`);
  const { name } = target.machine;
  for (;;) {
    const subject = observer.find({ machine: target.machine });
    const { node, machine } = subject;
    if (!machine) return { results: [plainResult(name, 'finished')], jobs: [] };
    const snapshot = observer.snapshot(subject);
    const reason = machineRefusal(machine, node);
    const notDeleting: Blocker = { kind: 'not-deleting', object: `machine/${name}`, since: snapshot.now };
    const blocker =
      standstill(snapshot) ??
      (reason && about(snapshot, reason)) ??
      (machine.deletedAt === undefined ? notDeleting : brake(snapshot));
    if (blocker) return { results: [refused(name, blocker, snapshot)], jobs: [] };

    const { now } = snapshot;
    const options = { force: request.force || undefined, takeOver: request.takeOver || undefined, undone: undefined };
    const written = await updateMachine(kube, machine, machineRecord(machine, { requestedAt: now, ...options }));
    if (written) {
      observer.machines.put(written);
      const references = { instanceId: instanceOf(subject), node: referenceTo(node), machine: referenceTo(machine) };
      const job: Job = {
        version: 1,
        cause: 'stuck-machine',
        occurrence: machine.uid,
        since: now,
        isNew: true,
        ...references,
      };
      return { results: [], jobs: [job] };
    }
    await observer.machines.refresh();
  }
}
