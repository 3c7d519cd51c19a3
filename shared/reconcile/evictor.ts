import pLimit from 'p-limit';
import { budgetsOf, versionsOf } from '../decide/facts/budgets.js';
import { askPod } from '../kubernetes/evict.js';
import { type Attempt, lastReplyOf, type Reply, refusedSince, type Sending } from '../model/attempt.js';
import type { Budget } from '../model/cluster.js';
import type { PodAction } from '../model/decision.js';
import type { Task } from '../model/task.js';
import { LINGERS_AFTER, within, withoutHolding } from '../wait.js';
import type { Gate } from './gate.js';
import type { TaskContext } from './task-context.js';

const MOST_AT_ONCE = 32;

/** Sends evictions and deletions in parallel, each once, and remembers the answers. */
export class Evictor {
  readonly attempts = new Map<string, Attempt>();
  private readonly limits = { evict: pLimit(MOST_AT_ONCE), delete: pLimit(MOST_AT_ONCE) };
  /** By pod UID. A deletion replaces the pod's eviction here, so that eviction is no longer waited for. */
  private readonly inFlight = new Map<string, Promise<void>>();
  private readonly lastByBudget = new Map<string, Promise<void>>();
  private failure: unknown;

  constructor(
    private readonly context: TaskContext,
    private readonly gate: Gate,
  ) {}

  get isBusy(): boolean {
    return this.inFlight.size > 0;
  }

  /** Since when each pod has been refused. The task's next step goes on counting from these times. */
  get refusals(): Task['refusals'] {
    const entries = [...this.attempts].flatMap(([uid, attempt]) => {
      const since = refusedSince(attempt);
      return since === undefined ? [] : [[uid, since] as const];
    });
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }

  send(action: PodAction, budgets: readonly Budget[]): void {
    const { uid } = action.pod;
    const lastReply = lastReplyOf(this.attempts.get(uid));
    const isDeletion = action.kind === 'delete';
    const spends = action.kind === 'evict' && !action.isOnlySignal;
    const sending: Sending = { kind: 'sending', at: this.context.ports.kube.now(), isDeletion, spends, lastReply };
    this.attempts.set(uid, sending);
    const budgetVersions = versionsOf(budgetsOf(action.pod, budgets));
    const budget = action.kind === 'evict' ? action.budget : undefined;
    // Two evictions that write one budget at once conflict in the server, which then sleeps for half a second.
    const ahead = budget && this.lastByBudget.get(budget);
    const sent = Promise.all([
      ahead && within(LINGERS_AFTER, ahead),
      this.context.accountant.before(action, this.context.observer.budgets.items, lastReply !== undefined),
    ])
      .then(() => withoutHolding(this.limits[action.kind], () => this.ask(action, sending, budgetVersions)))
      .then((reply) => {
        if (this.attempts.get(uid) !== sending) return;
        this.inFlight.delete(uid);
        const latest = reply ?? lastReply;
        if (latest) this.attempts.set(uid, latest);
        else this.attempts.delete(uid);
        this.noteReply(action, reply);
      });
    this.inFlight.set(uid, sent);
    if (budget) this.lastByBudget.set(budget, sent);
  }

  /**
   * Throws an error that concerns more than one pod, such as a missing permission, if a request has met one. It is
   * thrown only once.
   */
  throwFailure(): void {
    const { failure } = this;
    this.failure = undefined;
    if (failure) throw failure;
  }

  /** Waits for the answers that are on their way, but not for a webhook that hangs. */
  async settle(): Promise<void> {
    await within(3 * LINGERS_AFTER, Promise.all(this.inFlight.values()));
  }

  private noteReply(action: PodAction, reply: Reply | undefined): void {
    const { ports, observer, accountant, reporter, rereads, wakeup } = this.context;
    accountant.after(action, observer.budgets.items, reply, observer.pods(action.pod.node ?? '').listVersion);
    if (reply?.kind === 'accepted' && reply.since === reply.at) reporter.asked(action);
    if (reply) ports.replied?.(action, reply);
    if (reply?.kind === 'conflict') rereads.noteDoubtAboutPods();
    wakeup.ring();
  }

  private async ask(action: PodAction, sending: Sending, budgetVersions: string): Promise<Reply | undefined> {
    const { pod, graceSeconds = pod.graceSeconds } = action;
    if (this.failure || this.attempts.get(pod.uid) !== sending || this.gate.isClosed(action)) return undefined;
    try {
      return await askPod(this.context.ports.kube, action, {
        graceSeconds,
        budgetVersions,
        firstPause: this.context.ports.config.timings.firstPauseAfterRefusal,
        longestPause: this.context.ports.longestPause,
        wasDeletion: sending.isDeletion,
        lastReply: sending.lastReply,
        refusedSince: this.context.state.task.refusals?.[pod.uid],
        refusedPods: [...this.attempts.values()].filter((attempt) => refusedSince(attempt) !== undefined).length,
      });
    } catch (error) {
      this.failure ??= error;
      return undefined;
    }
  }
}
