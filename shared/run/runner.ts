import { SECOND } from '../config/duration.js';
import { hasWorkLeft, outcomeOf } from '../decide/outcome.js';
import { decide } from '../decide/remediation.js';
import { Failure, isTransient, messageOf } from '../errors.js';
import { type Action, type Decision, isPodAction, type Snapshot } from '../model/decision.js';
import type { Job } from '../model/job.js';
import { plainResult, type Result } from '../model/result.js';
import { explainAll } from '../text/blockers.js';
import { allInOrder, backoff, sleep } from '../wait.js';
import { Alarm } from './alarm.js';
import type { Observer } from './observer.js';
import { type Ports, say } from './ports.js';
import { type Limits, nextWake, Waiter } from './waiter.js';
import { Work } from './work.js';

export interface Verdict {
  readonly job: Job;
  readonly isDone: boolean;
  readonly result: Result;
  readonly hasMoved: boolean;
  /** How long until a timer changes the decision. */
  readonly wakeIn?: number;
}

/** So many writes in a row without a wait means that somebody is undoing them. */
const MOST_PASSES = 200;

/** Observes, decides and acts for one job. It holds no lock and no state that matters: kill it at any time. */
export class Runner {
  private readonly alarm = new Alarm();
  private readonly work: Work;
  private readonly waiter: Waiter;
  /** Those of the ending. The decision after it has nothing left to remark on. */
  private lastNotes: Decision['notes'] = [];

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    job: Job,
  ) {
    this.work = new Work(ports, observer, job, this.alarm.ring);
    this.waiter = new Waiter(ports, observer, this.work, this.alarm);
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
        if (!hasWorkLeft(work.job, decision) || !(await this.waiter.wait(snapshot, decision, limits))) {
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
      if (step.kind !== 'read-claims' && step.kind !== 'check-instance') this.waiter.noteMovement();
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
      if (!asker.isBusy) this.waiter.noteBurst();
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
    return {
      job,
      isDone,
      result,
      hasMoved: this.waiter.hasMoved,
      wakeIn: Number.isFinite(wakeIn) ? wakeIn : undefined,
    };
  }
}

/** Cannot be taken back, or tells somebody that the node is safe to take away. */
function isFinal(action: Action): boolean {
  if (action.kind !== 'update-node') return action.kind !== 'read-claims' && action.kind !== 'check-instance';
  const drained = (causes: readonly { state: string; kind: string }[] = []): number =>
    causes.filter(({ state, kind }) => state === 'drained' && kind !== 'hook').length;
  return drained(action.record?.causes) > drained(action.node.record?.causes);
}
