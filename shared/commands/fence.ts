import { isSilent } from '../decide/facts/nodes.js';
import { about, nameOf } from '../decide/facts/subject.js';
import { requestedFence, whyPaused, whyReadOnly, whyRefused } from '../decide/index.js';
import { BadInput } from '../errors.js';
import type { Request } from '../events/request.js';
import { referenceTo, type Task } from '../model/task.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { withStorage } from '../observe/storage.js';
import { InstanceWatch } from '../reconcile/instance-watch.js';
import { allInOrder } from '../wait.js';
import { type Accepted, askerOf, loadTargets, refused } from './targets.js';

/** Checks every condition before anything is written, so that a refusal leaves no mark. */
export async function requestFence(ports: Ports, observer: Observer, request: Request): Promise<Accepted> {
  const [[subject = {}], asker] = await Promise.all([loadTargets(observer, request), askerOf(ports, request)]);
  const { node } = subject;
  if (!node?.instanceId)
    throw new BadInput(`${nameOf(subject)} has no ${node ? 'EC2 instance' : 'Node'}, so there is nothing to fence.`);

  const { instanceId } = node;
  const cause = { ...requestedFence(node, ports.kube.now()), asker };
  const base = observer.snapshot({ node, instanceId, incoming: [cause] });
  const watch = new InstanceWatch(ports, observer);
  // A node that is plainly alive is refused without calling AWS.
  await allInOrder([observer.loadContents(node.name), isSilent(node) && watch.check(base)]);
  const proof = await withStorage(ports, { ...base, proof: watch.proof });

  const snapshot = { ...base, proof, contents: observer.contents(node.name) };
  const reason = whyRefused(cause, node, snapshot);
  const blocker = whyReadOnly(snapshot) ?? (reason && about(snapshot, reason)) ?? whyPaused(snapshot);
  if (blocker) return { results: [{ ...refused(node.name, blocker, snapshot), instanceId }], tasks: [] };

  const { occurrence, since } = cause;
  const task: Task = {
    version: 1,
    cause: 'fence',
    occurrence,
    since,
    instanceId,
    node: referenceTo(node),
    incoming: cause,
  };
  return { results: [], tasks: [task] };
}
