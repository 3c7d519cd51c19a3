import { nameOf } from '../decide/facts/subject.js';
import type { Request } from '../events/request.js';
import { keepMcoGuard } from '../guards/mco.js';
import type { Result } from '../model/result.js';
import { reviewTask } from '../model/task.js';
import { decidingAfresh, type Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { undoSubject } from '../reconcile/undo.js';
import type { RollHost } from '../roll/host.js';
import { whyNotUndo } from '../targets/refusals.js';
import { undoReplacements } from './back-out.js';
import { type Accepted, loadTargets, refused } from './targets.js';

/** This works during a pause too, because pausing and then undoing is how a person backs out. */
export async function requestUndo(
  ports: Ports,
  observer: Observer,
  request: Request,
  host: RollHost,
): Promise<Accepted> {
  const subjects = await loadTargets(observer, { ...request, withStaleTwins: true });
  const refusals = subjects.flatMap((subject) => {
    const snapshot = observer.snapshot(subject);
    const refusal = whyNotUndo(snapshot);
    return refusal ? [refused(nameOf(subject), refusal, snapshot)] : [];
  });
  if (refusals.length > 0) return { results: refusals, tasks: [] };

  const removeExtras = await undoReplacements(
    ports,
    observer,
    subjects.flatMap(({ node }) => node ?? []),
    host,
  );
  const accepted: Accepted = { results: [], tasks: [] };
  for (const subject of subjects) {
    const result = await decidingAfresh(ports, observer, () =>
      undoSubject(ports, observer, subject, { forgets: false }),
    );
    const node = subject.node && observer.nodes.get(subject.node.uid);
    if (node?.record?.cordon) accepted.tasks.push(reviewTask(node, ports.kube.now()));
    else accepted.results.push(result);
  }
  if (subjects.some(({ machine }) => machine?.deletedAt !== undefined)) await keepMcoGuard(ports, observer);
  const extras = await removeExtras();
  const results = accepted.results.map((result): Result => {
    const left = extras.get(result.target);
    return left ? { ...result, outcome: 'restored', notes: [...result.notes, ...left] } : result;
  });
  return { ...accepted, results };
}
