import { stormOf } from '../decide/facts/health.js';
import { swapStorm } from '../kubernetes/state.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { emptyReport, type GuardOptions, type GuardReport, mayGuard } from './report.js';

/** Notes how long a storm has lasted, so that the faults which outlast it are repaired one at a time. */
export async function noteStorm({ kube }: Ports, observer: Observer, options: GuardOptions): Promise<GuardReport> {
  for (;;) {
    const snapshot = observer.snapshot();
    const { latest = 0 } = stormOf(snapshot) ?? {};
    if (latest <= (snapshot.state?.stormAt ?? 0) || options.isRemoving || !mayGuard(snapshot, options))
      return emptyReport();
    const written = await swapStorm(kube, snapshot.state, latest);
    if (written) observer.state.put(written);
    else await observer.state.refresh();
  }
}
