import { nameOf } from '../decide/facts/subject.js';
import { whyPaused, whyReadOnly } from '../decide/index.js';
import type { Request } from '../events/request.js';
import type { Node } from '../model/cluster.js';
import type { Cause } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import { manualTask } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { forecast } from '../preview/forecast.js';
import { whyNotDrain } from '../targets/refusals.js';
import { type Accepted, askerOf, causeFor, loadNamedNodes, loadTargets, refused } from './targets.js';

/** Checks a `drain` request and makes its tasks. If one target is refused, none is touched. */
export async function requestDrain(ports: Ports, observer: Observer, request: Request): Promise<Accepted> {
  const asking = askerOf(ports, request);
  const subjects = (await loadNamedNodes(observer, request)) ?? (await loadTargets(observer, request));
  const nodes = subjects.flatMap(({ node }) => node ?? []);
  const cause = causeFor({ ...request, asker: await asking }, observer.snapshot());
  const refusals = nodes.flatMap((node) => refusalToDrain(observer, cause, node, nodes) ?? []);
  if (refusals.length > 0) return { results: refusals, tasks: [] };

  return {
    ...(await forecast(ports, observer, nodes, cause)),
    results: subjects
      .filter(({ node }) => !node)
      .map((subject) => plainResult(nameOf(subject), 'nothing', 'it has no Node')),
    tasks: nodes.map((node) => ({ ...manualTask(node, cause), incoming: cause })),
  };
}

/** Why a person may not drain this node, with all of `together` out of service at once. */
export function refusalToDrain(
  observer: Observer,
  cause: Cause,
  node: Node,
  together: readonly Node[],
): Result | undefined {
  const snapshot = observer.snapshot({ node });
  const blocker = whyReadOnly(snapshot) ?? whyNotDrain(cause, node, together, snapshot) ?? whyPaused(snapshot);
  return blocker && refused(node.name, blocker, snapshot);
}
