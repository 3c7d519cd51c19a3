import { SETTLE } from '../decide/facts/nodes.js';
import type { Remediation } from '../decide/index.js';
import type { Snapshot } from '../model/decision.js';
import { type Obstacle, obstaclesOf, ownPods } from './pure/obstacles.js';
import type { SafeDrainRequest } from './request.js';

/** Says how much longer the drain of one node may wait. Without `--timeout`, it ends wherever kubectl's would. */
export class Patience {
  /** Why it has given up, if that was not for the timeout. */
  gaveUpOn: readonly Obstacle[] = [];
  private firstSeen = new Map<string, number>();

  constructor(
    private readonly request: SafeDrainRequest,
    /** When `--timeout` ends, on this machine's clock. */
    private readonly until: number,
  ) {}

  timeLeft(snapshot: Snapshot, decision: Remediation): number {
    const obstacles = obstaclesOf(snapshot, decision, this.request);
    const left = this.timeFor(obstacles, snapshot);
    this.gaveUpOn = left <= 0 ? obstacles : [];
    return Math.min(left, Math.max(this.until - Date.now(), this.timeToSettle(snapshot, decision)));
  }

  private timeFor(obstacles: readonly Obstacle[], { now, config }: Snapshot): number {
    const keys = obstacles.filter(({ isFinal }) => !isFinal).map(({ object, stage = '' }) => `${object} ${stage}`);
    this.firstSeen = new Map(keys.map((key) => [key, this.firstSeen.get(key) ?? now]));
    if (obstacles.length === 0) return Number.POSITIVE_INFINITY;
    if (keys.length === 0) return 0;
    if (this.request.timeout) return Number.POSITIVE_INFINITY;
    // This is as long as the system-critical pods wait for refused ones, so they have been asked before the drain ends.
    return Math.max(...this.firstSeen.values()) + config.timings.deadlockAfter - now;
  }

  /** kubectl's timeout limits only the wait for pods, so it does not cut short the moment in which one may arrive. */
  private timeToSettle(snapshot: Snapshot, decision: Remediation): number {
    const { drain } = decision;
    const isEmpty = drain && ownPods(snapshot, decision, this.request.terms).length === 0;
    return isEmpty ? drain.cordon.at + SETTLE - snapshot.now : 0;
  }
}
