import pLimit, { type LimitFunction } from 'p-limit';
import { activePause } from '../decide/facts/pause.js';
import { canHavePlace, claimPlace, withUnseenClaims } from '../decide/index.js';
import { swapPlaces } from '../kubernetes/state.js';
import type { Node } from '../model/cluster.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { backoff, sleep } from '../wait.js';

/**
 * The runners of one process claim one at a time, so that the later ones see without a request that no place is left.
 */
const turns = new WeakMap<Observer, LimitFunction>();

/**
 * Claims one of the `maxVoluntaryDrains` places, by compare and swap. If it returns false, the caller decides again.
 */
export function takePlace({ kube }: Ports, observer: Observer, node: Node): Promise<boolean> {
  const inTurn = turns.get(observer) ?? pLimit(1);
  turns.set(observer, inTurn);
  observer.includeCordoned();
  return inTurn(async () => {
    for (let attempt = 0; canHavePlace(node, observer.snapshot()); attempt++) {
      // Read the claims before the Nodes. A Node that was read before its claim was made would make that claim look
      // abandoned.
      await observer.state.refresh();
      const { state } = observer.snapshot();
      await observer.nodes.refresh();
      if (activePause({ state }) || observer.nodes.get(node.uid)?.version !== node.version) return false;
      const snapshot = observer.snapshot({ state });
      const claimed = claimPlace(node, state?.places ?? [], snapshot.nodes, snapshot);
      const places = claimed && withUnseenClaims(claimed, snapshot);
      if (claimed && !places) await observer.readEveryNode();
      const written = places && (await swapPlaces(kube, state, places));
      if (written) observer.state.put(written);
      if (written || !places) return written !== undefined;
      await sleep(backoff(attempt, 10, 500), kube.signal);
    }
    return false;
  });
}
