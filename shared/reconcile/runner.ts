import { isHook } from '../decide/facts/causes.js';
import { isDead } from '../decide/facts/instances.js';
import { isSilent, leavesNoNode, remainingNode } from '../decide/facts/nodes.js';
import { decide, hookEndsAt, type Remediation, readsMachines } from '../decide/index.js';
import { Failure, isTransient, messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import {
  type Action,
  type Decision,
  isBackgroundAction,
  isPodAction,
  isQuestion,
  isSurgeAction,
  machineOf,
  type Snapshot,
} from '../model/decision.js';
import type { Cause } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import { subjectOf, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { needsEveryNode } from '../observe/pure/nearby.js';
import { rehearse } from '../preview/rehearse.js';
import { explainAll } from '../text/blockers.js';
import { SECOND } from '../time.js';
import { allInOrder, backoff, decidingAgain, sleep } from '../wait.js';
import { hasWorkLeft, outcomeOf } from './pure/outcome.js';
import { type Limits, nextWake, Waiter } from './waiter.js';
import { Wakeup } from './wakeup.js';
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
  private readonly wakeup = new Wakeup();
  private readonly work: Work;
  private readonly waiter: Waiter;
  /**
   * The notes of the decision that ended the work. They are kept for the result, because the decision after it has
   * none.
   */
  private lastNotes: Decision['notes'] = [];
  /** The time of the cordon for which `checkOtherNode` has already run. */
  private checkedCordonAt: number | undefined;

  constructor(
    private readonly ports: Ports,
    private readonly observer: Observer,
    task: Task,
  ) {
    if (task.node) observer.keepInView(task.node.name);
    this.work = new Work(ports, observer, task, this.wakeup.ring);
    this.waiter = new Waiter(ports, observer, this.work, this.wakeup);
  }

  /** Records the cause and cordons the node, and does whatever else is possible without reading the pods. */
  async begin(): Promise<Verdict> {
    const { work } = this;
    if (work.task.hook) work.hook.assumeOpen(work.task.hook);
    try {
      const verdict = this.verdict(...(await this.advance(false)));
      return verdict.isDone ? await this.completed(verdict) : verdict;
    } finally {
      work.hook.stop();
    }
  }

  /**
   * Works on the task until it is done or reaches a limit. `first` runs before any pod is touched, while the hook gets
   * its heartbeats.
   */
  async run(limits: Limits, first?: () => Promise<void>): Promise<Verdict> {
    const { work, observer } = this;
    const listener = (node: string | undefined): void => {
      if (node === undefined || node === work.target || !work.task.node || this.waiter.dependsOnPeers)
        this.wakeup.ring();
    };
    observer.listeners.add(listener);
    work.accountant.start();
    try {
      const { hook, instanceId } = work.task;
      if (hook && instanceId) await work.keepHook(hook, instanceId);
      await first?.();
      return await this.completed(await this.persist(limits));
    } catch (error) {
      work.task = { ...work.task, account: await work.accountant.close() };
      throw error;
    } finally {
      observer.listeners.delete(listener);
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
    return this.work.task;
  }

  /** Adds the account, and for work that is only reported, what would have been done. */
  private async completed(verdict: Verdict): Promise<Verdict> {
    const { work } = this;
    const { task, result, isDone } = verdict;
    const account = await work.accountant.close(isDone && work.reporter.hasActed ? result.outcome : undefined);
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
        if (!hasWorkLeft(work.task, decision) || !(await this.waiter.wait(snapshot, decision, limits))) {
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

  /**
   * After an error, completes the hook if its deadline has passed. A hook is never left open, even if the cluster is
   * unreachable.
   */
  private async releaseIfDue(error: unknown): Promise<Verdict | undefined> {
    const { work } = this;
    const { hook, instanceId, cause } = work.task;
    if (!hook || work.hook.state !== 'open' || this.ports.kube.now() < (hook.deadline ?? 0)) return undefined;
    // If only the completion itself has failed, the next decision repeats it, and the drain has not failed.
    if (work.isCompletingHook) {
      work.isCompletingHook = false;
      return undefined;
    }
    await decidingAgain(this.ports.signal, () => work.completeHook(hook.group ?? '', undefined));
    const message = `The hook was completed at its deadline, but the drain was not: ${messageOf(error)}`;
    const result = { ...plainResult(work.target, 'failed', message), instanceId, cause };
    return { task: work.task, isDone: true, hasMoved: true, result };
  }

  /** Decides and acts in a loop, until the task is done or has to wait. */
  private async advance(withContents: boolean): Promise<[Snapshot, Remediation]> {
    const { work } = this;
    let isVerified = false;
    for (let pass = 0; pass < MOST_PASSES; pass++) {
      const snapshot = await this.observe(withContents);
      const decidingSince = performance.now();
      const decision = decide(snapshot);
      this.wakeup.decisionTime = performance.now() - decidingSince;
      work.accountant.look(work.task, snapshot);
      if (await this.checkOtherNode(snapshot, decision)) continue;
      if (await work.surger.lookAround(snapshot, decision)) continue;
      const step = decision.actions.find((action) => !isBackgroundAction(action));
      if (step && !isVerified && isFinal(step)) {
        await this.verify(snapshot, isUncordon(step));

        isVerified = true;
        continue;
      }
      work.seen.hadWork ||= hasWorkLeft(work.task, decision);
      work.seen.hadHook ||= hookEndsAt(machineOf(snapshot), snapshot) !== undefined;
      if (step && (isFinal(step) || (step.kind === 'update-node' && !step.record?.cordon)))
        this.lastNotes = decision.notes;
      work.reporter.track(snapshot, decision);
      if (step?.kind !== 'update-node') work.reporter.saw(snapshot, decision);
      if (hasWorkLeft(work.task, decision) || step) work.accountant.saw(decision, snapshot);
      if (hasWorkLeft(work.task, decision)) this.ask(decision, snapshot);
      if (!step || isBackgroundAction(step)) return [snapshot, decision];
      await work.perform(step, snapshot);
      if (!isQuestion(step) && !snapshot.unwritten) this.waiter.noteMovement();
      // A pod may have been bound to this node just before that check, so the pods must be listed again before a final
      // step.
      if (step.kind === 'check-bindings') isVerified = false;
    }
    throw new Failure(`The changes to ${work.target} do not hold: something keeps reverting them.`, true);
  }

  private async observe(withContents: boolean): Promise<Snapshot> {
    const { work, observer } = this;
    work.evictor.throwFailure();
    await observer.load({ withMachines: readsMachines(work.task) });
    if (work.lookAgainAt !== undefined) {
      await sleep(work.lookAgainAt - Date.now(), this.ports.kube.signal);
      await this.verify(work.snapshot(false));
      work.lookAgainAt = undefined;
    }
    const { node } = observer.find(work.task);
    if (node && withContents && work.mustRelist) {
      work.mustRelist = false;
      await observer.pods(node.name).refresh();
    }
    await allInOrder([work.consultAws(), node && withContents && observer.loadContents(node.name)]);
    if (!observer.seesEveryNode && needsEveryNode(work.snapshot(false))) await observer.readEveryNode();
    if (node?.hasMounts && isDead(work.instance.proof)) await observer.loadRelease();
    if (withContents) await observer.loadForSurges(work.snapshot(false));
    this.wakeup.clear();
    // If the Node has changed meanwhile, start again. Its pods have not been read, so it would seem to be empty.
    return observer.find(work.task).node?.uid === node?.uid ? work.snapshot(withContents) : this.observe(withContents);
  }

  /**
   * Another drain may have cordoned the only other node just as this one cordoned its own. So an optional drain reads
   * one other node again after its cordon, before it evicts anything. Returns true if it has just done so, and the
   * caller must then decide again.
   */
  private async checkOtherNode({ node, nodes, contents }: Snapshot, { drain }: Remediation): Promise<boolean> {
    if (!node || !contents || !drain || drain.stage === 'cordon' || drain.options.isCertain) return false;
    if (this.checkedCordonAt === drain.cordon.at) return false;
    const other = remainingNode([node], nodes);
    if (other) await this.observer.reread(other);
    const fresh = other && this.observer.nodes.get(other.uid);
    if (!fresh || leavesNoNode([node], [fresh])) await this.observer.nodes.refresh();
    this.checkedCordonAt = drain.cordon.at;
    return true;
  }

  private ask({ actions }: Decision, { contents }: Snapshot): void {
    const { evictor, surger, balancers } = this.work;
    for (const action of actions.filter(isSurgeAction)) surger.send(action);
    if (actions.some(({ kind }) => kind === 'check-balancers')) balancers.ask();
    for (const action of actions.filter(isPodAction)) {
      if (!evictor.isBusy) this.waiter.noteBurst();
      evictor.send(action, contents?.budgets ?? []);
    }
  }

  /** Reads everything again before a final step, because a watch can lag or hang. */
  private async verify({ node, contents, machine, proof }: Snapshot, withMachines = false): Promise<void> {
    const { observer } = this;
    const lists = [
      observer.state,
      ...(node && contents ? [observer.pods(node.name), observer.attachments] : []),
      ...(machine ? [observer.machines] : []),
    ];
    // Whoever may not read Machines can still put a node back in service.
    if (withMachines && !machine) await observer.machines.refresh().catch(unless(403));
    // A silent node's instance may have registered again, and a fence depends on how many other nodes are silent.
    const isEnough = node && (!isSilent(node) || isDead(proof));
    await allInOrder([
      isEnough ? observer.reread(node) : observer.nodes.refresh(),
      ...lists.map((list) => list.refresh()),
    ]);
  }

  private verdict(snapshot: Snapshot, decision: Remediation): Verdict {
    const { target, seen, evictor, hook } = this.work;
    const task = { ...this.work.task, refusals: evictor.refusals, account: this.work.accountant.soFar };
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

function isUncordon(action: Action): boolean {
  return action.kind === 'update-node' && action.cordon === false;
}

/** Whether the action cannot be taken back, or tells somebody that the node is safe to take away. */
function isFinal(action: Action): boolean {
  if (action.kind !== 'update-node') return !isQuestion(action);
  if (isUncordon(action)) return true;
  // Marking a hook's cause as drained is not final, because the hook has been completed by then.
  const drained = (causes: readonly Cause[] = []): number =>
    causes.filter((cause) => cause.state === 'drained' && !isHook(cause)).length;
  return drained(action.record?.causes) > drained(action.node.record?.causes);
}
