import { isDue, policyOf } from '../decide/causes/index.js';
import { isLive } from '../decide/causes/states.js';
import { isStuck } from '../decide/causes/stuck-machine.js';
import { isIgnored } from '../decide/guards/mco.js';
import { isOurTaint } from '../decide/nodes.js';
import { nextRung } from '../decide/plan/next-rung.js';
import { preview } from '../decide/plan/preview.js';
import { podObject } from '../decide/pods.js';
import { brakeOn, recordFaultNotes } from '../decide/safety.js';
import { instanceOf, nameOf, type Subject } from '../decide/targets.js';
import type { Request } from '../events/request.js';
import { unless } from '../kubernetes/answer.js';
import { readClaims } from '../kubernetes/claims.js';
import type { Machine } from '../model/cluster.js';
import type { Decision, Snapshot } from '../model/decision.js';
import type { MachineStatus, Status, SubjectStatus } from '../model/status.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { findDaemonSet, hasAffinity } from '../openshift/mco-affinity.js';
import { isoTime } from '../printable.js';
import { explainAll } from '../text/blockers.js';
import { loadTargets } from './targets.js';

const optionalTime = (time: number | undefined): string | undefined => (time === undefined ? undefined : isoTime(time));

function isOfInterest({ node, machine }: Subject): boolean {
  const isMarked = node?.record?.causes.some(isLive) || node?.record?.cordon || node?.taints.some(isOurTaint);
  return Boolean(isMarked || node?.recordFault || brakeOn({ node }) || machine?.deletedAt !== undefined);
}

/** Reads only the cluster, so it needs no AWS. */
export async function status(ports: Ports, observer: Observer, { targets }: Request): Promise<Status> {
  const [named, daemonSet] = await Promise.all([
    loadTargets(observer, targets),
    findDaemonSet(ports.kube).catch(() => undefined),
  ]);
  const subjects = targets.length > 0 ? named : observer.subjects().filter(isOfInterest);
  observer.expect(subjects.flatMap(({ node }) => node?.name ?? []));
  const { profile, state } = observer.snapshot();
  const affinity = daemonSet && (hasAffinity(daemonSet) ? 'present' : 'missing');
  return {
    cluster: {
      ...profile,
      pausedSince: optionalTime(brakeOn({ state })?.since),
      mcoAffinity: affinity ?? 'not-applicable',
    },
    subjects: await Promise.all(subjects.map((subject) => statusOf(ports, observer, subject))),
  };
}

async function statusOf(ports: Ports, observer: Observer, subject: Subject): Promise<SubjectStatus> {
  const { node, machine } = subject;
  const target = nameOf(subject);
  const actual = await snapshotOf(ports, observer, subject);
  const { decision } = preview({ ...actual, config: { ...actual.config, stuckAfter: Number.NEGATIVE_INFINITY } });
  const notes = [...decision.notes.filter(({ kind }) => kind !== 'record'), ...recordFaultNotes(actual)];
  return {
    target,
    instanceId: instanceOf(subject),
    isCordoned: node?.isCordoned ?? false,
    pausedSince: optionalTime(brakeOn(actual)?.since),
    causes: (node?.record?.causes ?? []).map((cause) => ({
      kind: cause.kind,
      state: cause.state,
      since: isoTime(cause.since),
      beginsAt: isDue(cause, actual) ? undefined : isoTime(policyOf(cause).beginsAt(cause, actual)),
      deadline: optionalTime(cause.deadline),
    })),
    machine: machine && machineStatus(machine, actual, decision),
    blockers: explainAll(
      decision.blockers.filter(({ kind }) => kind !== 'record' && kind !== 'settling'),
      actual,
      target,
    ),
    notes: explainAll(notes, actual, target),
  };
}

async function snapshotOf({ kube }: Ports, observer: Observer, subject: Subject): Promise<Snapshot> {
  const { node, machine = 'none' } = subject;
  const base = observer.snapshot({ node, machine, instanceId: instanceOf(subject), hook: 'open' });
  if (!node) return base;
  await observer.loadContents(node.name);
  const { pods, attachments } = observer.contents(node.name);
  const claims = attachments.length > 0 ? pods.flatMap((pod) => pod.claims) : [];
  const volumesByClaim = new Map((await readClaims(kube, claims).catch(unless(403))) ?? []);
  return { ...base, contents: observer.contents(node.name, { volumesByClaim }) };
}

function machineStatus(machine: Machine, snapshot: Snapshot, decision: Decision): MachineStatus | undefined {
  if (machine.deletedAt === undefined) return undefined;
  const next = nextRung(machine, snapshot, decision);
  return {
    name: machine.name,
    deletingSince: isoTime(machine.deletedAt),
    isStuck: isStuck(machine, snapshot),
    isIgnoredByMco: snapshot.node !== undefined && isIgnored(snapshot.node),
    why: whyStuck(machine, snapshot, decision),
    next: next && { ...next, at: optionalTime(next.at) },
  };
}

function whyStuck(machine: Machine, snapshot: Snapshot, { blockers, notes, actions }: Decision): string {
  if (machine.record?.undone) return 'drainward was told to leave it alone, with undo';
  const [first, ...others] = explainAll(
    [...blockers, ...notes].filter(({ kind }) => kind !== 'settling'),
    snapshot,
    machine.name,
  );
  if (first) return `${first.object} ${first.reason}${others.length > 0 ? `, and ${others.length} more` : ''}`;
  const pods = actions.flatMap((action) => ('pod' in action ? [podObject(action.pod)] : []));
  if (pods.length > 0) return `${pods[0]}${pods.length > 1 ? ` and ${pods.length - 1} more` : ''} must still leave`;
  return snapshot.node
    ? 'its node is empty, but the machine controller has not finished'
    : 'it has no Node, but the machine controller has not finished';
}
