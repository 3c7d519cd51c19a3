import { isSilent, leavesNoNode } from '../decide/facts/nodes.js';
import type { Subject } from '../decide/facts/subject.js';
import { type DrainRequest, manualCause } from '../decide/index.js';
import { unless } from '../kubernetes/answer.js';
import { readClaims } from '../kubernetes/claims.js';
import type { Asker } from '../model/asker.js';
import type { Blocker } from '../model/blocker.js';
import type { Snapshot } from '../model/decision.js';
import type { Outage } from '../model/plan.js';
import type { Cause } from '../model/record.js';
import { plainResult, type Result } from '../model/result.js';
import type { Task } from '../model/task.js';
import { type Observer, SHARED_FROM } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { isNodeName } from '../observe/pure/nearby.js';
import { type Choice, choose, withoutNodePrefix } from '../targets/choice.js';
import { explainAll } from '../text/blockers.js';
import { allInOrder } from '../wait.js';

/** What a request leads to: results that are final already, and tasks to be run. */
export interface Accepted {
  readonly results: Result[];
  readonly tasks: Task[];
  readonly outages?: readonly Outage[];
  readonly overriddenBudgets?: readonly string[];
}

/**
 * Finds the targets, and throws if any is unknown. It works without the right to read Machines, which a drain does not
 * need.
 */
export async function loadTargets(observer: Observer, choice: Choice): Promise<Subject[]> {
  await allInOrder([observer.load({ withMachines: false }), observer.machines.load().catch(unless(403))]);
  return choose(choice, observer.subjects());
}

/**
 * In a large cluster, finds a few nodes by name without reading the rest. It returns undefined if the caller must use
 * `loadTargets` instead: for example, if a target could mean something else, or if no other node was seen in service.
 */
export async function loadNamedNodes(observer: Observer, { targets }: Choice): Promise<Subject[] | undefined> {
  const names = [...new Set(targets.map(withoutNodePrefix))];
  if (names.length === 0 || names.length >= SHARED_FROM || !names.every(isNodeName)) return undefined;
  observer.focusOn(names, { includesCordoned: true });
  await observer.load({ withMachines: false });
  if (observer.seesEveryNode) return undefined;
  const all = observer.nodes.items;
  const nodes = names.flatMap((name) => all.filter((node) => node.name === name));
  const isPlain = nodes.length === names.length && !nodes.some(isSilent) && !leavesNoNode(nodes, all);
  if (isPlain && !(await observer.machines.hasNamesake(nodes))) return nodes.map((node) => ({ node }));
  await observer.readEveryNode();
  return undefined;
}

/**
 * Builds a snapshot for a command that only reads. It assumes that any recorded hook is open, since it does not ask
 * AWS.
 */
export async function snapshotWithContents({ kube }: Ports, observer: Observer, subject: Subject): Promise<Snapshot> {
  const { node } = subject;
  const base = observer.snapshot({ ...observer.partsOf(subject), hook: 'open' });
  if (!node) return base;
  await observer.loadContents(node.name);
  await observer.loadForSurges(base);
  const { pods, attachments } = observer.contents(node.name);
  const claims = attachments.length > 0 ? pods.flatMap((pod) => pod.claims) : [];
  const volumesByClaim = new Map((await readClaims(kube, claims).catch(unless(403))) ?? []);
  return { ...base, contents: observer.contents(node.name, { volumesByClaim }) };
}

/**
 * The `surge` key is stored with the cause just as `--surge` is, so that a sweep with another configuration carries the
 * surge on.
 */
export function causeFor(request: DrainRequest, { now, config }: Snapshot): Cause {
  return manualCause({ ...request, surge: request.surge || config.surge }, now);
}

export async function askerOf({ whoAsks }: Ports, { by, reason }: Asker): Promise<Asker | undefined> {
  const name = by ?? (await whoAsks?.());
  return name || reason ? { by: name, reason } : undefined;
}

export function refused(target: string, blocker: Blocker, snapshot: Snapshot): Result {
  return { ...plainResult(target, 'refused'), blockers: explainAll([blocker], snapshot, target) };
}
