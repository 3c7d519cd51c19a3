import { isHook, isOpen, recordedCauses } from '../decide/facts/causes.js';
import { mustStayCordoned } from '../decide/facts/other-drainers.js';
import { podObject } from '../decide/facts/pods.js';
import { about, instanceOf, nameOf, type Subject } from '../decide/facts/subject.js';
import { hookEndsAt, skipAnnotationsBefore, unholdNode } from '../decide/index.js';
import { Failure } from '../errors.js';
import { setDrainConditions } from '../guards/drain-conditions.js';
import { removeRollMarks } from '../guards/roll-marks.js';
import { Accountant } from '../history/accountant.js';
import { patchDetachment } from '../kubernetes/detach.js';
import { updateNode } from '../kubernetes/nodes.js';
import type { Blocker } from '../model/blocker.js';
import type { Machine, Node } from '../model/cluster.js';
import type { NodeUpdate } from '../model/decision.js';
import { unknownMachineFields } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import { referenceIfDeleting, reviewTask } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { explainAll } from '../text/blockers.js';
import { writeFinalizer, writeMachine } from './machine-writes.js';
import { ProgressReporter } from './progress-reporter.js';
import { decideUndo } from './pure/undo.js';

/**
 * Stops the work on a node, and takes back what drainward changed. With `forgets`, even the record of the undo is left
 * out.
 */
export async function undoSubject(
  ports: Ports,
  observer: Observer,
  subject: Subject,
  options: { forgets: boolean },
): Promise<Result> {
  const target = nameOf(subject);
  const hasUnmarked = await removeRollMarks(ports, observer, subject);
  const hasChangedMachine = await undoMachine(ports, observer, subject, options.forgets);
  const isMachineDeleting = subject.machine?.deletedAt !== undefined;
  const hasChangedNode = await undoNode(ports, observer, subject, { ...options, isMachineDeleting });
  const hasPutBack = await putBackAll(ports, observer, subject.node);
  const hook = recordedCauses(subject.node).filter(isOpen).find(isHook);
  const snapshot = observer.snapshot(subject);
  const notes: Blocker[] = hook ? [about(snapshot, { kind: 'hook-held', until: hook.deadline ?? snapshot.now })] : [];
  const until = options.forgets ? undefined : hookEndsAt(subject.machine, snapshot);
  if (until !== undefined) notes.push(about(snapshot, { kind: 'machine-hook-held', until }));
  if (subject.node?.isCordoned && mustStayCordoned(subject.node, { isMachineDeleting }))
    notes.push(about(snapshot, { kind: 'stays-cordoned' }));
  const outcome = hasUnmarked || hasChangedMachine || hasChangedNode || hasPutBack ? 'restored' : 'nothing';
  return {
    ...plainResult(target, outcome),
    instanceId: instanceOf(subject),
    notes: explainAll(notes, snapshot, target),
  };
}

/**
 * Gives the node's detached pods back to their ReplicaSets. Call it after the record has been changed, or a runner
 * could detach them again.
 */
export async function putBackAll(ports: Ports, observer: Observer, node: Node | undefined): Promise<boolean> {
  if (!node) return false;
  const reporter = new ProgressReporter(ports, { target: node.name });
  for (;;) {
    await observer.pods(node.name).refresh();
    const pods = observer.podsOn(node.name).filter(({ detached, deletion }) => detached && !deletion);
    if (pods.length === 0) return reporter.hasActed;
    for (const pod of pods) {
      const action = { kind: 'put-back', pod } as const;
      const written = await patchDetachment(ports.kube, action);
      if (written?.detached)
        throw new Failure(`Something keeps ${podObject(pod)} from being given back to its ReplicaSet.`);
      if (written) reporter.surged(action);
    }
  }
}

async function undoMachine(ports: Ports, observer: Observer, subject: Subject, forgets: boolean): Promise<boolean> {
  for (;;) {
    const machine = subject.machine && observer.machines.get(subject.machine.uid);
    if (!machine) return false;
    const isKept = !forgets && machine.deletedAt !== undefined;
    if (isKept ? machine.record?.undone : !machine.record && !machine.recordFault) return false;
    const record = isKept
      ? { ...unknownMachineFields(machine.record), version: 1, uid: machine.uid, undone: true }
      : undefined;
    if (
      await writeMachine(ports, observer, {
        kind: 'update-machine',
        machine,
        record,
        skipAnnotations: skipAnnotationsBefore(machine),
      })
    )
      return true;
  }
}

async function undoNode(
  ports: Ports,
  observer: Observer,
  subject: Subject,
  options: { forgets: boolean; isMachineDeleting: boolean },
): Promise<boolean> {
  for (;;) {
    const node = subject.node && observer.nodes.get(subject.node.uid);
    const unhold = unholdNode(node);
    if (unhold) {
      await writeFinalizer(ports, observer, unhold);
      continue;
    }
    const update = node && decideUndo(node, options);
    if (!update) return false;
    if (await writeAndTell(ports, observer, update, { machine: subject.machine, forgets: options.forgets }))
      return true;
  }
}

/** Makes a write that puts a node back, and reports it. If the Node had changed, it is read again instead. */
export async function writeAndTell(
  ports: Ports,
  observer: Observer,
  update: NodeUpdate,
  { machine, forgets }: { machine?: Machine; forgets?: boolean } = {},
): Promise<boolean> {
  const { node } = update;
  const written = await updateNode(ports.kube, update);
  if (!written) {
    await observer.reread(node);
    return false;
  }
  observer.nodes.put(written);
  const snapshot = observer.snapshot({ node, instanceId: node.instanceId });
  const accountant = new Accountant(ports, undefined);
  if (!forgets) accountant.look({ ...reviewTask(node, snapshot.now), machine: referenceIfDeleting(machine) }, snapshot);
  const reporter = new ProgressReporter(ports, { target: node.name }, { accountant });
  reporter.updated(snapshot, update);
  await Promise.all([reporter.settle(), accountant.close('restored'), setDrainConditions(ports, observer, node)]);
  return true;
}
