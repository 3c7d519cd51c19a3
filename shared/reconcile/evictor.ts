import pLimit from 'p-limit';
import { budgetsOf, versionsOf } from '../decide/drain/budgets.js';
import { askPod } from '../kubernetes/evict.js';
import type { Budget } from '../model/cluster.js';
import type { Attempt, PodAction } from '../model/decision.js';
import type { Ports } from '../observe/ports.js';
import { SECOND } from '../time.js';

const MOST_AT_ONCE = 16;

export interface EvictorHost {
  /** Asked just before each request, so that a pause or an undo stops those still in the queue. */
  isHalted(action: PodAction): boolean;
  onAnswer(action: PodAction, attempt: Attempt | undefined): void;
}

/** Sends evictions and deletions side by side, and remembers what became of each. */
export class Evictor {
  readonly attempts = new Map<string, Attempt>();
  private readonly limit = pLimit(MOST_AT_ONCE);
  private readonly inFlight = new Set<Promise<void>>();
  private readonly lastByBudget = new Map<string, Promise<void>>();
  private failure: unknown;

  constructor(
    private readonly ports: Ports,
    private readonly host: EvictorHost,
  ) {}

  get isBusy(): boolean {
    return this.inFlight.size > 0;
  }

  send(action: PodAction, budgets: readonly Budget[]): void {
    this.attempts.set(action.pod.uid, { kind: 'sending' });
    const versions = versionsOf(budgetsOf(action.pod, budgets));
    const budget = action.kind === 'evict' ? action.budget : undefined;
    // Two evictions that write one budget at once conflict in the server, which then sleeps for half a second.
    const turn = (budget && this.lastByBudget.get(budget)) || Promise.resolve();
    const sent: Promise<void> = turn
      .then(() => this.limit(() => this.ask(action, versions)))
      .then((attempt) => {
        this.inFlight.delete(sent);
        if (attempt) this.attempts.set(action.pod.uid, attempt);
        else this.attempts.delete(action.pod.uid);
        this.host.onAnswer(action, attempt);
      });
    this.inFlight.add(sent);
    if (budget) this.lastByBudget.set(budget, sent);
  }

  /** Throws, once, what a request has met that concerns more than its pod. */
  throwFailure(): void {
    const { failure } = this;
    this.failure = undefined;
    if (failure) throw failure;
  }

  async settle(): Promise<void> {
    await Promise.all(this.inFlight);
  }

  private async ask(action: PodAction, versions: string): Promise<Attempt | undefined> {
    const { kube } = this.ports;
    if (this.failure || this.host.isHalted(action)) return undefined;
    try {
      return await askPod(kube, action, versions);
    } catch (error) {
      this.failure ??= error;
      return { kind: 'retry', retryAt: kube.now() + SECOND };
    }
  }
}
