import { machineRecord } from '../../decide/machine.js';
import { about } from '../../decide/rules.js';
import { instanceOf, nameOf, type Subject } from '../../decide/targets.js';
import { decideUndo } from '../../decide/undo.js';
import type { Request } from '../../events/request.js';
import { updateNode } from '../../kubernetes/nodes.js';
import type { Blocker } from '../../model/blocker.js';
import { type Job, referenceTo } from '../../model/job.js';
import { plainResult, type Result } from '../../model/result.js';
import { updateMachine } from '../../openshift/machines.js';
import { explainAll } from '../../text/blockers.js';
import { keepMcoGuard } from '../guards/mco.js';
import { Narrator } from '../narrator.js';
import type { Observer } from '../observer.js';
import type { Ports } from '../ports.js';
import { type Accepted, loadTargets, refused } from './subjects.js';

/** Works under the brake too: pausing and then undoing is how a person backs out. */
export async function requestUndo(ports: Ports, observer: Observer, request: Request): Promise<Accepted> {
  const subjects = await loadTargets(observer, request.targets);
  const refusals = subjects.flatMap((subject) => {
    const snapshot = observer.snapshot(subject);
    if (snapshot.profile.mode === 'report')
      return [refused(nameOf(subject), about(snapshot, { kind: 'report-mode' }), snapshot)];
    const isNewer = subject.node?.recordFault === 'newer' || subject.machine?.recordFault === 'newer';
    return isNewer ? [refused(nameOf(subject), about(snapshot, { kind: 'record', fault: 'newer' }), snapshot)] : [];
  });
  if (refusals.length > 0) return { results: refusals, jobs: [] };

  const accepted: Accepted = { results: [], jobs: [] };
  for (const subject of subjects) {
    const result = await undoSubject(ports, observer, subject, { forgets: false });
    const node = subject.node && observer.nodes.get(subject.node.uid);
    const job: Job = {
      version: 1,
      cause: 'review',
      occurrence: 'review',
      since: ports.kube.now(),
      instanceId: instanceOf(subject),
    };
    if (node?.record?.cordon) accepted.jobs.push({ ...job, node: referenceTo(node) });
    else accepted.results.push(result);
  }
  if (subjects.some(({ machine }) => machine?.deletedAt !== undefined)) await keepMcoGuard(ports, observer);
  return accepted;
}

/** With `forgets`, no trace is left, not even that of the undo. */
export async function undoSubject(
  ports: Ports,
  observer: Observer,
  subject: Subject,
  options: { forgets: boolean },
): Promise<Result> {
  const target = nameOf(subject);
  const hasChangedMachine = await undoMachine(ports, observer, subject, options.forgets);
  const hasChangedNode = await undoNode(ports, observer, subject, options);
  const hook = subject.node?.record?.causes.find(({ kind, state }) => kind === 'hook' && state === 'open');
  const snapshot = observer.snapshot(subject);
  const notes: Blocker[] = hook ? [about(snapshot, { kind: 'hook-held', until: hook.deadline ?? snapshot.now })] : [];
  const outcome = hasChangedMachine || hasChangedNode ? 'restored' : 'nothing';
  return {
    ...plainResult(target, outcome),
    instanceId: instanceOf(subject),
    notes: explainAll(notes, snapshot, target),
  };
}

async function undoMachine({ kube }: Ports, observer: Observer, subject: Subject, forgets: boolean): Promise<boolean> {
  for (;;) {
    const machine = subject.machine && observer.machines.get(subject.machine.uid);
    if (!machine) return false;
    const isKept = !forgets && machine.deletedAt !== undefined;
    if (isKept ? machine.record?.undone : !machine.record && !machine.recordFault) return false;
    const record = isKept ? machineRecord({ ...machine, record: undefined }, { undone: true }) : undefined;
    const written = await updateMachine(kube, machine, record, machine.record?.skipsDrain ? false : undefined);
    if (written) {
      observer.machines.put(written);
      return true;
    }
    await observer.machines.refresh();
  }
}

async function undoNode(
  ports: Ports,
  observer: Observer,
  subject: Subject,
  options: { forgets: boolean },
): Promise<boolean> {
  for (;;) {
    const node = subject.node && observer.nodes.get(subject.node.uid);
    const update = node && decideUndo(node, options);
    if (!update) return false;
    const written = await updateNode(ports.kube, update);
    if (written) {
      observer.nodes.put(written);
      const narrator = new Narrator(ports, () => node.name);
      narrator.updated(observer.snapshot({ node }), update);
      await narrator.settle();
      return true;
    }
    await observer.reread(node);
  }
}
