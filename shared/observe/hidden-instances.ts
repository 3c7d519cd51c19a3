import { mayWrite } from '../decide/facts/pause.js';
import { swapHiddenInstances } from '../kubernetes/state.js';
import type { Observer } from './observer.js';
import type { Ports } from './ports.js';
import { type Evidence, hiddenAfter } from './pure/proof.js';

/**
 * Stores which instances EC2 leaves out although their kubelets are alive. Once such a kubelet has fallen silent, nothing
 * else would tell its instance from a terminated one. `reading` must be about every Node.
 */
export async function noteHiddenInstances(
  { kube }: Ports,
  observer: Observer,
  reading: Pick<Evidence, 'nodes' | 'instances' | 'unread'>,
): Promise<void> {
  for (;;) {
    const snapshot = observer.snapshot();
    const { state } = snapshot;
    const hidden = hiddenAfter(
      { ...reading, state },
      observer.machines.listedAt > 0 ? observer.machines.items : undefined,
    );
    if (hidden.join() === (state?.hiddenInstances.join() ?? '') || !mayWrite(snapshot)) return;
    const written = await swapHiddenInstances(kube, state, hidden);
    if (written) return observer.state.put(written);
    await observer.state.refresh();
  }
}
