import { holdingBudgets } from '../decide/facts/budgets.js';
import { isLive, isManual, recordedCauses, wasUncordonedSince } from '../decide/facts/causes.js';
import { badConditions, conditionNotes } from '../decide/facts/health.js';
import { machineObject } from '../decide/facts/machine-kinds.js';
import { hasOurExclusion, isOurTaint, isSilent } from '../decide/facts/nodes.js';
import { otherDrainer } from '../decide/facts/other-drainers.js';
import { activePause, isReportOnly } from '../decide/facts/pause.js';
import { podObject } from '../decide/facts/pods.js';
import { about, instanceOf, nameOf, type Subject } from '../decide/facts/subject.js';
import { isStuck, machineRefusal, recordFaultNotes, startOf } from '../decide/index.js';
import { messageOf } from '../errors.js';
import type { Request } from '../events/request.js';
import { isIgnored, stalledBy, whyRolloutFails } from '../guards/pure/mco.js';
import { findWebhookRefusal } from '../machines/write.js';
import type { Machine, Profile } from '../model/cluster.js';
import { combine, type Decision, machineOf, type Snapshot } from '../model/decision.js';
import type { MachineStatus, Status, SubjectStatus } from '../model/status.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { type McoDaemon, readMcoDaemon } from '../openshift/mco-daemon.js';
import { nextRung } from '../preview/pure/next-rung.js';
import { preview } from '../preview/pure/preview.js';
import { isoTime } from '../printable.js';
import { listRolls } from '../roll/status.js';
import { isChosen } from '../targets/choice.js';
import { outOfReach } from '../targets/pairing.js';
import { explainAll } from '../text/blockers.js';
import { calendarStatus } from './freeze.js';
import { loadTargets, snapshotWithContents } from './targets.js';

const optionalTime = (time: number | undefined): string | undefined => (time === undefined ? undefined : isoTime(time));

function isOfInterest({ node, machine }: Subject, { config }: Ports): boolean {
  const isMarked = node?.record?.causes.some(isLive) || node?.record?.cordon || node?.taints.some(isOurTaint);
  return Boolean(
    isMarked ||
      (node && badConditions(node, config.repair).length > 0) ||
      node?.deletedAt !== undefined ||
      node?.recordFault ||
      activePause({ node }) ||
      machine?.deletedAt !== undefined,
  );
}

/** Reads only the cluster, so it needs no AWS. */
export async function status(ports: Ports, observer: Observer, request: Request): Promise<Status> {
  const [named, daemon] = await Promise.all([
    loadTargets(observer, { ...request, withStaleTwins: true }),
    readMcoDaemon(ports.kube).catch(messageOf),
  ]);
  const rolls = await listRolls(ports, observer);
  const subjects = isChosen(request) ? named : observer.subjects().filter((subject) => isOfInterest(subject, ports));
  observer.expect(subjects.flatMap(({ node }) => node?.name ?? []));
  const snapshot = observer.snapshot();
  const { profile, state } = snapshot;
  const known = typeof daemon === 'object' ? daemon : undefined;
  const stalls = known ? stalledBy(known.rollout, known.pods, observer.subjects(), snapshot) : [];
  const mco = { isHiding: known?.hasAffinity === true, stalls };
  return {
    cluster: {
      ...profile,
      pausedSince: optionalTime(activePause({ state })?.since),
      pausedBy: activePause({ state })?.asker,
      ...mcoStatus(daemon, profile),
    },
    subjects: await Promise.all(subjects.map((subject) => statusOf(ports, observer, subject, mco))),
    rolls: isChosen(request)
      ? rolls.filter(({ left }) => left.some(({ name }) => named.some(({ node }) => node?.name === name)))
      : rolls,
    calendar: calendarStatus(snapshot),
  };
}

/** `daemon` is an error message if it could not be read. Only OpenShift with its own control plane has an MCO. */
function mcoStatus(
  daemon: McoDaemon | string | undefined,
  { flavour }: Profile,
): Pick<Status['cluster'], 'mcoAffinity' | 'mcoProblem'> {
  if (typeof daemon === 'object') {
    const why = whyRolloutFails(daemon.rollout);
    return {
      mcoAffinity: daemon.hasAffinity ? 'present' : 'missing',
      mcoProblem: why && `The MCO's check of its daemon fails: ${why}`,
    };
  }
  if (daemon === undefined || flavour !== 'openshift') return { mcoAffinity: 'not-applicable' };
  return { mcoAffinity: 'unknown', mcoProblem: `The MCO's daemon cannot be read: ${daemon}` };
}

interface McoFacts {
  readonly isHiding: boolean;
  readonly stalls: ReturnType<typeof stalledBy>;
}

/** Finds what a decision cannot show, because it takes a dry-run write or a look at another controller. */
async function outsideFindings(
  { kube }: Ports,
  snapshot: Snapshot,
  { stalls }: McoFacts,
): Promise<Pick<Decision, 'blockers' | 'notes'>> {
  const { node, now } = snapshot;
  const machine = machineOf(snapshot);
  const isWorkedOn =
    machine?.deletedAt !== undefined && !isReportOnly(snapshot.profile) && !machineRefusal(machine, node);
  const message = isWorkedOn ? await findWebhookRefusal(kube, machine) : undefined;
  const drainer = node && otherDrainer(node);
  const reasons = [
    node && isSilent(node) && machine?.deletedAt !== undefined ? ({ kind: 'node-silent' } as const) : [],
    outOfReach(node, machine) ?? [],
    drainer ? ({ kind: 'other-drainer', drainer } as const) : [],
  ].flat();
  return {
    blockers:
      machine && message ? [{ kind: 'machine-unwritable', message, object: machineObject(machine), since: now }] : [],
    notes: [
      ...reasons.map((reason) => about(snapshot, reason)),
      ...stalls.filter((stall) => stall.machine === machine?.name),
    ],
  };
}

async function statusOf(ports: Ports, observer: Observer, subject: Subject, mco: McoFacts): Promise<SubjectStatus> {
  const { node, machine } = subject;
  const target = nameOf(subject);
  const actual = await snapshotWithContents(ports, observer, subject);
  const previewed = preview({ ...actual, config: { ...actual.config, stuckAfter: Number.NEGATIVE_INFINITY } }).decision;
  const ownNotes = previewed.notes.filter(({ kind }) => kind !== 'record' && kind !== 'other-drainer');
  const decision = combine(await outsideFindings(ports, actual, mco), { ...previewed, notes: ownNotes });
  await observer.studies.load(holdingBudgets(decision.blockers, observer.budgets.items));
  // An uncordon ends a manual drain, though the record says so only after the next sweep.
  const causes = recordedCauses(node).filter((cause) => !node || !isManual(cause) || !wasUncordonedSince(cause, node));
  const notes = [...decision.notes, ...recordFaultNotes(actual), ...conditionNotes(actual)];
  return {
    target,
    instanceId: instanceOf(subject),
    isCordoned: node?.isCordoned ?? false,
    isExcluded: node && hasOurExclusion(node),
    pausedSince: optionalTime(activePause(actual)?.since),
    pausedBy: activePause(actual)?.asker,
    causes: causes.map((cause) => ({
      kind: cause.kind,
      state: cause.state,
      since: isoTime(cause.since),
      beginsAt: optionalTime(startOf(cause, actual)),
      deadline: optionalTime(cause.deadline),
      ...cause.asker,
    })),
    machine: machine && machineStatus(machine, actual, decision, mco),
    blockers: explainAll(
      decision.blockers.filter(({ kind }) => kind !== 'record' && kind !== 'settling'),
      actual,
      target,
    ),
    notes: explainAll(notes, actual, target),
  };
}

function machineStatus(
  machine: Machine,
  snapshot: Snapshot,
  decision: Decision,
  mco: McoFacts,
): MachineStatus | undefined {
  if (machine.deletedAt === undefined) return undefined;
  const next = nextRung(machine, snapshot, decision);
  return {
    name: machine.name,
    machineKind: machine.kind,
    hasOurHook: machine.hasOurHook,
    deletingSince: isoTime(machine.deletedAt),
    isStuck: isStuck(machine, snapshot) && !decision.blockers.some((blocker) => 'by' in blocker && blocker.by),
    isIgnoredByMco:
      mco.isHiding &&
      !mco.stalls.some((stall) => stall.machine === machine.name) &&
      snapshot.node !== undefined &&
      isIgnored(snapshot.node),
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
