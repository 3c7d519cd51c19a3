import { claimPlace } from '../decide/nodes.js';
import { findState, swapPlaces } from '../kubernetes/state.js';
import type { Node } from '../model/cluster.js';
import { backoff, sleep } from '../wait.js';
import type { Observer } from './observer.js';
import type { Ports } from './ports.js';

/** Claims one of the `maxVoluntaryDrains` places, by compare and swap. `changed` means: decide again. */
export async function takePlace(ports: Ports, observer: Observer, node: Node): Promise<'taken' | 'full' | 'changed'> {
  const { kube, config } = ports;
  for (let attempt = 0; ; attempt++) {
    // The claims first: any Node that is in them has then been seen at least as late as its claim.
    const state = await findState(kube);
    await observer.nodes.refresh();
    if (state) observer.state.put(state);
    if (state?.pausedAt !== undefined || observer.nodes.get(node.uid)?.version !== node.version) return 'changed';
    const places = claimPlace(node, state?.places ?? [], observer.nodes.items, config);
    if (!places) return 'full';
    if (await swapPlaces(kube, state, places)) return 'taken';
    await sleep(backoff(attempt, 10, 500), kube.signal);
  }
}
