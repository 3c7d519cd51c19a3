import { keepMcoGuard } from '../guards/mco.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import type { Verdict } from './runner.js';

/**
 * Updates the MCO guard after work on a Machine, so that its note no longer names one that has gone. If this fails, the
 * next sweep does it.
 */
export async function tidyAfter(ports: Ports, observer: Observer, verdicts: readonly Verdict[]): Promise<void> {
  if (!verdicts.some(({ task }) => task.machine)) return;
  await observer.nodes
    .refresh()
    .then(() => observer.machines.refresh())
    .then(() => keepMcoGuard(ports, observer))
    .catch(() => {});
}
