import { isOpen, recordedCauses } from '../decide/facts/causes.js';
import { hasNewerRecord, mayWrite } from '../decide/facts/pause.js';
import { isDue, type Remediation } from '../decide/index.js';
import { digest } from '../deployed-names.js';
import type { Account, Cost } from '../model/account.js';
import type { Reply } from '../model/attempt.js';
import { needsAttention } from '../model/blocker.js';
import type { Budget } from '../model/cluster.js';
import type { PodAction, Snapshot } from '../model/decision.js';
import type { ProgressKind } from '../model/progress.js';
import type { Outcome } from '../model/result.js';
import { subjectOf, type Task } from '../model/task.js';
import type { Ports } from '../observe/ports.js';
import { shortened } from '../printable.js';
import { explainAll } from '../text/blockers.js';
import { costsIn, costsOf } from './pure/costs.js';
import { bounded, mergeAccounts } from './pure/merge.js';
import { HistoryWriter } from './writer.js';

const LONGEST_REASON = 200;

const STAGES: Partial<Record<ProgressKind, string>> = {
  cordoned: 'cordoned',
  surged: 'surging',
  evicted: 'evicting',
  deleted: 'evicting',
  detached: 'detached',
  stopped: 'stopped',
  tainted: 'out-of-service',
  'handed-over': 'handed-over',
  terminated: 'terminated',
  'node-deleted': 'node-deleted',
  'finalizer-removed': 'finished',
  drained: 'drained',
  released: 'released',
  restored: 'restored',
};

/**
 * The id of the account. A Machine's deletion is identified by the Machine, because it outlives the Node. Other work is
 * identified by its cordon.
 */
function idOf(task: Task, { node, instanceId }: Pick<Snapshot, 'node' | 'instanceId'>): string | undefined {
  if (task.machine) return `machine-${digest(task.machine.uid)}`;
  const cordon = node?.record?.cordon;
  return cordon && `node-${digest(`${instanceId ?? node.uid} ${cordon.at}`)}`;
}

/** Builds the account (the summary that `history` shows) from what one runner sees and does. */
export class Accountant {
  /** This includes what the task's earlier steps have handed on. */
  private account: Account | undefined;
  /** By pod UID, the costs of the requests that are on their way. */
  private readonly pending = new Map<string, Cost[]>();
  private readonly writer: HistoryWriter;
  private hasOpened = false;
  private hasNews = false;
  private isWritable = false;

  constructor(
    private readonly ports: Ports,
    earlier: Account | undefined,
  ) {
    this.account = earlier;
    this.writer = new HistoryWriter(ports, () => (this.isWritable ? this.withPending : undefined));
  }

  /** Opens the account once the remediation has begun. */
  look(task: Task, snapshot: Snapshot): void {
    const { node, now } = snapshot;
    this.isWritable = mayWrite(snapshot) && !hasNewerRecord({ node });
    const id = this.account?.id ?? idOf(task, snapshot);
    if (!id) return;
    const cordonedAt = node?.record?.cordon?.at;
    this.account ??= {
      version: 1,
      id,
      target: subjectOf(task),
      instanceId: snapshot.instanceId ?? task.instanceId,
      machine: task.machine?.name,
      causes: task.cause === 'review' ? [] : [task.cause],
      startedAt: exactTime(cordonedAt ?? now),
      stages: cordonedAt === undefined ? [] : [{ stage: 'cordoned', at: exactTime(cordonedAt) }],
      blockers: [],
      costs: [],
    };
    // Store the account even if it is still empty, in case the runner is killed before the end.
    if (task.isNew && !this.hasOpened) this.noteNews();
    const causes = recordedCauses(node).filter((cause) => isOpen(cause) && isDue(cause, snapshot));
    if (causes.some(({ kind }) => !this.account?.causes.includes(kind)))
      this.add({ causes: causes.map(({ kind }) => kind) });
  }

  did(kind: ProgressKind): void {
    const stage = STAGES[kind];
    // Only the first eviction's time is kept, so the account need not be merged again for each pod.
    if (!stage || (stage === 'evicting' && this.hasStage(stage))) return;
    this.add({ stages: [{ stage, at: exactTime(this.ports.kube.now()) }] });
  }

  saw({ blockers, notes, drain }: Remediation, snapshot: Snapshot): void {
    if (drain?.isEmpty && this.hasStage('evicting') && !this.hasStage('emptied'))
      this.add({ stages: [{ stage: 'emptied', at: exactTime(snapshot.now) }] });
    const isNewIn =
      (known: readonly { kind: string; object: string }[] = []) =>
      (it: { kind: string; object: string }): boolean =>
        !known.some(({ kind, object }) => kind === it.kind && object === it.object);
    const fresh = blockers.filter(needsAttention).filter(isNewIn(this.account?.blockers));
    const costs = costsIn(notes, snapshot.now).filter(isNewIn(this.account?.costs));
    if (!this.account || fresh.length + costs.length === 0) return;
    const at = exactTime(snapshot.now);
    this.add({
      blockers: explainAll(fresh, snapshot, '').map(({ kind, object, reason }) => ({
        kind,
        object,
        reason: shortened(reason, LONGEST_REASON),
        since: at,
      })),
      costs: costs.map((cost) => ({ ...cost, at })),
    });
  }

  /** Stores a request's costs before it is sent, so that a crash just after it does not hide them. */
  async before(action: PodAction, budgets: readonly Budget[], isRepeat: boolean): Promise<void> {
    const at = exactTime(this.ports.kube.now());
    const costs = costsOf(action, budgets).map((cost) => ({ ...cost, at }));
    const isLikelyRefused = action.kind === 'evict' && (isRepeat || action.isOnlySignal === true);
    if (costs.length === 0 || isLikelyRefused) return;
    this.pending.set(action.pod.uid, costs);
    this.hasNews = true;
    await this.writer.now();
  }

  after(action: PodAction, budgets: readonly Budget[], reply: Reply | undefined): void {
    // A request that has had no answer may have gone through, so its costs stay in the account as unconfirmed.
    if (reply?.kind === 'refused' && reply.by === 'server') return;
    if (this.pending.delete(action.pod.uid)) this.writer.soon();
    const costs = reply?.kind === 'accepted' ? costsOf(action, budgets) : [];
    if (costs.length > 0) this.add({ costs: costs.map((cost) => ({ ...cost, at: exactTime(this.ports.kube.now()) })) });
  }

  /** Stores what is new, with the outcome if there is one, and returns the whole account. */
  async close(outcome?: Outcome): Promise<Account | undefined> {
    if (outcome && outcome !== 'nothing' && outcome !== 'ignored')
      this.add({ outcome, endedAt: exactTime(this.ports.kube.now()) });
    if (!this.hasNews) return this.soFar;
    this.hasNews = false;
    this.account = (await this.writer.close()) ?? this.account;
    return this.soFar;
  }

  /** From now on, what is new is stored while the work goes on, and not only at its end. */
  start(): void {
    this.writer.start();
    if (this.hasNews) this.writer.soon();
  }

  stop(): void {
    this.writer.stop();
  }

  get soFar(): Account | undefined {
    const account = this.withPending;
    return account && bounded(account);
  }

  private get withPending(): Account | undefined {
    const costs = [...this.pending.values()].flat().map((cost) => ({ ...cost, isUnconfirmed: true }));
    return this.account && mergeAccounts(this.account, { ...this.account, costs });
  }

  private hasStage(name: string): boolean {
    return this.account?.stages.some(({ stage }) => stage === name) === true;
  }

  private add(news: Partial<Account>): void {
    const before = this.account;
    if (!before) return;
    this.account = mergeAccounts({ ...before, ...news }, before);
    if (JSON.stringify(this.account) !== JSON.stringify(before)) this.noteNews();
  }

  private noteNews(): void {
    this.hasOpened = true;
    this.hasNews = true;
    this.writer.soon();
  }
}

function exactTime(time: number): string {
  return new Date(time).toISOString();
}
