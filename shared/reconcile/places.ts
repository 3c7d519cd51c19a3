import { claimPlace } from '../decide/places.js';
import { brakeOn } from '../decide/safety.js';
import { findState, swapPlaces } from '../kubernetes/state.js';
import type { Node } from '../model/cluster.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { backoff, sleep } from '../wait.js';

/** Claims one of the `maxVoluntaryDrains` places, by compare and swap. `changed` means: decide again. */
export async function takePlace(ports: Ports, observer: Observer, node: Node): Promise<'taken' | 'full' | 'changed'> {
  const { kube, config } = ports;
  for (let attempt = 0; ; attempt++) {
    // The claims first: any Node that is in them has then been seen at least as late as its claim.
    const state = await findState(kube);
    await observer.nodes.refresh();
    if (state) observer.state.put(state);
    if (brakeOn({ state }) || observer.nodes.get(node.uid)?.version !== node.version) return 'changed';
    const places = claimPlace(node, state?.places ?? [], observer.nodes.items, config);
    if (!places) return 'full';
    if (await swapPlaces(kube, state, places)) return 'taken';
    await sleep(backoff(attempt, 10, 500), kube.signal);
  }
}
