import { machineObject } from '../decide/facts/machine-kinds.js';
import { about, instanceOf, nameOf, type Subject } from '../decide/facts/subject.js';
import { machineRecord } from '../decide/index.js';
import { BadInput, Refused } from '../errors.js';
import type { Request } from '../events/request.js';
import { ApiFailure } from '../kubernetes/answer.js';
import { isValidationRefusal } from '../machines/write.js';
import type { Blocker } from '../model/blocker.js';
import type { Machine } from '../model/cluster.js';
import type { MachineRecord } from '../model/record.js';
import { plainResult } from '../model/result.js';
import { referenceTo, referenceToMachine, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { quoted } from '../printable.js';
import { writeMachine } from '../reconcile/machine-writes.js';
import { outOfReach } from '../targets/pairing.js';
import { whyNotFinish } from '../targets/refusals.js';
import { type Accepted, loadTargets, refused } from './targets.js';

/**
 * Finds the one target of `finish`. If the result has no Machine, its Node names one that cannot be read from this
 * cluster.
 */
export async function loadFinishTarget(observer: Observer, { targets }: Request): Promise<Subject> {
  await observer.load({ withMachines: true });
  const acting = observer.machines.items;
  const [name] = targets.map((target) => target.trim().replace(/^.*\//, ''));
  const isKnown = observer.subjects().some(({ node, machine }) => node?.name === name || machine?.name === name);
  if (!isKnown && observer.machines.all.some((machine) => machine.name === name && !acting.includes(machine))) {
    throw new Refused(`The Machine ${quoted(name)} belongs to another cluster, whose pods cannot be seen from here.`);
  }
  const [target = {}] = await loadTargets(observer, { targets });
  if (!target.machine && !outOfReach(target.node, undefined)) {
    throw new BadInput(`${nameOf(target)} has no Machine to finish. To empty it, use drain.`);
  }
  return target;
}

export function requestedRecord(machine: Machine, { force, takeOver }: Request, now: number): MachineRecord {
  return machineRecord(machine, {
    requestedAt: now,
    force: force || undefined,
    takeOver: takeOver || undefined,
    undone: undefined,
  });
}

/** Puts the request on the Machine first, so that a sweep can go on from there if this runner dies. */
export async function requestFinish(ports: Ports, observer: Observer, request: Request): Promise<Accepted> {
  const target = await loadFinishTarget(observer, request);
  const unreachable = outOfReach(target.node, target.machine);
  if (!target.machine) {
    const snapshot = observer.snapshot(target);
    return { results: unreachable ? [refused(nameOf(target), about(snapshot, unreachable), snapshot)] : [], tasks: [] };
  }
  const { name } = target.machine;
  for (;;) {
    const subject = observer.find({ machine: target.machine });
    const { node, machine } = subject;
    if (!machine) return { results: [plainResult(name, 'finished')], tasks: [] };
    const snapshot = observer.snapshot(subject);
    const blocker = whyNotFinish(machine, snapshot);
    if (blocker) return { results: [refused(name, blocker, snapshot)], tasks: [] };

    const { now } = snapshot;
    const task: Task = {
      version: 1,
      cause: 'stuck-machine',
      occurrence: machine.uid,
      since: now,
      isNew: true,
      instanceId: instanceOf(subject),
      node: referenceTo(node),
      machine: referenceToMachine(machine),
    };
    try {
      const record = requestedRecord(machine, request, now);
      if (!(await writeMachine(ports, observer, { kind: 'update-machine', machine, record }))) continue;
    } catch (error) {
      if (!(error instanceof ApiFailure && error.isFromAdmission)) throw error;
      if (machine.hasOurHook && isValidationRefusal(error.said)) {
        // Our hook traps this Machine, and its own cause ends it. That cause is on the Node, and can hold `--force`.
        const [kind, force] = ['machine-deletion', request.force || undefined] as const;
        const incoming = { kind, occurrence: machine.uid, state: 'open', since: now, force } as const;
        return { results: [], tasks: [{ ...task, cause: kind, incoming, whole: true }] };
      }
      const unwritable: Blocker = {
        kind: 'machine-unwritable',
        message: error.said,
        object: machineObject(machine),
        since: now,
      };
      return { results: [{ ...refused(name, unwritable, snapshot), outcome: 'blocked' }], tasks: [] };
    }
    return { results: [], tasks: [task] };
  }
}
