import { isNotSetUp } from '../aws/calls.js';
import { type Ec2, MOST_FILTER_VALUES, type Reading } from '../aws/ec2.js';
import { mayBeFenced } from '../decide/causes/fence.js';
import { hookOccurrence, isHook } from '../decide/causes/hook.js';
import { isDue, policyOf } from '../decide/causes/index.js';
import { isOpen } from '../decide/causes/states.js';
import { whyNotFence } from '../decide/fencing.js';
import { lettingGo } from '../decide/machines/letting-go.js';
import { proofOf } from '../decide/proof.js';
import { decide } from '../decide/remediation.js';
import { recordFaultNotes } from '../decide/safety.js';
import { instanceOf, nameOf, placesOf, type Subject } from '../decide/targets.js';
import { Failure, messageOf } from '../errors.js';
import type { Explained } from '../model/blocker.js';
import type { Profile } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import { NO_CONTENTS } from '../model/decision.js';
import type { Instance, Membership } from '../model/instance.js';
import type { Cause } from '../model/record.js';
import { CAUSE_KINDS } from '../model/record.js';
import { referenceIfDeleting, referenceTo } from '../model/task.js';
import type { Hint } from '../model/trigger.js';
import type { Observer } from '../observe/observer.js';
import { commonCluster } from '../observe/ownership.js';
import type { Ports } from '../observe/ports.js';
import { withStorage } from '../observe/storage.js';
import { counted } from '../printable.js';
import { explainAll } from '../text/blockers.js';
import { allInOrder } from '../wait.js';

export interface Scan {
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

interface Fleet {
  instances?: Map<string, Instance>;
  /** The instances of zones for which EC2 gave no answer. */
  unread?: ReadonlySet<string>;
  memberships: Map<string, Membership>;
  /** The instances that may be waiting for our hook. */
  waiting: Set<string>;
}

/** Finds the work that sends no event, or whose event was lost. It writes nothing, and asks in bulk. */
export async function scan(ports: Ports, observer: Observer): Promise<Scan> {
  await observer.load({ withMachines: true });
  const result: Scan = { hints: [], heldBack: [], findings: [], notes: [], problems: [], ages: [] };
  const subjects = observer.subjects();
  const fleet: Fleet = { memberships: new Map(), waiting: new Set() };
  await readFleet(ports, observer, subjects, fleet).catch((error: unknown) => {
    const text = `instances and hooks were not checked: ${messageOf(error)}`;
    (isNotSetUp(error) ? result.notes : result.problems).push(text);
  });

  const base = observer.snapshot();
  for (const subject of subjects) {
    try {
      const snapshot = withFleet({ ...base, ...observer.partsOf(subject) }, subject, fleet);
      inspect(subject, await forFencing(ports, observer, snapshot, result), fleet, result);
    } catch (error) {
      result.problems.push(`Cannot judge ${nameOf(subject)}: ${messageOf(error)}`);
    }
  }
  const known = new Set(subjects.map(instanceOf));
  for (const instanceId of [...fleet.waiting].filter((id) => !known.has(id))) {
    result.hints.push({ cause: 'hook', occurrence: hookOccurrence(fleet.instances?.get(instanceId)), instanceId });
  }
  return result;
}

/** Fills `fleet` step by step, so that what was learnt before a failure is used. */
async function readFleet(ports: Ports, observer: Observer, subjects: readonly Subject[], fleet: Fleet): Promise<void> {
  const { aws, config, signal } = ports;
  const ids = subjects.flatMap((subject) => instanceOf(subject) ?? []);
  if (ids.length === 0) return;
  const [ec2, autoScaling] = await Promise.all([aws.ec2(), aws.autoScaling()]);
  const { instances, unread, failure } = await readInstances(ec2, observer.snapshot().profile, subjects, signal);
  Object.assign(fleet, { instances, unread });

  const memberships = await autoScaling.memberships([...ids, ...instances.keys()], signal);
  fleet.memberships = new Map(memberships.map((membership) => [membership.instanceId, membership]));
  const waiting = memberships.filter(({ state }) => /^(Warmed:)?Terminating:Wait$|^Warmed:Pending:Wait$/.test(state));
  for (const group of new Set(waiting.map((membership) => membership.group))) {
    const hooks = await autoScaling.hooks(group, signal);
    if (!hooks.some(({ name, isForTermination }) => name === config.hookName && isForTermination)) continue;
    for (const membership of waiting) if (membership.group === group) fleet.waiting.add(membership.instanceId);
  }
  if (failure && unread.size === 0) throw failure;
  if (failure)
    throw new Failure(
      `that is so for ${counted(unread.size, 'instance')} whose zone does not answer, and for those with no Node. ${messageOf(failure)}`,
    );
}

/** The instances of the Nodes and Machines, and any other that is tagged for the cluster. */
async function readInstances(
  ec2: Ec2,
  profile: Profile,
  subjects: readonly Subject[],
  signal: AbortSignal,
): Promise<Reading> {
  const places = placesOf(subjects);
  // In a large cluster, one query by tag finds nearly all the instances, and only the rest need to be asked for by id.
  const isTagFirst = profile.clusterName && places.length > MOST_FILTER_VALUES;
  const first = isTagFirst ? await ec2.ofCluster(profile.clusterName, signal).catch(() => undefined) : undefined;
  const tagged = new Set(first?.map(({ id }) => id));
  const reading = await ec2.byZone(
    places.filter(({ id }) => !tagged.has(id)),
    signal,
  );
  const clusterName = profile.clusterName ?? commonCluster(reading.instances.values());
  try {
    const others = first ?? (clusterName && !reading.failure ? await ec2.ofCluster(clusterName, signal) : []);
    for (const instance of others)
      if (!reading.instances.has(instance.id)) reading.instances.set(instance.id, instance);
    return reading;
  } catch (failure) {
    return { ...reading, failure };
  }
}

function withFleet(base: Snapshot, { node, machine }: Subject, { instances, unread, memberships }: Fleet): Snapshot {
  const { now, nodes, instanceId } = base;
  const isRead = instances && instanceId && !unread?.has(instanceId);
  return {
    ...base,
    proof: isRead ? proofOf(instanceId, { now, node, machine, nodes, instances, unread }) : undefined,
    lifecycleState: memberships.get(instanceId ?? '')?.state,
  };
}

/**
 * Reads what a decision to fence needs: the node's pods and its instance's type. They are read only for a node that may
 * be fenced.
 */
async function forFencing(ports: Ports, observer: Observer, snapshot: Snapshot, result: Scan): Promise<Snapshot> {
  const { node } = snapshot;
  if (!node || !mayBeFenced(snapshot) || whyNotFence(node, snapshot)) return snapshot;
  try {
    const [proof] = await allInOrder([withStorage(ports, snapshot), observer.pods(node.name).load()]);
    return { ...snapshot, proof, contents: { ...NO_CONTENTS, pods: observer.podsOn(node.name) } };
  } catch (error) {
    result.problems.push(`Cannot tell whether to fence ${node.name}: ${messageOf(error)}`);
    return snapshot;
  }
}

function inspect(subject: Subject, snapshot: Snapshot, fleet: Fleet, result: Scan): void {
  const { node, machine } = subject;
  const { now, instanceId } = snapshot;
  const { instances } = fleet;
  const { actions, blockers, notes, unfinished, causes } = decide(snapshot);
  // Removing our Machine hook or our finalizer needs no task, because a guard does that.
  const hasWork = unfinished.length > 0 || (actions.length > 0 && !lettingGo(snapshot));
  const brakes = blockers.filter(({ kind }) => kind === 'paused' || kind === 'record');
  const said = [...notes.filter(({ kind }) => kind !== 'out-of-scope'), ...brakes];
  result.findings.push(...explainAll([...said, ...recordFaultNotes(snapshot, said)], snapshot, nameOf(subject)));

  const open = causes.filter((cause) => isOpen(cause) && isDue(cause, snapshot) && unfinished.includes(cause.kind));
  if (open.length > 0)
    result.ages.push(now - Math.min(...open.map((cause) => policyOf(cause).hasWorkSince(cause, snapshot))));

  const reference = {
    instanceId,
    node: referenceTo(node),
    machine: referenceIfDeleting(machine),
  };
  const isReported = ({ kind }: Cause): boolean =>
    notes.some((note) => note.kind === 'report-mode' && (note.cause ?? kind) === kind) &&
    !notes.some((note) => note.kind === 'out-of-scope' && note.cause === kind);
  const reported = causes.filter((cause) => isOpen(cause) && isReported(cause) && policyOf(cause).find(snapshot));
  result.heldBack.push(...reported.map(({ kind, occurrence }) => ({ cause: kind, occurrence, ...reference })));
  const occurrence = hookOccurrence(instances?.get(instanceId ?? ''));
  const isReleased = node?.record?.causes.some(
    (it) => isHook(it) && it.state === 'drained' && it.occurrence === occurrence,
  );
  if (instanceId && fleet.waiting.has(instanceId) && !isReleased) {
    result.hints.push({ cause: 'hook', occurrence, ...reference });
  } else if (brakes.length === 0 && hasWork) {
    const [urgent] = open.toSorted((a, b) => CAUSE_KINDS.indexOf(a.kind) - CAUSE_KINDS.indexOf(b.kind));
    result.hints.push({ cause: urgent?.kind ?? 'review', occurrence: urgent?.occurrence ?? 'review', ...reference });
  }
}
