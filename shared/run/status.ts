import { beginsAt, isDue, isLive, isOpen, isStuck, isVoluntary } from '../decide/causes.js';
import { machineRecord } from '../decide/machine.js';
import { isIgnored } from '../decide/mco.js';
import { claimPlace, isOurTaint } from '../decide/nodes.js';
import { podObject } from '../decide/pods.js';
import { preview } from '../decide/preview.js';
import { about, brake } from '../decide/rules.js';
import { nextRung } from '../decide/rungs.js';
import { instanceOf, nameOf, type Subject } from '../decide/targets.js';
import type { Request } from '../events/request.js';
import { unless } from '../kubernetes/answer.js';
import type { Blocker } from '../model/blocker.js';
import type { Machine, Profile } from '../model/cluster.js';
import type { Decision, Snapshot } from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { findDaemonSet, hasAffinity } from '../openshift/mco-affinity.js';
import { type Explained, explainAll } from '../text/blockers.js';
import { isoTime } from '../text/printable.js';
import { readClaims } from './claims.js';
import type { Observer } from './observer.js';
import type { Ports } from './ports.js';
import { loadTargets } from './requests/subjects.js';

export interface MachineStatus {
  readonly name: string;
  readonly deletingSince: string;
  readonly isStuck: boolean;
  readonly isIgnoredByMco: boolean;
  readonly why: string;
  readonly next?: { readonly rung: number; readonly what: string; readonly at?: string };
}

export interface SubjectStatus {
  readonly target: string;
  readonly instanceId?: string;
  readonly isCordoned: boolean;
  readonly pausedSince?: string;
  readonly causes: (Pick<Cause, 'kind' | 'state'> & { since: string; beginsAt?: string; deadline?: string })[];
  readonly machine?: MachineStatus;
  readonly blockers: Explained[];
  readonly notes: Explained[];
}

export interface Status {
  readonly cluster: Profile & {
    readonly pausedSince?: string;
    readonly mcoAffinity: 'present' | 'missing' | 'not-applicable';
  };
  readonly subjects: SubjectStatus[];
}

const optionalTime = (time: number | undefined): string | undefined => (time === undefined ? undefined : isoTime(time));

function isOfInterest({ node, machine }: Subject): boolean {
  const isMarked = node?.record?.causes.some(isLive) || node?.record?.cordon || node?.taints.some(isOurTaint);
  return Boolean(isMarked || node?.recordFault || node?.pausedAt !== undefined || machine?.deletedAt !== undefined);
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
    cluster: { ...profile, pausedSince: optionalTime(state?.pausedAt), mcoAffinity: affinity ?? 'not-applicable' },
    subjects: await Promise.all(subjects.map((subject) => statusOf(ports, observer, subject))),
  };
}

async function statusOf(ports: Ports, observer: Observer, subject: Subject): Promise<SubjectStatus> {
  const { node, machine } = subject;
  const target = nameOf(subject);
  const actual = await snapshotOf(ports, observer, subject);
  const asStuck =
    machine?.deletedAt === undefined
      ? actual.machine
      : { ...machine, record: machineRecord(machine, { requestedAt: 0 }) };
  const { decision } = preview({ ...actual, machine: asStuck });
  const pause = brake(actual);
  const fault = node?.recordFault ?? machine?.recordFault;
  const notes: Blocker[] = [
    ...decision.notes.filter(({ kind }) => kind !== 'record'),
    ...(fault ? [about(actual, { kind: 'record', fault })] : []),
  ];
  return {
    target,
    instanceId: instanceOf(subject),
    isCordoned: node?.isCordoned ?? false,
    pausedSince: pause?.kind === 'paused' ? isoTime(pause.since) : undefined,
    causes: (node?.record?.causes ?? []).map((cause) => ({
      kind: cause.kind,
      state: cause.state,
      since: isoTime(cause.since),
      beginsAt: isDue(cause, actual) ? undefined : isoTime(beginsAt(cause, actual)),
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

async function snapshotOf({ kube, config }: Ports, observer: Observer, subject: Subject): Promise<Snapshot> {
  const { node, machine = 'none' } = subject;
  const base = observer.snapshot({ node, machine, instanceId: instanceOf(subject), hook: 'open' });
  if (!node) return base;
  await observer.loadWorkload(node.name);
  const { pods, attachments } = observer.workload(node.name);
  const claims = attachments.length > 0 ? pods.flatMap((pod) => pod.claims) : [];
  const volumesByClaim = new Map((await readClaims(kube, claims).catch(unless(403))) ?? []);
  const wantsPlace = node.record?.causes.some((cause) => isOpen(cause) && isVoluntary(cause, base));
  const isFull = wantsPlace && !claimPlace(node, base.state?.places ?? [], base.nodes, config);
  return {
    ...base,
    workload: observer.workload(node.name, { volumesByClaim }),
    placeRefusedAt: isFull ? base.now : undefined,
  };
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
