import { budgetsOf, covers } from '../../decide/facts/budgets.js';
import { isNodeService, stayReason, workloadOf } from '../../decide/facts/pods.js';
import {
  deploymentOf,
  groupByWorkload,
  hasNoSurvivor,
  isServing,
  isTooTight,
  leavingNodes,
} from '../../decide/facts/replicas.js';
import { delayOf, namespaceObstacle, ownObstacle, wishOf } from '../../decide/index.js';
import type { Budget, Pod } from '../../model/cluster.js';
import { type DrainOptions, NO_CONTENTS, type NodeContents, type Snapshot } from '../../model/decision.js';
import type { ForetoldOutage } from '../../model/plan.js';
import type { Served, Workloads } from '../../model/workloads.js';

/**
 * Whether the pod's eviction can cause an outage. A pod without a controller does not count, because `plan` lists it as
 * a loss.
 */
export function isServicePod(pod: Pod): boolean {
  return isServing(pod) && pod.owner !== undefined && !pod.runsToCompletion && !isNodeService(pod);
}

type Options = Pick<DrainOptions, 'force' | 'surge'>;

/**
 * The workloads and the Services that the drain would leave with no Ready pod, less those that it surges. A Service
 * that goes down with one workload is named in that workload's outage.
 */
export function foretellOutages(leaving: readonly Pod[], snapshot: Snapshot, options: Options): ForetoldOutage[] {
  const contents = snapshot.contents ?? NO_CONTENTS;
  const nodes = leavingNodes(snapshot);
  const outages = new Map(workloadOutages(leaving, contents, nodes, options).map((it) => [it.workload, it]));
  for (const namespace of new Set(leaving.map((pod) => pod.namespace))) {
    const workloads = contents.workloads.get(namespace);
    for (const service of workloads?.services ?? []) {
      const endpoints = workloads && lastEndpoints(service, leaving, workloads, nodes);
      if (!endpoints) continue;
      const [owner = '', another] = new Set(endpoints.map(workloadOf));
      const known = another ? undefined : outages.get(owner);
      const outage = known
        ? { ...known, services: [...(known.services ?? []), service.object] }
        : serviceOutage(service, endpoints, { leaving, budgets: contents.budgets, workloads, nodes, options });
      if (outage) outages.set(outage.workload, outage);
    }
  }
  return [...outages.values()].sort((a, b) => (a.workload < b.workload ? -1 : 1));
}

/** The pods behind the Service, if all of them are about to go and some from this node. */
function lastEndpoints(
  { namespace, endpoints }: Served,
  leaving: readonly Pod[],
  workloads: Workloads,
  nodes: ReadonlySet<string>,
): Pod[] | undefined {
  if (endpoints.some(({ node }) => node !== undefined && !nodes.has(node))) return undefined;
  const names = new Set(endpoints.map(({ pod }) => pod));
  const isEndpoint = (pod: Pod): boolean => pod.namespace === namespace && names.has(pod.name) && !pod.deletion;
  if (!leaving.some(isEndpoint)) return undefined;
  const pods = [...workloads.pods.values()].flatMap((own) => own.filter(isEndpoint));
  return pods.every((pod) => nodes.has(pod.node ?? '') && !stayReason(pod)) ? pods : undefined;
}

interface Around {
  readonly leaving: readonly Pod[];
  readonly budgets: readonly Budget[];
  readonly workloads: Workloads;
  readonly nodes: ReadonlySet<string>;
  readonly options: Options;
}

function serviceOutage(
  { object }: Served,
  endpoints: readonly Pod[],
  { leaving, budgets, workloads, nodes, options }: Around,
): ForetoldOutage | undefined {
  const short = options.force
    ? []
    : budgets.filter((budget) => endpoints.filter((pod) => covers(budget, pod)).length > budget.allowed);
  // Such a budget lets the pods go one after another. One that has room for them all protects only other pods.
  if (short.some(({ allowed }) => allowed > 0)) return undefined;
  const hindrances = endpoints.map((pod): ForetoldOutage['hindrance'] => {
    const isNeeded =
      wishOf(pod) === 'always' ||
      hasNoSurvivor(pod, workloads, nodes) ||
      budgetsOf(pod, budgets).some((budget) => isTooTight(budget, workloads));
    return isNeeded ? hindranceOf(pod, budgets, workloads) : (ownObstacle(pod, budgets) ?? { kind: 'has-survivor' });
  });
  const hindrance = hindrances.includes(undefined) ? undefined : hindrances[0];
  const pods = leaving.filter((pod) => endpoints.some(({ uid }) => uid === pod.uid));
  return options.surge && !hindrance ? undefined : { workload: object, pods, heldBy: short[0]?.key, hindrance };
}

function workloadOutages(
  leaving: readonly Pod[],
  { budgets, workloads: byNamespace }: NodeContents,
  nodes: ReadonlySet<string>,
  options: Options,
): ForetoldOutage[] {
  return [...groupByWorkload(leaving.filter(isServicePod))].flatMap(([workload, pods]): ForetoldOutage[] => {
    const [pod] = pods;
    const workloads = pod && byNamespace.get(pod.namespace);
    if (!pod || !workloads || !hasNoSurvivor(pod, workloads, nodes)) return [];
    const budget = options.force ? undefined : budgetsOf(pod, budgets).find(({ desired }) => desired > 0);
    // Such a budget lets the pods go one after another, each once the last has been replaced.
    if (budget && !isTooTight(budget, workloads)) return [];
    const hindrance = hindranceOf(pod, budgets, workloads);
    return options.surge && !hindrance ? [] : [{ workload, pods, heldBy: budget?.key, hindrance }];
  });
}

function hindranceOf(pod: Pod, budgets: readonly Budget[], workloads: Workloads): ForetoldOutage['hindrance'] {
  if (pod.detached) return undefined;
  const obstacle = ownObstacle(pod, budgets) ?? namespaceObstacle(pod, workloads);
  const deployment = deploymentOf(pod, workloads);
  if (obstacle || !deployment || !workloads.surroundings)
    return obstacle ?? { kind: 'unread', message: workloads.denial };
  return delayOf(pod, workloads, deployment) === 'unsettled' ? { kind: 'unsettled' } : undefined;
}
