import { earliestDeadline, isOpen } from '../decide/facts/causes.js';
import { mayBelongToDeployment } from '../decide/facts/replicas.js';
import type { Remediation } from '../decide/index.js';
import { fieldIs } from '../kubernetes/paths.js';
import { lastReplyOf } from '../model/attempt.js';
import { type BlockerKind, needsAttention } from '../model/blocker.js';
import { type Decision, machineOf, type Snapshot } from '../model/decision.js';
import { MINUTE, SECOND } from '../time.js';
import type { Work } from './work.js';

export interface Limits {
  /** When to stop waiting, on this machine's clock. */
  readonly until: number;
  /** Stop sooner once nothing has moved for this long, unless something is about to. */
  readonly idleAfter?: number;
  /** Stop after `idleAfter` even if a timer is close, because nobody has been told yet that the work is blocked. */
  readonly hasNewsToTell?: boolean;
  /** How much longer to wait after this decision, in place of `until`. */
  readonly timeLeft?: (snapshot: Snapshot, decision: Remediation) => number;
  /** How long to keep retrying while the cluster or AWS keeps failing. */
  readonly patience: number;
}

const LONGEST_SLEEP = 30 * SECOND;
const STALLED_AFTER = 5 * SECOND;
const LONGEST_BURST = 3 * SECOND;
const SOON = 10 * SECOND;
const DEADLINE_NEAR = 150 * SECOND;
const PEER_POLL = 3 * SECOND;
/** A watch that starts from an older list replays every change since, which costs more than listing again. */
const RELIST_AFTER = SECOND / 2;
const ABOUT_PEERS: readonly BlockerKind[] = ['node-not-joined', 'node-deleted', 'last-node', 'no-place'];

/** Sleeps until a runner has reason to decide again: a watch has seen a change, or a timer is due. */
export class Waiter {
  private moved = false;
  /** Whether a change to another Node can end the wait. */
  private dependsOnPeers = false;
  private hasAwaitedReplies = false;
  private movedAt = Date.now();
  private standing = '';
  private busySince = 0;
  private accepted = 0;

  constructor(private readonly work: Work) {}

  /** Whether the work has made progress since this runner began. */
  get hasMoved(): boolean {
    return this.moved;
  }

  /** For the observer to call with the node that a change concerns. */
  readonly hear = (node: string | undefined): void => {
    const { state, wakeup } = this.work;
    if (node === undefined || node === state.target || !state.task.node || this.dependsOnPeers) wakeup.ring();
  };

  noteBurst(): void {
    this.busySince = Date.now();
  }

  /** Returns true if the runner should decide again, and false if it has reached a limit and should stop. */
  async wait(snapshot: Snapshot, decision: Remediation, limits: Limits): Promise<boolean> {
    const { work } = this;
    const { ports, observer, wakeup } = work;
    const standing = decision.blockers.map(({ kind, object }) => kind + object).join();
    // Only an accepted eviction counts as progress. If repeating a refused one did, a blocked drain would never be
    // idle.
    const accepted = [...work.evictor.attempts.values()].filter((it) => lastReplyOf(it)?.kind === 'accepted').length;
    const hasEvicted = accepted > this.accepted;
    this.accepted = accepted;
    if (hasEvicted || (this.standing !== '' && standing !== this.standing)) this.noteMovement();
    this.standing = standing;

    const idleFor = Date.now() - this.movedAt;
    const wakeIn = nextWake(decision, snapshot.now);
    const deadline = earliestDeadline(decision.causes.filter(isOpen)) ?? Number.POSITIVE_INFINITY;
    const mustTell = limits.hasNewsToTell && decision.blockers.some(needsAttention);
    const isAboutToMove = (wakeIn < SOON && !mustTell) || Math.abs(deadline - snapshot.now) < DEADLINE_NEAR;
    const idleLeft =
      isAboutToMove || work.evictor.isBusy || work.surger.isBusy
        ? LONGEST_SLEEP
        : (limits.idleAfter ?? MINUTE + idleFor) - idleFor;
    const allowed = limits.timeLeft?.(snapshot, decision) ?? limits.until - Date.now();
    const timeLeft = ports.kube.signal.aborted ? 0 : Math.min(allowed, idleLeft);
    if (idleFor >= STALLED_AFTER || timeLeft <= 0) work.reporter.stalled(snapshot, decision.blockers);
    if (timeLeft <= 0) {
      if (!work.evictor.isBusy || ports.kube.signal.aborted || this.hasAwaitedReplies) return false;
      this.hasAwaitedReplies = true;
      // Wait for the answers that are on their way, so that the report includes them.
      await work.evictor.settle();
      return true;
    }

    this.dependsOnPeers = decision.blockers.some(({ kind }) => ABOUT_PEERS.includes(kind));

    const pollsPeers = this.dependsOnPeers;
    const pollIn = (work.instance.nextAt ?? Number.POSITIVE_INFINITY) - snapshot.now;
    const stallIn = idleFor < STALLED_AFTER ? STALLED_AFTER - idleFor : LONGEST_SLEEP;
    await this.follow(snapshot, decision);
    const soonest = Math.min(
      timeLeft,
      wakeIn - (ports.kube.now() - snapshot.now),
      pollIn,
      stallIn,
      work.evictor.isBusy ? LONGEST_BURST : LONGEST_SLEEP,
    );
    await wakeup.sleep(Math.min(soonest, pollsPeers ? PEER_POLL : LONGEST_SLEEP), ports.kube.signal);
    // Several runners in one process watch every Node. A single runner watches only its own, so it must poll the
    // others.
    const isWatchingPeers = observer.runners > 1 && observer.nodes.isFollowed;
    if (pollsPeers && !isWatchingPeers && Date.now() - observer.nodes.listedAt >= PEER_POLL)
      await observer.nodes.refresh();
    return true;
  }

  /** Watches only what can end the wait. */
  private async follow(snapshot: Snapshot, { drain }: Remediation): Promise<void> {
    const { work } = this;
    const { observer, ports } = work;
    const { node, contents } = snapshot;
    const machine = machineOf(snapshot);
    const only = (name: string): { fieldSelector: string } | undefined =>
      observer.runners === 1 ? { fieldSelector: fieldIs('metadata.name', name) } : undefined;
    observer.state.follow();
    if (node) observer.nodes.follow(only(node.name));
    if (machine) observer.machines.follow(machine, only(machine.name));
    const surgeable = drain?.options.surge ? (contents?.pods.filter(mayBelongToDeployment) ?? []) : [];
    observer.workloads.follow(surgeable);
    if (surgeable.some(({ detached }) => detached)) observer.budgets.follow();
    // While a burst of evictions is going out, a watch would only report our own changes, so it starts afterwards.
    const burstAge = Math.min(Date.now() - this.busySince, snapshot.now - ports.kube.backloggedAt);
    const isBursting = work.evictor.isBusy && burstAge < LONGEST_BURST;
    if (!node || !(node.record?.cordon || drain) || !contents || isBursting) return;
    const pods = observer.pods(node.name);
    if (!pods.isFollowed && Date.now() - pods.listedAt > RELIST_AFTER) await pods.refresh();
    pods.follow();
    if (contents.attachments.length > 0) observer.attachments.follow();
    const wasRefused = [...contents.attempts.values()].some((attempt) => lastReplyOf(attempt)?.kind === 'budget');
    if (wasRefused || this.standing.includes('budget')) observer.budgets.follow();
  }

  noteMovement(): void {
    this.movedAt = Date.now();
    this.moved = true;
  }
}

export function nextWake({ wakeAt }: Decision, now: number): number {
  return Math.min(...wakeAt.filter((time) => time > now)) - now;
}
