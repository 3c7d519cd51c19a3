import pLimit from 'p-limit';
import { machineObject } from '../decide/facts/machine-kinds.js';
import { mayWrite } from '../decide/facts/pause.js';
import { isStaleTwin } from '../decide/facts/twins.js';
import { deservesHook, lettingGo } from '../decide/index.js';
import { Failure, isTransient, messageOf } from '../errors.js';
import { ApiFailure } from '../kubernetes/answer.js';
import { setNodeFinalizer } from '../kubernetes/nodes.js';
import { isValidationRefusal, patchMachine } from '../machines/write.js';
import {
  type Action,
  type FinalizerAction,
  isMachineAction,
  type MachineAction,
  machineOf,
  type Snapshot,
} from '../model/decision.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { counted } from '../printable.js';
import { emptyReport, type GuardOptions, type GuardReport, mayGuard } from './report.js';

const MOST_AT_ONCE = 8;

/**
 * Keeps our pre-drain hook on every live worker Machine. It also removes our hook and our Node finalizer when their
 * time is up.
 */
export async function keepMachineHooks(
  ports: Ports,
  observer: Observer,
  options: GuardOptions = {},
): Promise<GuardReport> {
  const report = emptyReport();
  const base = observer.snapshot();
  const writes = observer.subjects().flatMap((subject) => {
    const snapshot = { ...base, ...observer.partsOf(subject) };
    // Of two Nodes of one instance, the live one decides about the Machine.
    const own = subject.node && isStaleTwin(subject.node, base.nodes) ? { ...snapshot, machine: undefined } : snapshot;
    const action = options.isRemoving ? removal(own) : (lettingGo(own) ?? addition(own));
    // A hook that must keep the Node for its volumes first is removed by its task, which stays to free them.
    if (!action || action.kind === 'add-node-finalizer') return [];
    return [{ action, isAllowed: action.kind === 'add-hook' ? mayGuard(snapshot, options) : !options.isDry }];
  });

  const done: (MachineAction | FinalizerAction)[] = [];
  await pLimit(MOST_AT_ONCE).map(
    writes.filter(({ isAllowed }) => isAllowed),
    async ({ action }) => {
      if (action.kind === 'add-hook' && Date.now() >= (options.until ?? Number.POSITIVE_INFINITY)) return;
      try {
        const write = isMachineAction(action) ? patchMachine(ports.kube, action) : setNodeFinalizer(ports.kube, action);
        const written = await write;
        if (!written) throw new Failure('it has changed meanwhile', true);
        if ('kind' in written) observer.machines.put(written);
        else observer.nodes.put(written);
        done.push(action);
      } catch (error) {
        // The task of a deleting Machine that no longer validates ends it without this write.
        const isDeleting = isMachineAction(action) && action.machine.deletedAt !== undefined && !options.isRemoving;
        if (isDeleting && mayWrite(base) && error instanceof ApiFailure && isValidationRefusal(error.said)) return;
        if (isTransient(error)) report.passingFailure = error;
        const object = isMachineAction(action) ? machineObject(action.machine) : `node/${action.node.name}`;
        report.problems.push(`Cannot ${action.kind.replaceAll('-', ' ')} on ${object}: ${messageOf(error)}`);
      }
    },
  );
  report.changes.push(...describe(done, { add: 'put', remove: 'removed' }));
  const withheld = writes.filter(({ isAllowed }) => !isAllowed).map(({ action }) => action);
  report.notes.push(...describe(withheld, { add: 'would put', remove: 'would remove' }));
  return report;
}

function addition(snapshot: Snapshot): MachineAction | undefined {
  const machine = machineOf(snapshot);
  const isWanted = machine && !machine.hasOurHook && machine.deletedAt === undefined && deservesHook(machine, snapshot);
  return isWanted ? { kind: 'add-hook', machine } : undefined;
}

/** For `uninstall`. Our finalizer on a Node is not removed here, because the undo of that Node removes it. */
function removal(snapshot: Snapshot): MachineAction | undefined {
  const machine = machineOf(snapshot);
  return machine?.hasOurHook ? { kind: 'remove-hook', machine } : undefined;
}

function describe(actions: readonly Action[], verbs: { add: string; remove: string }): string[] {
  const say = (kind: Action['kind'], text: string, noun: string): string[] => {
    const { length } = actions.filter((action) => action.kind === kind);
    return length > 0 ? [`${text} ${counted(length, noun)}`] : [];
  };
  return [
    ...say('add-hook', `${verbs.add} drainward's pre-drain hook on`, 'Machine'),
    ...say('remove-hook', `${verbs.remove} drainward's pre-drain hook from`, 'Machine'),
    ...say('remove-node-finalizer', `${verbs.remove} drainward's finalizer from`, 'Node'),
  ];
}
