import { isNotSetUp } from '../aws/calls.js';
import { isHook, isOpen, recordedCauses } from '../decide/facts/causes.js';
import { hasExited, isNodeService } from '../decide/facts/pods.js';
import { instanceOf, nameOf, type Subject } from '../decide/facts/subject.js';
import { isStaleTwin } from '../decide/facts/twins.js';
import {
  decide,
  endOfJobs,
  hookOccurrence,
  isDue,
  isStuck,
  lettingGo,
  mayBeFenced,
  mayBePressing,
  newsIn,
  policyOf,
  recordFaultNotes,
  underControllerTerms,
  waitingSince,
  whyNotFence,
} from '../decide/index.js';
import { messageOf } from '../errors.js';
import { groupBy } from '../group.js';
import { listReadiness } from '../kubernetes/unready.js';
import type { Explained } from '../model/blocker.js';
import { machineOf, NO_CONTENTS, type Snapshot } from '../model/decision.js';
import { CAUSE_KINDS, type Cause } from '../model/record.js';
import { referenceIfDeleting, referenceTo } from '../model/task.js';
import { type Hint, LISTED } from '../model/trigger.js';
import { noteHiddenInstances } from '../observe/hidden-instances.js';
import { findInvalidMachines } from '../observe/invalid-machines.js';
import { decidingAfresh, type Observer, observing } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { proofOf } from '../observe/pure/proof.js';
import { withStorage } from '../observe/storage.js';
import { findExtras } from '../owners/extras.js';
import { explainAll } from '../text/blockers.js';
import { SECOND } from '../time.js';
import { allInOrder, within } from '../wait.js';
import { type Fleet, readFleet } from './fleet.js';
import { hintsForLostNodes, reportAwsMachines } from './leftovers.js';
import { readScheduled, type Scheduled } from './maintenance.js';

/** A Machine webhook that hangs must not keep the sweep from the rest of its work. */
const WEBHOOK_WAIT = 10 * SECOND;
/** A cluster with no more Nodes than this is scanned whole so soon that nothing need go first. */
export const SCANNED_SOON = 100;
/** Each of them costs a request. The others wait for the whole scan. */
const MOST_URGENT = 50;

export interface Scan {
  readonly scheduled: Scheduled[];
  readonly hints: Hint[];
  /** The work that is only reported. Intake says what it would have done about each. */
  readonly heldBack: Hint[];
  /** What is only reported. */
  readonly findings: Explained[];
  readonly notes: string[];
  readonly problems: string[];
  /** How long each remediation with work left has had it. */
  readonly ages: number[];
}

const emptyScan = (): Scan => ({
  scheduled: [],
  hints: [],
  heldBack: [],
  findings: [],
  notes: [],
  problems: [],
  ages: [],
});

/**
 * Finds a large cluster's dead instances, whose pods and volumes would otherwise wait for the whole scan. It reads
 * little more than the Nodes that are not Ready. Intake judges each hint again, so a partial view does no harm.
 */
export async function scanUrgent(ports: Ports): Promise<Hint[]> {
  const all = await listReadiness(ports.kube);
  const names = all.flatMap(({ name, isReady }) => (isReady ? [] : name));
  if (all.length <= SCANNED_SOON || names.length === 0) return [];
  return observing(ports, async (observer) => {
    observer.focusOn(names.slice(0, MOST_URGENT), { includesCordoned: false });
    await observer.load({ withMachines: false });
    const [base, result] = [observer.snapshot(), emptyScan()];
    const ids = base.nodes.flatMap(({ instanceId }) => instanceId ?? []);
    const instances = await (await ports.aws.ec2()).byIds(ids, ports.signal);
    const fleet: Fleet = { instances, memberships: new Map(), waiting: new Set(), problems: [] };
    // Most of the nodes in this view may be down, although most of the cluster's are not.
    const isAwake = names.length <= all.length / 2;
    for (const node of base.nodes.filter(({ instanceId = '' }) => instances.has(instanceId))) {
      const { proof, ...rest } = withFleet({ ...base, node, instanceId: node.instanceId }, { node }, fleet);
      const snapshot = { ...rest, proof: proof && isAwake ? { ...proof, isHibernating: false } : proof };
      inspect({ node }, snapshot, fleet, result, false);
    }
    return result.hints.filter(({ cause }) => cause === 'dead-instance');
  });
}

/** Finds the work that sends no event, or whose event was lost. It changes no node, and asks in bulk. */
export async function scan(ports: Ports, observer: Observer): Promise<Scan> {
  await observer.load({ withMachines: true });
  const result = emptyScan();
  const subjects = observer.subjects();
  const fleet: Fleet = { memberships: new Map(), waiting: new Set(), problems: result.problems };
  const unchecked =
    (what: string) =>
    (error: unknown): undefined =>
      void (isNotSetUp(error) ? result.notes : result.problems).push(`${what} were not checked: ${messageOf(error)}`);
  const [invalid, lost = [], awsMachines = [], extras = [], listed = []] = await Promise.all([
    within(WEBHOOK_WAIT, findInvalidMachines(ports.kube, observer).catch(unchecked('the Machines with our hook'))),
    hintsForLostNodes(ports, observer).catch(unchecked('the volumes of deleted Nodes')),
    reportAwsMachines(ports, observer).catch(unchecked('AWSMachines')),
    findExtras(ports).catch(unchecked('the rolls')),
    readScheduled(ports, observer.nodes.items).catch((error: unknown) => {
      // They only back up AWS Health, unless they are to be moved. The lack of all AWS is said once, of the instances.
      if (ports.config.rescheduleMaintenance) unchecked("EC2's scheduled events")(error);
      else if (!isNotSetUp(error)) result.notes.push(`EC2's scheduled events were not checked: ${messageOf(error)}`);
    }),
    readFleet(ports, observer, subjects, fleet).catch(unchecked('instances and hooks')),
  ]);
  result.findings.push(...awsMachines, ...extras);
  result.scheduled.push(...listed);
  const events = groupBy(listed, ({ node }) => node.uid);

  const { instances, unread } = fleet;
  if (instances) {
    const nodes = subjects.flatMap(({ node }) => node ?? []);
    await decidingAfresh(ports, observer, () =>
      noteHiddenInstances(ports, observer, { nodes, instances, unread }),
    ).catch((error: unknown) => result.problems.push(`Cannot store which instances EC2 hides: ${messageOf(error)}`));
  }
  const base = observer.snapshot();
  for (const subject of subjects) {
    try {
      const refusal = invalid?.get(subject.machine?.uid ?? '');
      const machineRefusal = refusal && { ...refusal, retryAt: Number.POSITIVE_INFINITY, isInvalid: true };
      const own = events.get(subject.node?.uid ?? '')?.map(({ event }) => event);
      const incoming = (own && subject.node && newsIn(own, subject.node, base.now)) ?? [];
      const parts = { ...observer.partsOf(subject), machineRefusal, incoming: [incoming].flat() };
      const snapshot = withFleet({ ...base, ...parts }, subject, fleet);
      if (refusal) result.findings.push(...explainAll([refusal], snapshot, nameOf(subject)));
      // The task reads the same, and reports a failure.
      const isAwaited = await waitsOnPurpose(observer, snapshot).catch(() => false);
      inspect(subject, await withPods(ports, observer, snapshot, result), fleet, result, isAwaited);
    } catch (error) {
      result.problems.push(`Cannot judge ${nameOf(subject)}: ${messageOf(error)}`);
    }
  }
  const hinted = new Set(result.hints.map(({ instanceId }) => instanceId));
  result.hints.push(...lost.filter(({ instanceId }) => !hinted.has(instanceId)));
  const known = new Set(subjects.map(instanceOf));
  for (const instanceId of [...fleet.waiting].filter((id) => !known.has(id))) {
    result.hints.push({ cause: 'hook', occurrence: hookOccurrence(fleet.instances?.get(instanceId)), instanceId });
  }
  return result;
}

function withFleet(base: Snapshot, { node, machine }: Subject, { instances, unread, memberships }: Fleet): Snapshot {
  const { now, nodes, instanceId, state } = base;
  const isRead = instances && instanceId && !unread?.has(instanceId);
  return {
    ...base,
    proof: isRead ? proofOf(instanceId, { now, node, machine, nodes, instances, unread, state }) : undefined,
    lifecycleState: memberships.get(instanceId ?? '')?.state,
  };
}

/** Whether it depends on the node's pods if its maintenance can still wait for the calendar, or if its drain is overdue. */
function hangsOnPods(snapshot: Snapshot): boolean {
  const { node, now } = snapshot;
  const open = recordedCauses(node).filter(isOpen);
  const cordon = node?.record?.cordon;
  if (cordon) return now < (endOfJobs(open, cordon, snapshot) ?? 0);
  return open.some((cause) => node && mayBePressing(cause, node, snapshot));
}

/** Reads the pods of the few nodes whose decision needs them, and for a fence the instance's type too. */
async function withPods(ports: Ports, observer: Observer, snapshot: Snapshot, result: Scan): Promise<Snapshot> {
  const { node } = snapshot;
  const mayFence = node && mayBeFenced(snapshot) && !whyNotFence(node, snapshot);
  if (!node || !(mayFence || hangsOnPods(snapshot))) return snapshot;
  try {
    const [proof] = await allInOrder([withStorage(ports, snapshot), observer.pods(node.name).load()]);
    return { ...snapshot, proof, contents: { ...NO_CONTENTS, pods: observer.podsOn(node.name) } };
  } catch (error) {
    result.problems.push(`Cannot tell whether to ${mayFence ? 'fence' : 'drain'} ${node.name}: ${messageOf(error)}`);
    return snapshot;
  }
}

/** Whether the controller of a deleting Machine waits for one of its pods on purpose. OpenShift's never does. */
async function waitsOnPurpose(observer: Observer, snapshot: Snapshot): Promise<boolean> {
  const { node } = snapshot;
  const machine = machineOf(snapshot);
  if (!node || !machine || machine.kind === 'openshift' || !isStuck(machine, snapshot)) return false;
  await allInOrder([observer.pods(node.name).load(), observer.machines.loadDrainRules()]);
  const { contents } = underControllerTerms({ ...snapshot, contents: observer.contents(node.name) });
  return contents?.pods.some((pod) => pod.awaited && !pod.deletion && !hasExited(pod)) === true;
}

function inspect(subject: Subject, snapshot: Snapshot, fleet: Fleet, result: Scan, isAwaited: boolean): void {
  const { node, machine } = subject;
  const { now, instanceId } = snapshot;
  const { instances } = fleet;
  const { actions, blockers, notes, unfinished, causes, pods, drain } = decide(snapshot);
  // Removing our Machine hook or our finalizer needs no task, because a guard does that.
  const hasWork = unfinished.length > 0 || (actions.length > 0 && !lettingGo(snapshot));
  const pauses = blockers.filter(({ kind }) => kind === 'paused' || kind === 'record');
  // A storm is reported once, with the first of its nodes.
  const isStormTold =
    notes.some(({ kind }) => kind === 'storm') && result.findings.some(({ kind }) => kind === 'storm');
  const said = [
    ...notes.filter(({ kind }) => kind !== 'out-of-scope' && !(kind === 'storm' && isStormTold)),
    ...pauses,
  ];
  result.findings.push(...explainAll([...said, ...recordFaultNotes(snapshot, said)], snapshot, nameOf(subject)));

  const open = causes.filter((cause) => isOpen(cause) && isDue(cause, snapshot) && unfinished.includes(cause.kind));
  // A deliberate wait is not stuck, so it sets off no alarm however long it lasts.
  const ageing = open.filter((cause) => !(isAwaited && policyOf(cause).followsMachine));
  const { jobsEndAt = 0 } = drain?.options ?? {};
  const hasOthers = pods.leaving.some((pod) => pod.owner?.kind !== 'Job' && !isNodeService(pod));
  const since = Math.max(Math.min(...ageing.map((cause) => waitingSince(cause, snapshot))), hasOthers ? 0 : jobsEndAt);
  if (ageing.length > 0) result.ages.push(Math.max(0, now - since));

  const reference = {
    instanceId,
    node: referenceTo(node),
    machine: referenceIfDeleting(machine),
  };
  const isReported = ({ kind }: Cause): boolean =>
    said.some(
      (note) =>
        (note.kind === 'report-mode' && (note.cause ?? kind) === kind) ||
        (note.kind === 'storm' && kind === 'unhealthy'),
    ) && !notes.some((note) => note.kind === 'out-of-scope' && note.cause === kind);
  const reported = causes.filter((cause) => isOpen(cause) && isReported(cause) && policyOf(cause).find(snapshot));
  result.heldBack.push(...reported.map(({ kind, occurrence }) => ({ cause: kind, occurrence, ...reference })));
  const occurrence = hookOccurrence(instances?.get(instanceId ?? ''));
  const isReleased = node?.record?.causes.some(
    (it) => isHook(it) && it.state === 'drained' && it.occurrence === occurrence,
  );
  if (instanceId && fleet.waiting.has(instanceId) && !isReleased && !(node && isStaleTwin(node, snapshot.nodes))) {
    result.hints.push({ cause: 'hook', occurrence, ...reference });
  } else if (pauses.length === 0 && hasWork) {
    const [urgent] = open.toSorted((a, b) => CAUSE_KINDS.indexOf(a.kind) - CAUSE_KINDS.indexOf(b.kind));
    const listed = snapshot.incoming[0];
    // News from EC2's list has a hint of its own, or an execution that runs for the same cause would hide it.
    if (listed) result.hints.push({ cause: listed.kind, occurrence: LISTED, ...reference });
    if (!listed || (urgent && urgent.kind !== listed.kind))
      result.hints.push({ cause: urgent?.kind ?? 'review', occurrence: urgent?.occurrence ?? 'review', ...reference });
  }
}
