import { holdingBudgets } from '../decide/facts/budgets.js';
import { decide, hookEndsAt, type Remediation } from '../decide/index.js';
import { Failure, isTransient, messageOf } from '../errors.js';
import {
  type Decision,
  isBackgroundAction,
  isPodAction,
  isQuestion,
  machineOf,
  type Snapshot,
} from '../model/decision.js';
import { plainResult, type Result } from '../model/result.js';
import { subjectOf, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { rehearse } from '../preview/rehearse.js';
import { explainAll } from '../text/blockers.js';
import { SECOND } from '../time.js';
import { backoff, decidingAgain, LINGERS_AFTER, sleep, within } from '../wait.js';
import { isFinal, isUncordon, perform, sendInBackground } from './actions.js';
import { hasWorkLeft, outcomeOf } from './pure/outcome.js';
import { type Limits, nextWake, Waiter } from './waiter.js';
import { Work } from './work.js';

export interface Verdict {
  readonly task: Task;
  readonly isDone: boolean;
  readonly result: Result;
  readonly hasMoved: boolean;
  /** How long until a timer changes the decision. */
  readonly wakeIn?: number;
}

export function failedVerdict(task: Task, error: unknown): Verdict {
  const result = {
    ...plainResult(subjectOf(task), 'failed', messageOf(error)),
    instanceId: task.instanceId,
    cause: task.cause,
  };
  return { task, isDone: true, hasMoved: false, result };
}

/** So many writes in a row without a wait means that somebody is undoing them. */
const MOST_PASSES = 200;

/**
 * Observes, decides and acts for one task. It holds no lock and no state that matters, so it can be killed at any time.
 */
export class Runner {
  private readonly work: Work;
  private readonly waiter: Waiter;
  /**
   * The notes of the decision that ended the work. They are kept for the result, because the decision after it has
   * none.
   */
  private lastNotes: Decision['notes'] = [];

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    task: Task,
  ) {
    if (task.node) observer.keepInView(task.node.name);
    this.work = new Work(ports, observer, task);
    this.waiter = new Waiter(this.work);
  }

  /** Records the cause and cordons the node, and does whatever else is possible without reading the pods. */
  async begin(): Promise<Verdict> {
    const { work } = this;
    if (this.task.hook) work.hook.assumeOpen(this.task.hook);
    try {
      const verdict = this.verdict(...(await this.advance(false)));
      return verdict.isDone ? await this.completed(verdict) : verdict;
    } finally {
      work.hook.stop();
    }
  }

  /** Begins to keep the hook open and to store the account. Call it before anything slow that comes ahead of `run`. */
  async start(): Promise<void> {
    const { hook, instanceId } = this.task;
    this.work.accountant.start();
    if (hook && instanceId) await this.work.keepHook(hook, instanceId);
  }

  /** Works on the task until it is done or reaches a limit. */
  async run(limits: Limits): Promise<Verdict> {
    const { work, observer, waiter } = this;
    observer.listeners.add(waiter.hear);
    try {
      await this.start();
      return await this.completed(await this.persist(limits));
    } catch (error) {
      work.state.noteAccount(await work.accountant.close());
      throw error;
    } finally {
      observer.listeners.delete(waiter.hear);
      await this.settle();
    }
  }

  /** Resolves when nothing that this runner sent is still on its way. */
  async settle(): Promise<void> {
    this.work.hook.stop();
    await Promise.all([this.work.evictor.settle(), this.work.surger.settle()]);
    await this.work.reporter.settle();
    this.work.accountant.stop();
  }

  get task(): Task {
    return this.work.state.task;
  }

  /** Adds the account, and for work that is only reported, what would have been done. */
  private async completed(verdict: Verdict): Promise<Verdict> {
    const { work } = this;
    const { task, result, isDone } = verdict;
    const [account] = await Promise.all([
      work.accountant.close(isDone && work.reporter.hasActed ? result.outcome : undefined),
      work.conditions.finish(),
    ]);
    const isHeldBack = result.outcome === 'reported' && result.notes.some(({ kind }) => kind === 'report-mode');
    const rehearsal = isHeldBack ? await rehearse(this.ports, this.observer, work.snapshot(false), task) : undefined;
    return { ...verdict, task: { ...task, account }, result: { ...result, ...rehearsal, account } };
  }

  private async persist(limits: Limits): Promise<Verdict> {
    const { ports, work } = this;
    let failingSince: number | undefined;
    for (let failures = 0; ; ) {
      try {
        const [snapshot, decision] = await this.advance(true);
        // No eviction may have to queue behind this.
        if (!work.evictor.isBusy) work.conditions.keep();
        if (!hasWorkLeft(this.task, decision) || !(await this.waiter.wait(snapshot, decision, limits))) {
          await within(
            LINGERS_AFTER,
            work.observer.studies.load(holdingBudgets(decision.blockers, snapshot.contents?.budgets)),
          );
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
        say(ports, { kind: 'warning', subject: work.state.target, text: `trying again: ${messageOf(error)}` });
        await sleep(pause, ports.kube.signal);
      }
    }
  }

  /**
   * After an error, completes the hook if its deadline has passed. A hook is never left open, even if the cluster is
   * unreachable.
   */
  private async releaseIfDue(error: unknown): Promise<Verdict | undefined> {
    const { work } = this;
    const { hook, instanceId, cause } = this.task;
    if (!hook || work.hook.state !== 'open' || this.ports.kube.now() < (hook.deadline ?? 0)) return undefined;
    // If only the completion itself has failed, the next decision repeats it, and the drain has not failed.
    if (work.hook.takeFailedCompletion()) return undefined;
    await decidingAgain(this.ports.signal, () => work.completeHook(hook.group ?? '', undefined));
    const message = `The hook was completed at its deadline, but the drain was not: ${messageOf(error)}`;
    const result = { ...plainResult(work.state.target, 'failed', message), instanceId, cause };
    return { task: this.task, isDone: true, hasMoved: true, result };
  }

  /** Decides and acts in a loop, until the task is done or has to wait. */
  private async advance(withContents: boolean): Promise<[Snapshot, Remediation]> {
    const { work } = this;
    let isVerified = false;
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      const snapshot = await work.observe(withContents);
      const decidingSince = performance.now();
      const decision = decide(snapshot);
      work.wakeup.decisionTime = performance.now() - decidingSince;
      work.accountant.look(this.task, snapshot);
      if (await work.rereads.otherNodeAfterCordon(snapshot, decision)) continue;
      if (await work.surger.lookAround(snapshot, decision)) continue;
      const step = decision.actions.find((action) => !isBackgroundAction(action));
      if (step && !isVerified && isFinal(step)) {
        await work.rereads.everything(snapshot, { withMachines: isUncordon(step) });

        isVerified = true;
        continue;
      }
      const hasWork = hasWorkLeft(this.task, decision);
      if (hasWork) work.state.witness({ hadWork: true });
      if (hookEndsAt(machineOf(snapshot), snapshot) !== undefined) work.state.witness({ hadHook: true });
      if (step && (isFinal(step) || (step.kind === 'update-node' && !step.record?.cordon)))
        this.lastNotes = decision.notes;
      work.observer.studies.follow(holdingBudgets(decision.blockers, snapshot.contents?.budgets));
      work.reporter.track(snapshot, decision);
      if (step?.kind !== 'update-node') work.reporter.saw(snapshot, decision);
      if (hasWork || step) work.accountant.saw(decision, snapshot);
      if (hasWork) this.send(decision, snapshot);
      if (!step || isBackgroundAction(step)) return [snapshot, decision];
      await perform(step, work, snapshot);
      if (!isQuestion(step) && !snapshot.unwritten) this.waiter.noteMovement();
      // A pod may have been bound to this node just before that check, so the pods must be listed again before a final
      // step.
      if (step.kind === 'check-bindings') isVerified = false;
    }
    throw new Failure(`The changes to ${work.state.target} do not hold: something keeps reverting them.`, true);
  }

  private send({ actions }: Decision, snapshot: Snapshot): void {
    if (actions.some(isPodAction) && !this.work.evictor.isBusy) this.waiter.noteBurst();
    for (const action of actions.filter(isBackgroundAction)) sendInBackground(action, this.work, snapshot);
  }

  private verdict(snapshot: Snapshot, decision: Remediation): Verdict {
    const { state, evictor, hook } = this.work;
    const { target, witnessed: seen } = state;
    const task = { ...this.task, refusals: evictor.refusals, account: this.work.accountant.soFar };
    const isDone = !hasWorkLeft(task, decision);
    const notes = decision.notes.length > 0 ? decision.notes : this.lastNotes;
    const result: Result = {
      target,
      instanceId: snapshot.instanceId ?? task.instanceId,
      cause: task.cause,
      outcome: isDone
        ? outcomeOf(task, snapshot, { ...decision, notes }, { ...seen, isGroupGone: hook.isGroupGone })
        : 'blocked',
      blockers: isDone ? [] : explainAll(decision.blockers, snapshot, target),
      notes: explainAll(notes, snapshot, target),
    };
    const wakeIn = nextWake(decision, snapshot.now);
    return {
      task,
      isDone,
      result,
      hasMoved: this.waiter.hasMoved,
      wakeIn: Number.isFinite(wakeIn) ? wakeIn : undefined,
    };
  }
}
