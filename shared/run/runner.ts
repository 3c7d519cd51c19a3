import { MINUTE, SECOND } from '../config/duration.js';
import { earliestDeadline, isOpen } from '../decide/causes.js';
import { hasWorkLeft, outcomeOf } from '../decide/outcome.js';
import { decide } from '../decide/remediation.js';
import { Failure, isTransient, messageOf } from '../errors.js';
import { fieldIs } from '../kubernetes/paths.js';
import { type Action, type Decision, isPodAction, machineOf, type Snapshot } from '../model/decision.js';
import type { Job } from '../model/job.js';
import { plainResult, type Result } from '../model/result.js';
import { explainAll } from '../text/blockers.js';
import { allInOrder, backoff, sleep } from '../wait.js';
import { Alarm } from './alarm.js';
import type { Observer } from './observer.js';
import { type Ports, say } from './ports.js';
import { Work } from './work.js';

export interface Limits {
  /** When to stop waiting, on this machine's clock. */
  readonly until: number;
  /** Stop sooner once nothing has moved for this long, unless something is about to. */
  readonly idleAfter?: number;
  /** How long to bear with a cluster or an AWS that keeps failing. */
  readonly patience: number;
}

export interface Verdict {
  readonly job: Job;
  readonly isDone: boolean;
  readonly result: Result;
  readonly hasMoved: boolean;
  /** How long until a timer changes the decision. */
  readonly wakeIn?: number;
}

const LONGEST_SLEEP = 30 * SECOND;
const STALLED_AFTER = 5 * SECOND;
const SOON = 10 * SECOND;
const DEADLINE_NEAR = 150 * SECOND;
const PEER_POLL = 3 * SECOND;
/** A watch that starts from an older list replays every change since, which costs more than listing again. */
const RELIST_AFTER = SECOND / 2;
/** So many writes in a row without a wait means that somebody is undoing them. */
const MOST_PASSES = 200;

/** Observes, decides and acts for one job. It holds no lock and no state that matters: kill it at any time. */
export class Runner {
  private readonly alarm = new Alarm();
  private readonly work: Work;
  private movedAt = Date.now();
  private hasMoved = false;
  private standing = '';
  private busySince = 0;
  /** Those of the ending. The decision after it has nothing left to remark on. */
  private lastNotes: Decision['notes'] = [];

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    job: Job,
  ) {
    this.work = new Work(ports, observer, job, this.alarm.ring);
  }

  /** Records and cordons, and does whatever else needs no look at the pods. */
  async begin(): Promise<Verdict> {
    const { work } = this;
    if (work.job.hook) work.hook.assumeOpen(work.job.hook);
    try {
      return this.verdict(...(await this.advance(false)));
    } finally {
      work.hook.stop();
    }
  }

  /** `first` runs before any pod is touched, while the hook gets its heartbeats. */
  async run(limits: Limits, first?: () => Promise<void>): Promise<Verdict> {
    const { work, observer } = this;
    const listener = (node: string | undefined): void => {
      if (node === undefined || node === work.target || !work.job.node) this.alarm.ring();
    };
    observer.listeners.add(listener);
    try {
      const { hook, instanceId } = work.job;
      if (hook && instanceId) await work.keepHook(hook, instanceId);
      await first?.();
      return await this.persist(limits);
    } finally {
      observer.listeners.delete(listener);
      await this.settle();
    }
  }

  /** Resolves when nothing that this runner sent is still on its way. */
  async settle(): Promise<void> {
    this.work.hook.stop();
    await this.work.asker.settle();
    await this.work.narrator.settle();
  }

  get job(): Job {
    return this.work.job;
  }

  private async persist(limits: Limits): Promise<Verdict> {
    const { ports, work } = this;
    let failingSince: number | undefined;
    for (let failures = 0; ; ) {
      try {
        const [snapshot, decision] = await this.advance(true);
        if (!hasWorkLeft(work.job, decision) || !(await this.wait(snapshot, decision, limits))) {
          return this.verdict(snapshot, decision);
        }
        [failingSince, failures] = [undefined, 0];
      } catch (error) {
        const released = await this.releaseIfDue(error);
        if (released) return released;
        failingSince ??= Date.now();
        const pause = backoff(failures++, 200, 10 * SECOND);
        const givesUpAt = Math.min(limits.until, failingSince + limits.patience);
        if (!isTransient(error) || Date.now() + pause > givesUpAt || ports.kube.signal.aborted) throw error;
        say(ports, { kind: 'warning', subject: work.target, text: `trying again: ${messageOf(error)}` });
        await sleep(pause, ports.kube.signal);
      }
    }
  }

  /** A hook is never left open, not even for a cluster that cannot be reached. */
  private async releaseIfDue(error: unknown): Promise<Verdict | undefined> {
    const { work } = this;
    const { hook, instanceId, cause } = work.job;
    if (!hook || work.hook.state !== 'open' || this.ports.kube.now() < (hook.deadline ?? 0)) return undefined;
    await work.completeHook(hook.group ?? '', undefined);
    const message = `The hook was completed at its deadline, but the drain was not: ${messageOf(error)}`;
    const result = { ...plainResult(work.target, 'failed', message), instanceId, cause };
    return { job: work.job, isDone: true, hasMoved: true, result };
  }

  /** Acts until all that is left is to wait. */
  private async advance(withWorkload: boolean): Promise<[Snapshot, Decision]> {
    const { work } = this;
    let isVerified = false;
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      const snapshot = await this.observe(withWorkload);
      const decision = decide(snapshot);
      const step = decision.actions.find((action) => !isPodAction(action));
      if (step && !isVerified && isFinal(step)) {
        await this.verify(snapshot);
        isVerified = true;
        continue;
      }
      work.seen.hadWork ||= hasWorkLeft(work.job, decision);
      if (step && isFinal(step)) this.lastNotes = decision.notes;
      if (step?.kind !== 'update-node') work.narrator.saw(snapshot, decision);
      if (hasWorkLeft(work.job, decision)) this.ask(decision, snapshot);
      if (!step || isPodAction(step)) return [snapshot, decision];
      await work.perform(step, snapshot);
      if (step.kind !== 'read-claims' && step.kind !== 'check-instance') this.noteMovement();
    }
    throw new Failure(`The changes to ${work.target} do not hold: something keeps reverting them.`, true);
  }

  private async observe(withWorkload: boolean): Promise<Snapshot> {
    const { work, observer } = this;
    work.asker.throwFailure();
    await observer.load({ withMachines: work.looksAtMachines });
    const { node } = observer.find(work.job);
    if (node && withWorkload && work.mustRelist) {
      work.mustRelist = false;
      await observer.pods(node.name).refresh();
    }
    await allInOrder([work.consultAws(), node && withWorkload && observer.loadWorkload(node.name)]);
    this.alarm.clear();
    // A Node that has appeared meanwhile would seem to have no pods.
    return observer.find(work.job).node?.uid === node?.uid ? work.snapshot(withWorkload) : this.observe(withWorkload);
  }

  private ask({ actions }: Decision, { workload }: Snapshot): void {
    const { asker } = this.work;
    for (const action of actions.filter(isPodAction)) {
      if (!asker.isBusy) this.busySince = Date.now();
      asker.send(action, workload?.budgets ?? []);
    }
  }

  /** A watch can lag or hang, so an ending rests on fresh lists. */
  private async verify({ node, workload, machine }: Snapshot): Promise<void> {
    const { observer } = this;
    const lists = [
      observer.state,
      ...(node && workload ? [observer.pods(node.name), observer.attachments] : []),
      ...(machine ? [observer.machines] : []),
    ];
    await allInOrder([node ? observer.reread(node) : observer.nodes.refresh(), ...lists.map((list) => list.refresh())]);
  }

  /** Says whether to go on. */
  private async wait(snapshot: Snapshot, decision: Decision, limits: Limits): Promise<boolean> {
    const { work, ports } = this;
    const standing = decision.blockers.map(({ kind, object }) => kind + object).join();
    if (work.asker.isBusy || (this.standing !== '' && standing !== this.standing)) this.noteMovement();
    this.standing = standing;

    const idleFor = Date.now() - this.movedAt;
    const wakeIn = nextWake(decision, snapshot.now);
    const deadline = earliestDeadline(snapshot.node?.record?.causes.filter(isOpen) ?? []) ?? Number.POSITIVE_INFINITY;
    const isAboutToMove = wakeIn < SOON || Math.abs(deadline - snapshot.now) < DEADLINE_NEAR;
    const idleLeft =
      isAboutToMove || work.asker.isBusy ? LONGEST_SLEEP : (limits.idleAfter ?? MINUTE + idleFor) - idleFor;
    const timeLeft = ports.kube.signal.aborted ? 0 : Math.min(limits.until - Date.now(), idleLeft);
    if (idleFor >= STALLED_AFTER || timeLeft <= 0) work.narrator.stalled(snapshot, decision.blockers);
    if (timeLeft <= 0) {
      if (!work.asker.isBusy || ports.kube.signal.aborted) return false;
      // The answers that are on their way belong in the report.
      await work.asker.settle();
      return true;
    }

    const pollsPeers = decision.blockers.some(({ kind }) => kind === 'node-not-joined' || kind === 'last-node');
    const pollIn = (work.instance.nextAt ?? Number.POSITIVE_INFINITY) - snapshot.now;
    const stallIn = idleFor < STALLED_AFTER ? STALLED_AFTER - idleFor : LONGEST_SLEEP;
    await this.follow(snapshot);
    const soonest = Math.min(timeLeft, wakeIn - (ports.kube.now() - snapshot.now), pollIn, stallIn);
    await this.alarm.sleep(Math.min(soonest, pollsPeers ? PEER_POLL : LONGEST_SLEEP), ports.kube.signal);
    if (pollsPeers && Date.now() - this.observer.nodes.listedAt >= PEER_POLL) await this.observer.nodes.refresh();
    return true;
  }

  /** Watches only what can end the wait. */
  private async follow(snapshot: Snapshot): Promise<void> {
    const { observer, work } = this;
    const { node, workload } = snapshot;
    const machine = machineOf(snapshot);
    const only = (name: string): { fieldSelector: string } | undefined =>
      observer.runners === 1 ? { fieldSelector: fieldIs('metadata.name', name) } : undefined;
    observer.state.follow();
    if (node) observer.nodes.follow(only(node.name));
    if (machine) observer.machines.follow(only(machine.name));
    // While a burst of evictions is going out, a watch would only echo it.
    const isBursting = work.asker.isBusy && Date.now() - this.busySince < STALLED_AFTER;
    if (!node?.record?.cordon || !workload || isBursting) return;
    const pods = observer.pods(node.name);
    if (!pods.isFollowed && Date.now() - pods.listedAt > RELIST_AFTER) await pods.refresh();
    pods.follow();
    if (workload.attachments.length > 0) observer.attachments.follow();
    const wasRefused = [...workload.attempts.values()].some(({ kind }) => kind === 'budget');
    if (wasRefused || this.standing.includes('budget')) observer.budgets.follow();
  }

  private noteMovement(): void {
    this.movedAt = Date.now();
    this.hasMoved = true;
  }

  private verdict(snapshot: Snapshot, decision: Decision): Verdict {
    const { job, target, seen } = this.work;
    const isDone = !hasWorkLeft(job, decision);
    const notes = decision.notes.length > 0 ? decision.notes : this.lastNotes;
    const result: Result = {
      target,
      instanceId: snapshot.instanceId ?? job.instanceId,
      cause: job.cause,
      outcome: isDone ? outcomeOf(job, snapshot, notes, seen) : 'blocked',
      blockers: isDone ? [] : explainAll(decision.blockers, snapshot, target),
      notes: explainAll(notes, snapshot, target),
    };
    const wakeIn = nextWake(decision, snapshot.now);
    return { job, isDone, result, hasMoved: this.hasMoved, wakeIn: Number.isFinite(wakeIn) ? wakeIn : undefined };
  }
}

function nextWake({ wakeAt }: Decision, now: number): number {
  return Math.min(...wakeAt.filter((time) => time > now)) - now;
}

/** Cannot be taken back, or tells somebody that the node is safe to take away. */
function isFinal(action: Action): boolean {
  if (action.kind !== 'update-node') return action.kind !== 'read-claims' && action.kind !== 'check-instance';
  const drained = (causes: readonly { state: string; kind: string }[] = []): number =>
    causes.filter(({ state, kind }) => state === 'drained' && kind !== 'hook').length;
  return drained(action.record?.causes) > drained(action.node.record?.causes);
}
