import { whyNotDrain, whyPaused, whyReadOnly } from '../decide/safety.js';
import { nameOf } from '../decide/targets.js';
import type { Request } from '../events/request.js';
import { plainResult } from '../model/result.js';
import { referenceTo, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { announceOutages } from './outages.js';
import { type Accepted, causeFor, loadTargets, refused } from './targets.js';

/** All or nothing: one refused target keeps the others from being touched. */
export async function requestDrain(ports: Ports, observer: Observer, request: Request): Promise<Accepted> {
  const subjects = await loadTargets(observer, request.targets);
  const nodes = subjects.flatMap(({ node }) => node ?? []);
  const cause = causeFor(request, observer.snapshot());
  const refusals = nodes.flatMap((node) => {
    const snapshot = observer.snapshot({ node });
    const blocker = whyReadOnly(snapshot) ?? whyNotDrain(cause, node, nodes, snapshot) ?? whyPaused(snapshot);
    return blocker ? [refused(node.name, blocker, snapshot)] : [];
  });
  if (refusals.length > 0) return { results: refusals, tasks: [] };
  const { occurrence, since } = cause;
  return {
    outages: await announceOutages(ports, observer, nodes, cause),
    results: subjects
      .filter(({ node }) => !node)
      .map((subject) => plainResult(nameOf(subject), 'nothing', 'it has no Node')),
    tasks: nodes.map(
      (node): Task => ({
        version: 1,
        cause: 'manual',
        occurrence,
        since,
        instanceId: node.instanceId,
        node: referenceTo(node),
        incoming: cause,
      }),
    ),
  };
}
