// The entry to the estimate of where pods can go. `rules/` has the scheduler's filters, and `search.ts` plays the drain.

import { groupBy } from '../../../group.js';
import type { Budget, Pod } from '../../../model/cluster.js';
import type { Misfit, Refuge } from '../../../model/placement.js';
import { autoscalersAmong, isMadeOnDemand } from './autoscalers.js';
import { Census, type ClusterToFit } from './census.js';
import { Layout } from './layout.js';
import { Placer } from './placer.js';
import type { Move, Playout } from './playout.js';
import { hasPodsLeft, Search, waitOf } from './search.js';

export type { ClusterToFit, Move };

/** A pod whose replacement no node would take. */
export interface Unplaced {
  readonly pod: Pod;
  readonly why: Misfit;
  readonly where: Refuge;
}

/** A pod that would never leave its node. */
export interface Stall {
  readonly pod: Pod;
  /** The budget that holds it. Without one, its surge does. */
  readonly budget?: Budget;
  /** The replacement that it waits for in vain, if there is one. */
  readonly cause?: Unplaced;
  /** If not, it takes an unlucky order or choice of nodes. */
  readonly isLikely: boolean;
}

export interface Fit {
  /** On the nodes that there are now. */
  readonly misfits: readonly Unplaced[];
  readonly stalls: readonly Stall[];
  /** The pods that would stall too, if the cluster's autoscaler added no node. */
  readonly awaitingNodes: readonly Pod[];
}

/** Judges moves that are made together. The nodes of their pods take no other pod meanwhile, nor do the others that are named. */
export type Estimate = (moves: readonly Move[], alsoLeaving?: readonly string[]) => Fit;

/** Make one estimator for many estimates, because they share its indexes. */
export function estimatorFor(cluster: ClusterToFit, { isReplaced = false }: { isReplaced?: boolean } = {}): Estimate {
  const census = new Census(cluster);
  const placer = new Placer(census);
  let autoscalers: ClusterToFit['pods'] | undefined;

  return (moves, alsoLeaving = []) => {
    const names = [...alsoLeaving, ...moves.map(({ pod }) => pod.node)];
    const leaving = new Set(names.flatMap((node) => census.nodeOf({ node }) ?? []));
    const empty = new Layout(census, leaving);
    const { misfits, stalls } = outcomeOf(new Search(placer, moves, empty, () => isReplaced), placer);
    if (isReplaced || !stalls.some(({ cause }) => cause)) return { misfits, stalls, awaitingNodes: [] };

    autoscalers ??= autoscalersAmong(census.pods);
    // An autoscaler that is left Pending itself adds nothing.
    const hasAutoscaler = autoscalers.some(({ uid }) => !misfits.some(({ pod }) => pod.uid === uid));
    const mayGrow = ({ pod }: Move): boolean => {
      const node = census.nodeOf(pod);
      return hasAutoscaler || (node !== undefined && isMadeOnDemand(node));
    };
    const left = moves.some(mayGrow) ? outcomeOf(new Search(placer, moves, empty, mayGrow), placer).stalls : stalls;
    const stillHeld = new Set(left.map(({ pod }) => pod));
    return { misfits, stalls: left, awaitingNodes: stalls.map(({ pod }) => pod).filter((pod) => !stillHeld.has(pod)) };
  };
}

/** Pods that stall are then evicted as if by force, to find what else is in the way and what would not fit. */
function outcomeOf(search: Search, placer: Placer): Pick<Fit, 'misfits' | 'stalls'> {
  const { playout, isLikely } = search.run();
  const { moves } = playout;
  const stalls: Stall[] = [];
  while (hasPodsLeft(playout)) {
    const homeless = groupBy(
      moves.filter((move) => playout.lacksNode(move)),
      waitOf,
    );
    const held = moves.filter((move) => playout.isOnNode(move) && playout.hasTurn(move));
    for (const [name, waiting] of groupBy(held, waitOf)) {
      const awaited = homeless.get(name) ?? [];
      const first = awaited.find((each) => !playout.awaitsOrdinal(each)) ?? awaited[0];
      const cause = first && unplaced(first, playout, placer);
      for (const move of waiting)
        stalls.push({ pod: move.pod, budget: playout.awaitsSurge(move) ? undefined : move.budget, cause, isLikely });
    }
    for (const move of held) playout.evict(move);
    search.playOn(playout);
  }
  const misfits = moves.filter((move) => playout.lacksNode(move)).map((move) => unplaced(move, playout, placer));
  return { misfits, stalls };
}

function unplaced(move: Move, playout: Playout, placer: Placer): Unplaced {
  const [{ pod }, { layout }] = [move, playout];
  const isOnlyLate = playout.awaitsOrdinal(move) && placer.nodesFor(pod, layout, 1).length > 0;
  return { pod, why: isOnlyLate ? 'ordinal' : placer.whyNone(pod, layout), where: placer.refugeOf(pod, layout) };
}
