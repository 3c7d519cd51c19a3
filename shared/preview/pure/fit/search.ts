import { workloadOf } from '../../../decide/facts/pods.js';
import { groupBy } from '../../../group.js';
import type { Node } from '../../../model/cluster.js';
import type { Layout } from './layout.js';
import type { Placer } from './placer.js';
import { type Move, Playout, roomIn } from './playout.js';

/** A pod that this many nodes would take is not expected to lose them all to the other pods. */
const PLENTY = 32;
/** Every order and every choice of nodes is tried for this many pods, up to this many states. */
const FEW_PODS = 10;
const MOST_STATES = 2000;
/** The unlucky playouts of one drain move this many pods at most, all told. */
const MOST_MOVES = 20_000;

type Choose = (move: Move, nodes: readonly Node[]) => Node | undefined;

/** The moves that wait for each other's replacements have the same name. */
export function waitOf({ pod, budget }: Move): string {
  return budget?.key ?? workloadOf(pod);
}

/**
 * Nobody can say in which order replacements reach the scheduler, nor which of several nodes it prefers. So this looks
 * for any way in which the drain could get stuck.
 */
export class Search {
  /** The moves whose replacements had few nodes to choose from. */
  private readonly cramped = new Set<Move>();
  private readonly enough: number;

  constructor(
    private readonly placer: Placer,
    private readonly moves: readonly Move[],
    private readonly empty: Layout,
    /** Whether an autoscaler would add a node like that of this move. */
    private readonly mayGrow: (move: Move) => boolean = () => false,
  ) {
    // Without rules about other pods, each pod can spoil only the node that it lands on.
    const areRelated = moves.some(({ pod: { placement: it } }) => it?.affinity ?? it?.antiAffinity ?? it?.spread);
    this.enough = areRelated ? PLENTY : Math.min(PLENTY, moves.length);
  }

  /** Gives a playout that is stuck if it finds one, and otherwise the likeliest. */
  run(): { playout: Playout; isLikely: boolean } {
    const likely = this.playOn(this.start());
    const unlucky = hasPodsLeft(likely) ? undefined : this.findUnlucky();
    return { playout: unlucky ?? likely, isLikely: !unlucky };
  }

  /** Goes on as far as it can, with each pod on the emptiest node, as the scheduler does by default. */
  playOn(playout: Playout): Playout {
    const emptiest: Choose = (_, nodes) => best(nodes, (node) => freeShare(node, playout.layout));
    while (this.sweep(playout, this.moves, emptiest) || this.grow(playout));
    return playout;
  }

  private start(): Playout {
    return Playout.start(this.moves, this.empty.clone());
  }

  private findUnlucky(): Playout | undefined {
    const awaited = [...groupBy(this.moves, waitOf).values()].filter(
      (moves) =>
        moves.some((move) => this.cramped.has(move)) &&
        moves.some(({ surge, budget }) => surge ?? (budget && moves.length > roomIn(budget))),
    );
    if (awaited.length === 0) return undefined;
    for (const victims of awaited.slice(0, Math.ceil(MOST_MOVES / this.moves.length))) {
      const playout = this.playAgainst(victims);
      if (hasPodsLeft(playout)) return playout;
    }
    return this.moves.length <= FEW_PODS ? this.tryAll(this.start(), new Set()) : undefined;
  }

  /** All the other pods go first, and fill the nodes that these need, one node after another. */
  private playAgainst(victims: readonly Move[]): Playout {
    const playout = this.start();
    const { layout } = playout;
    const fullest = (nodes: readonly Node[]): Node | undefined => best(nodes, (node) => -freeShare(node, layout));
    const spiteful: Choose = ({ pod }, nodes) => {
      const victim = victims.find((move) => playout.isOnNode(move) || playout.lacksNode(move));
      const needed = victim ? this.placer.nodesFor(victim.pod, layout, this.enough) : [];
      return fullest(needed.filter(this.placer.accepts(pod, layout))) ?? fullest(nodes);
    };
    const others = this.moves.filter((move) => !victims.includes(move));
    while (this.sweep(playout, others, spiteful) || this.sweep(playout, victims, spiteful) || this.grow(playout));
    return playout;
  }

  private tryAll(playout: Playout, seen: Set<string>): Playout | undefined {
    // A pod that nothing holds is evicted at once, so there is no choice to try.
    const isFree = (move: Move): boolean => !move.budget && !move.surge && playout.mayAsk(move);
    for (let free = this.moves.find(isFree); free; free = this.moves.find(isFree)) playout.ask(free);
    const { key } = playout;
    if (!hasPodsLeft(playout) || seen.has(key) || seen.size >= MOST_STATES) return undefined;
    seen.add(key);
    const steps = this.moves.flatMap((move): ((next: Playout) => void)[] =>
      playout.mayAsk(move)
        ? [(next) => next.ask(move)]
        : this.nodesFor(move, playout).map((node) => (next) => next.place(move, node)),
    );
    if (steps.length === 0) return this.grow(playout) ? this.tryAll(playout, seen) : playout;
    for (const step of steps) {
      const next = playout.clone();
      step(next);
      const stuck = this.tryAll(next, seen);
      if (stuck) return stuck;
    }
    return undefined;
  }

  /** Asks every pod that may go, and then places every replacement that fits. It says whether anything happened. */
  private sweep(playout: Playout, moves: readonly Move[], choose: Choose): boolean {
    let hasMoved = false;
    for (const move of moves) {
      if (!playout.mayAsk(move)) continue;
      playout.ask(move);
      hasMoved = true;
    }
    for (const move of moves.filter((each) => playout.lacksNode(each))) {
      const nodes = this.nodesFor(move, playout);
      if (nodes.length < this.enough) this.cramped.add(move);
      const node = nodes.length > 0 ? choose(move, nodes) : undefined;
      if (node) playout.place(move, node);
      hasMoved ||= node !== undefined;
    }
    return hasMoved;
  }

  private nodesFor(move: Move, playout: Playout): Node[] {
    if (!playout.lacksNode(move) || playout.awaitsOrdinal(move)) return [];
    const own = move.namesItsNode && playout.layout.census.nodeOf(move.pod);
    return own ? [own] : this.placer.nodesFor(move.pod, playout.layout, this.enough);
  }

  /** An autoscaler acts last, for the pods that are still Pending. */
  private grow(playout: Playout): boolean {
    let hasGrown = false;
    for (const move of this.moves) {
      if (!playout.lacksNode(move) || !this.mayGrow(move) || playout.awaitsOrdinal(move)) continue;
      const added = [...playout.layout.newNodes].findLast(this.placer.accepts(move.pod, playout.layout));
      const node = added ?? this.placer.newNodeFor(move.pod, playout.layout);
      if (node) playout.place(move, node);
      hasGrown ||= node !== undefined;
    }
    return hasGrown;
  }
}

export function hasPodsLeft(playout: Playout): boolean {
  return playout.moves.some((move) => playout.isOnNode(move));
}

function best(nodes: readonly Node[], scoreOf: (node: Node) => number): Node | undefined {
  const scores = nodes.map(scoreOf);
  return nodes[scores.indexOf(Math.max(...scores))];
}

function freeShare(node: Node, layout: Layout): number {
  const { cpu = 0, memory = 0, pods = 0 } = layout.usedOn(node);
  const { allocatable } = node;
  return 3 - cpu / (allocatable.cpu || 1) - memory / (allocatable.memory || 1) - pods / (allocatable.pods || 1);
}
