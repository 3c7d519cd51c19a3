import { isLive, isOpen, recordedCauses } from '../decide/facts/causes.js';
import { standingCordon } from '../decide/facts/nodes.js';
import { hasNewerRecord } from '../decide/facts/pause.js';
import { isDue, policyOf } from '../decide/index.js';
import { conditionChanges } from '../kubernetes/node-health.js';
import { patchConditions } from '../kubernetes/nodes.js';
import type { DrainCondition, Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { counted, isoTime } from '../printable.js';
import { emptyReport, type GuardOptions, type GuardReport, mayGuard } from './report.js';

// Upstream's conditions `DrainInProgress` and `Drained` only repeat what the Node's record says. So no work waits for
// them, and whoever finds them wrong may put them right.

const MOST_TRIES = 3;

/** `kubectl safe-drain` sets none, because a script that ends with `kubectl uncordon` would leave it behind. */
function wantedOn(node: Node, clock: Pick<Snapshot, 'config' | 'now'>): DrainCondition | undefined {
  const causes = recordedCauses(node).filter(
    (cause) => isLive(cause) && !cause.kubectl && policyOf(cause).drain === 'orderly' && isDue(cause, clock),
  );
  if (!standingCordon(node) || causes.length === 0) return undefined;
  return causes.some(isOpen) ? 'DrainInProgress' : 'Drained';
}

function changesFor({ config, kube }: Ports, node: Node | undefined, { isRemoving }: GuardOptions = {}): object[] {
  const now = kube.now();
  if (!node || hasNewerRecord({ node }) || (!node.record && !node.conditions)) return [];
  return conditionChanges(node, isRemoving ? undefined : wantedOn(node, { config, now }), isoTime(now));
}

export function hasWrongConditions(ports: Ports, node: Node | undefined): boolean {
  return changesFor(ports, node).length > 0;
}

/** Brings one Node's conditions up to date. It never fails: it says whether it could, and a sweep tries again. */
export async function setDrainConditions(
  ports: Ports,
  observer: Observer,
  { uid }: Pick<Node, 'uid'>,
  options?: GuardOptions,
): Promise<boolean> {
  try {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const node = observer.nodes.get(uid);
      const changes = changesFor(ports, node, options);
      if (!node || changes.length === 0) return true;
      const written = await patchConditions(ports.kube, node, changes);
      if (written) observer.nodes.put(written);
      else await observer.reread(node);
    }
    return true;
  } catch {
    return false;
  }
}

/** Sets what a runner that was killed has not, and clears what `kubectl uncordon` has left behind. */
export async function keepDrainConditions(
  ports: Ports,
  observer: Observer,
  options: GuardOptions,
): Promise<GuardReport> {
  const report = emptyReport();
  const wrong = observer.nodes.items.filter((node) => changesFor(ports, node, options).length > 0);
  if (options.isDry && wrong.length > 0)
    report.notes.push(
      `would ${options.isRemoving ? 'remove' : 'set'} the conditions of ${counted(wrong.length, 'node')}`,
    );
  for (const node of wrong.filter((each) => mayGuard(observer.snapshot({ node: each }), options))) {
    if (Date.now() >= (options.until ?? Number.POSITIVE_INFINITY)) break;
    // Without the right, every other Node would be refused too. `doctor` says that it is missing.
    if (!(await setDrainConditions(ports, observer, node, options))) break;
  }
  return report;
}
