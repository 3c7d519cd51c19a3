import { keepMcoGuard } from '../guards/mco.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import type { Verdict } from './runner.js';

/** What the MCO was told about a Machine goes when the Machine does. The next sweep makes up for a failure here. */
export async function tidyAfter(ports: Ports, observer: Observer, verdicts: readonly Verdict[]): Promise<void> {
  if (!verdicts.some(({ task }) => task.machine)) return;
  await observer.nodes
    .refresh()
    .then(() => observer.machines.refresh())
    .then(() => keepMcoGuard(ports, observer))
    .catch(() => {});
}
