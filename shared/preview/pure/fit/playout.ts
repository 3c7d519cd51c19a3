import { workloadOf } from '../../../decide/facts/pods.js';
import type { Budget, Node, Pod } from '../../../model/cluster.js';
import type { Resident } from '../../../model/placement.js';
import type { Layout } from './layout.js';

/** How one pod leaves its node. */
export interface Move {
  readonly pod: Pod;
  /** A node's pods go in this order, the lowest first. */
  readonly order?: number;
  /** The budget that its eviction takes room from. */
  readonly budget?: Budget;
  /** Unless `isAlways`, it is surged only until another pod of its Deployment has been replaced. */
  readonly surge?: { readonly most: number; readonly isAlways: boolean };
  /** Its replacement names the node, so no scheduler has a say. */
  readonly namesItsNode?: boolean;
}

/** The pod is still on its node in the stages `waiting`, `surging` and `replaced`. */
type Stage = 'waiting' | 'pending' | 'surging' | 'replaced' | 'done';

/** How many evictions the budget allows. It is negative if the budget is short of healthy pods. */
export function roomIn({ allowed, healthy, desired }: Budget): number {
  return allowed > 0 ? allowed : Math.min(0, healthy - desired);
}

const turnOf = ({ pod, order = 0 }: Move): string => `turn ${pod.node} ${order}`;
const ordinalOf = ({ name }: Resident): number => Number(name.slice(name.lastIndexOf('-') + 1));

/** One way in which a drain could go, step by step. Its caller chooses the steps. */
export class Playout {
  private stages = new Map<string, Stage>();
  private homes = new Map<string, string>();
  /** The pods left in each turn, the evictions taken from each budget, and each Deployment's surges. */
  private counts = new Map<string, number>();

  private constructor(
    readonly moves: readonly Move[],
    readonly layout: Layout,
    private readonly orders: readonly number[],
  ) {}

  static start(moves: readonly Move[], layout: Layout): Playout {
    const playout = new Playout(moves, layout, [...new Set(moves.map(({ order = 0 }) => order))]);
    for (const move of moves) {
      playout.stages.set(move.pod.uid, 'waiting');
      playout.add(turnOf(move), 1);
    }
    return playout;
  }

  clone(): Playout {
    const copy = new Playout(this.moves, this.layout.clone(), this.orders);
    [copy.stages, copy.homes, copy.counts] = [new Map(this.stages), new Map(this.homes), new Map(this.counts)];
    return copy;
  }

  /** The same for two playouts that have come to the same state. */
  get key(): string {
    return this.moves.map(({ pod: { uid } }) => `${this.stages.get(uid)} ${this.homes.get(uid)}`).join();
  }

  isOnNode({ pod }: Move): boolean {
    const stage = this.stages.get(pod.uid);
    return stage !== 'pending' && stage !== 'done';
  }

  lacksNode({ pod }: Move): boolean {
    const stage = this.stages.get(pod.uid);
    return stage === 'pending' || stage === 'surging';
  }

  /**
   * A StatefulSet makes no pod while one with a lower number is not Ready. Its policy may say otherwise, so this is
   * assumed only where a budget waits for the pod.
   */
  awaitsOrdinal({ pod, budget }: Move): boolean {
    if (!budget || pod.owner?.kind !== 'StatefulSet') return false;
    const isDown = (other: Resident): boolean => !other.isReady || this.stages.get(other.uid) === 'pending';
    return this.layout.census.ofStatefulSet(pod.owner.uid).some((it) => ordinalOf(it) < ordinalOf(pod) && isDown(it));
  }

  hasTurn(move: Move): boolean {
    return this.orders.every((order) => order >= (move.order ?? 0) || this.count(turnOf({ ...move, order })) === 0);
  }

  awaitsSurge({ pod, surge }: Move): boolean {
    const stage = this.stages.get(pod.uid);
    if (stage !== 'waiting' || !surge) return stage === 'surging';
    return surge.isAlways || this.count(`replaced ${workloadOf(pod)}`) === 0;
  }

  /** Whether the drain can now evict the pod, or begin its surge. */
  mayAsk(move: Move): boolean {
    const { pod, budget, surge } = move;
    if (!this.isOnNode(move) || this.lacksNode(move) || !this.hasTurn(move)) return false;
    if (surge && this.awaitsSurge(move)) return this.count(`surges ${workloadOf(pod)}`) < surge.most;
    return !budget || this.count(budget.key) < roomIn(budget);
  }

  ask(move: Move): void {
    const { pod } = move;
    if (this.awaitsSurge(move)) {
      this.stages.set(pod.uid, 'surging');
      this.add(`surges ${workloadOf(pod)}`, 1);
      this.layout.detach(pod);
    } else this.evict(move);
  }

  /** Takes the pod off its node, whatever holds it. */
  evict(move: Move): void {
    const { pod, budget } = move;
    const stage = this.stages.get(pod.uid);
    // A pod that is stopping or detached already has been replaced already.
    const isOwedOne = stage !== 'replaced' && pod.owner && !pod.deletion && !pod.detached;
    this.stages.set(pod.uid, isOwedOne ? 'pending' : 'done');
    if (stage !== 'waiting') this.add(`surges ${workloadOf(pod)}`, -1);
    if (budget) this.add(budget.key, 1);
    this.add(turnOf(move), -1);
    this.layout.remove(pod);
  }

  place(move: Move, node: Node): void {
    const { pod, budget, surge } = move;
    this.stages.set(pod.uid, this.isOnNode(move) ? 'replaced' : 'done');
    this.homes.set(pod.uid, node.name);
    if (budget && pod.isReady) this.add(budget.key, -1);
    if (surge) this.add(`replaced ${workloadOf(pod)}`, 1);
    this.layout.place(pod, node);
  }

  private count(name: string): number {
    return this.counts.get(name) ?? 0;
  }

  private add(name: string, amount: number): void {
    this.counts.set(name, this.count(name) + amount);
  }
}
