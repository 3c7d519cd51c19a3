import { manualCause, manualRefusal } from '../../decide/manual.js';
import { brake, standstill } from '../../decide/rules.js';
import { nameOf } from '../../decide/targets.js';
import type { Request } from '../../events/request.js';
import { type Job, referenceTo } from '../../model/job.js';
import { plainResult } from '../../model/result.js';
import type { Observer } from '../observer.js';
import { type Accepted, loadTargets, refused } from './subjects.js';

/** All or nothing: one refused target keeps the others from being touched. */
export async function requestDrain(observer: Observer, request: Request): Promise<Accepted> {
  const subjects = await loadTargets(observer, request.targets);
  const nodes = subjects.flatMap(({ node }) => node ?? []);
  const cause = manualCause(request, observer.snapshot().now);
  const refusals = nodes.flatMap((node) => {
    const snapshot = observer.snapshot({ node });
    const blocker = standstill(snapshot) ?? manualRefusal(cause, node, nodes, snapshot) ?? brake(snapshot);
    return blocker ? [refused(node.name, blocker, snapshot)] : [];
  });
  if (refusals.length > 0) return { results: refusals, jobs: [] };
  const { occurrence, since } = cause;
  return {
    results: subjects
      .filter(({ node }) => !node)
      .map((subject) => plainResult(nameOf(subject), 'nothing', 'it has no Node')),
    jobs: nodes.map(
      (node): Job => ({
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
