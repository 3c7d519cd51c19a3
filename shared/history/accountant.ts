import { randomUUID } from 'node:crypto';
import { budgetsOf } from '../decide/facts/budgets.js';
import { isBeingDrained, isOpen, recordedCauses } from '../decide/facts/causes.js';
import { hasNewerRecord, mayWrite } from '../decide/facts/pause.js';
import { podObject } from '../decide/facts/pods.js';
import { holdsOnSkipping, isDue, type Remediation } from '../decide/index.js';
import { digest } from '../deployed-names.js';
import type { Account, Cost } from '../model/account.js';
import type { Reply } from '../model/attempt.js';
import { needsAttention } from '../model/blocker.js';
import type { Budget, Pod } from '../model/cluster.js';
import { machineOf, type PodAction, type Snapshot } from '../model/decision.js';
import type { ProgressKind } from '../model/progress.js';
import type { Outcome } from '../model/result.js';
import { subjectOf, type Task } from '../model/task.js';
import type { Ports } from '../observe/ports.js';
import { shortened } from '../printable.js';
import { explainAll } from '../text/blockers.js';
import { SECOND } from '../time.js';
import { costsIn, costsOf, costsOfSkipping, settledGraces } from './pure/costs.js';
import type { Removal } from './pure/effects.js';
import { bounded, mergeAccounts, withoutVoids } from './pure/merge.js';
import { Witness } from './witness.js';
import { HistoryWriter } from './writer.js';

const LONGEST_TEXT = 200;
/** The answer to a request comes a little after its grace has begun. */
const CLOCK_SLACK = SECOND / 2;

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
  private readonly witness: Witness;
  private readonly name = randomUUID().slice(0, 8);
  /** The latest decision, and the pods that this runner has seen stopping. */
  private latest: { readonly decision: Remediation; readonly snapshot: Snapshot } | undefined;
  private readonly stopping = new Set<string>();
  private hasOpened = false;
  private hasNews = false;
  private isWritable = false;

  constructor(
    private readonly ports: Ports,
    earlier: Account | undefined,
  ) {
    this.account = earlier;
    this.writer = new HistoryWriter(ports, () => (this.isWritable ? this.withPending : undefined));
    this.witness = new Witness(
      ports,
      () => this.account?.costs ?? [],
      (costs) => this.add({ costs: [...costs] }),
    );
  }

  /** Opens the account once the remediation has begun. */
  look(task: Task, snapshot: Snapshot): void {
    const { node, now } = snapshot;
    this.isWritable = mayWrite(snapshot) && !hasNewerRecord({ node });
    const id = this.account?.id ?? idOf(task, snapshot);
    if (!id) return;
    const cordonedAt = node?.record?.cordon?.at;
    this.writer.others = snapshot.nodes.filter((other) => other.uid !== node?.uid && isBeingDrained(other)).length;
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
      hasEffects: true,
    };
    // Store the account even if it is still empty, in case the runner is killed before the end.
    if (task.isNew && !this.hasOpened) this.noteNews();
    const causes = recordedCauses(node).filter((cause) => isOpen(cause) && isDue(cause, snapshot));
    if (causes.some(({ kind }) => !this.account?.causes.includes(kind)))
      this.add({ causes: causes.map(({ kind }) => kind) });
    const known = JSON.stringify(this.account?.askers ?? []);
    const askers = causes.flatMap(({ asker }) => (asker && !known.includes(JSON.stringify(asker)) ? asker : []));
    if (askers.length > 0) this.add({ askers });
  }

  did(kind: ProgressKind): void {
    const stage = STAGES[kind];
    if (kind === 'handed-over' || kind === 'terminated' || kind === 'released') this.noteEnd(kind);
    // Only the first eviction's time is kept, so the account need not be merged again for each pod.
    if (!stage || (stage === 'evicting' && this.hasStage(stage))) return;
    this.add({ stages: [{ stage, at: exactTime(this.ports.kube.now()) }] });
  }

  saw(decision: Remediation, snapshot: Snapshot): void {
    const { blockers, notes, drain } = decision;
    if (snapshot.contents) {
      this.latest = { decision, snapshot };
      this.settleGraces(snapshot.contents.pods, snapshot.now);
    }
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
        reason: shortened(reason, LONGEST_TEXT),
        since: at,
      })),
      costs: costs.map((cost) => ({ ...cost, at })),
    });
  }

  /** Stores a request's costs before it is sent, so that a crash just after it does not hide them. */
  async before(action: PodAction, budgets: readonly Budget[], isRepeat: boolean): Promise<void> {
    const at = exactTime(this.ports.kube.now());
    const costs = costsOf(action, budgets).map((cost) => ({ ...cost, at }));
    this.witness.expect(action.pod);
    const isLikelyRefused = action.kind === 'evict' && (isRepeat || action.isOnlySignal === true);
    if (costs.length === 0 || isLikelyRefused) return;
    this.pending.set(action.pod.uid, costs);
    this.hasNews = true;
    await this.writer.now();
  }

  after(action: PodAction, budgets: readonly Budget[], reply: Reply | undefined, listVersion: string): void {
    // A request that has had no answer may have gone through, so its costs stay in the account as unconfirmed.
    if (reply?.kind === 'refused' && reply.by === 'server') return;
    const { pod, graceSeconds = 0 } = action;
    if (this.pending.delete(pod.uid)) this.writer.soon();
    if (reply?.kind !== 'accepted') return;
    const now = this.ports.kube.now();
    const untilSeen = { isUnconfirmed: true, dueAt: exactTime(now + graceSeconds * SECOND - CLOCK_SLACK) };
    const costs = costsOf(action, budgets).map((cost) => ({
      ...cost,
      at: exactTime(now),
      ...(cost.kind === 'grace-cut' && untilSeen),
    }));
    if (costs.length > 0) this.add({ costs });
    this.stopping.add(podObject(pod));
    // A pod on a dead instance has been down since it was last Ready.
    const wasDown = action.kind === 'delete' && action.why === 'dead-instance' && pod.phase === 'Running';
    if (pod.deletion && !wasDown) return;
    const wasEvicted = action.kind === 'evict';
    const wasGuarded =
      pod.detached !== undefined || (wasEvicted && budgetsOf(pod, budgets).some(({ desired }) => desired > 0));
    const at = wasDown && !pod.isReady ? pod.readyChangedAt : now;
    this.witnessRemoval({ pod, at, wasServing: pod.isReady || wasDown, wasEvicted, wasGuarded, listVersion });
  }

  /** Stores what is new, with the outcome if there is one, and returns the whole account. */
  async close(outcome?: Outcome): Promise<Account | undefined> {
    if (outcome && outcome !== 'nothing' && outcome !== 'ignored')
      this.add({ outcome, endedAt: exactTime(this.ports.kube.now()) });
    const { witness } = this;
    if (witness.hasRemovals || outcome) await witness.close(this.latest?.decision.drain?.isEmpty ?? false);
    if (witness.hasRemovals) this.noteDoubt(witness.doubt);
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
    this.witness.stop();
  }

  get soFar(): Account | undefined {
    const account = this.withPending;
    return account && bounded(withoutVoids(account));
  }

  private get withPending(): Account | undefined {
    const costs = [...this.pending.values()].flat().map((cost) => ({ ...cost, isUnconfirmed: true }));
    return this.account && mergeAccounts(this.account, { ...this.account, costs });
  }

  private witnessRemoval(removal: Removal): void {
    // If this runner is killed, the account must not look as if nothing had been lost.
    if (!this.witness.hasRemovals) this.add({ costs: [{ ...this.unknown(''), isUnconfirmed: true }] });
    this.witness.note(removal);
  }

  private noteDoubt(doubt: string | undefined): void {
    const lasting = doubt ? [{ ...this.unknown(`: ${shortened(doubt, LONGEST_TEXT)}`), runner: undefined }] : [];
    this.add({ costs: [{ ...this.unknown(''), isVoid: true }, ...lasting] });
  }

  private unknown(because: string): Cost {
    const what = `has lost pods, and what became of their workloads is not fully known${because}`;
    return {
      kind: 'unknown',
      object: this.account?.target ?? '',
      what,
      at: exactTime(this.ports.kube.now()),
      runner: this.name,
    };
  }

  private settleGraces(pods: readonly Pod[], now: number): void {
    const costs = settledGraces(this.account?.costs ?? [], pods, now, this.stopping);
    if (costs.length > 0) this.add({ costs });
    for (const pod of pods) if (pod.deletion) this.stopping.add(podObject(pod));
  }

  /** The pods that drainward has left on the node end with the instance, unless its Machine's controller drains them. */
  private noteEnd(kind: ProgressKind): void {
    const { decision, snapshot } = this.latest ?? {};
    const machine = snapshot && machineOf(snapshot);
    if (!decision || !snapshot || (machine && kind === 'released')) return;
    const at = this.ports.kube.now();
    const passed = machine && kind === 'handed-over' ? costsOfSkipping(holdsOnSkipping(snapshot, machine, at)) : [];
    if (passed.length > 0) this.add({ costs: passed.map((cost) => ({ ...cost, at: exactTime(at) })) });
    const { staying, leaving } = decision.pods;
    for (const pod of [
      ...staying.filter(({ why }) => why === 'skipped' || why === 'returned').map((each) => each.pod),
      ...leaving,
    ]) {
      if (!pod.deletion)
        this.witnessRemoval({
          pod,
          at,
          wasServing: pod.isReady,
          wasEvicted: false,
          wasGuarded: false,
          listVersion: pod.version,
        });
    }
  }

  private hasStage(name: string): boolean {
    return this.account?.stages.some(({ stage }) => stage === name) === true;
  }

  private add(news: Partial<Account>): void {
    const before = this.account;
    if (!before) return;
    this.account = mergeAccounts({ ...before, ...news }, before);
    if (JSON.stringify(this.account) !== JSON.stringify(before)) this.noteNews({ canWait: !news.costs?.length });
  }

  private noteNews(options?: { canWait: boolean }): void {
    this.hasOpened = true;
    this.hasNews = true;
    this.writer.soon(options);
  }
}

function exactTime(time: number): string {
  return new Date(time).toISOString();
}
