import { isFinished } from '../../decide/facts/pods.js';
import { hasLabels, meets, tolerates } from '../../decide/facts/selectors.js';
import type { Node, NodeTerm, Pod, Resources } from '../../model/cluster.js';
import type { Misfit } from '../../model/plan.js';

export interface Room {
  /** The nodes that stay in service. */
  readonly nodes: readonly Node[];
  /** What the pods on each of them request, by node name. */
  readonly used: ReadonlyMap<string, Resources>;
  /** Where the volume of each claim can be attached. */
  readonly termsByClaim: ReadonlyMap<string, readonly NodeTerm[]>;
}

type Demand = Pick<Pod, 'node' | 'requests'>;

/** All that the estimate needs of a pod that stays where it is. */
export function demandOf(pod: Pod): Demand | undefined {
  return isFinished(pod) ? undefined : { node: pod.node, requests: pod.requests };
}

export function usedByNode(demands: readonly Demand[]): Map<string, Resources> {
  const used = new Map<string, Resources>();
  for (const demand of demands) if (demand.node) used.set(demand.node, withPod(used.get(demand.node), demand));
  return used;
}

function withPod(used: Resources | undefined, pod: Demand): Resources {
  const sum: Record<string, number> = { ...used, pods: (used?.pods ?? 0) + 1 };
  for (const [name, amount] of Object.entries(pod.requests)) sum[name] = (sum[name] ?? 0) + amount;
  return sum;
}

/** In the order in which they are tried. */
const FILTERS = ['selector', 'taints', 'volume zone', 'requests'] as const satisfies readonly Misfit[];
const FOR_REQUESTS = FILTERS.indexOf('requests');

/** The position of the first filter that keeps the pod off the node as it is now, or -1 if none does. */
function failedFilter(pod: Pod, node: Node, { termsByClaim, used }: Room): number {
  if (!hasLabels(node.labels, pod.nodeSelector) || !meetsAny(node, pod.nodeTerms)) return 0;
  if (!node.taints.every((it) => it.effect === 'PreferNoSchedule' || tolerates(pod.tolerations, it))) return 1;
  if (!pod.claims.every((claim) => meetsAny(node, termsByClaim.get(claim) ?? []))) return 2;
  return hasRoom(node, used.get(node.name), pod) ? -1 : FOR_REQUESTS;
}

/** What is known so far of where one sort of pod could go. */
interface Search {
  /** How many nodes have been tried. */
  tried: number;
  readonly open: Node[];
  /** For each filter, up to two nodes that it has ruled out. One of them may be the node that is being drained. */
  readonly ruledOut: Node[][];
}

export type Estimate = (pods: readonly Pod[], leaving?: Node) => { pod: Pod; why: Misfit }[];

/**
 * Places the largest pods first, each on the first node with room. The scheduler weighs much more than this. Pods that
 * ask for the same share one search of the nodes, or `check` would try every pod of a full cluster on every node.
 */
export function estimatorFor(room: Room): Estimate {
  const searches = new Map<string, Search>();
  const searchFor = ({ nodeSelector, nodeTerms, tolerations, requests, claims }: Pod): Search => {
    const volumeTerms = claims.map((claim) => room.termsByClaim.get(claim));
    const key = JSON.stringify([nodeSelector, nodeTerms, tolerations, requests, volumeTerms]);
    const search = searches.get(key) ?? { tried: 0, open: [], ruledOut: FILTERS.map(() => []) };
    searches.set(key, search);
    return search;
  };
  const firstOpen = (pod: Pod, search: Search, accepts: (node: Node) => boolean): Node | undefined => {
    let found = search.open.find(accepts);
    for (; !found && search.tried < room.nodes.length; search.tried++) {
      const node = room.nodes[search.tried] as Node;
      const ruledOut = search.ruledOut[failedFilter(pod, node, room)];
      if (!ruledOut) search.open.push(node);
      if (ruledOut && ruledOut.length < 2) ruledOut.push(node);
      if (!ruledOut && accepts(node)) found = node;
    }
    return found;
  };

  return (pods, leaving) => {
    const changed = new Map<string, Resources>();
    const usedOn = ({ name }: Node): Resources | undefined => changed.get(name) ?? room.used.get(name);
    const stays = ({ uid }: Node): boolean => uid !== leaving?.uid;
    return pods.toSorted(bySize).flatMap((pod) => {
      const search = searchFor(pod);
      const node = firstOpen(pod, search, (each) => stays(each) && hasRoom(each, usedOn(each), pod));
      if (node) {
        changed.set(node.name, withPod(usedOn(node), pod));
        return [];
      }
      // The reason is the last filter that any node has come to.
      const furthest = search.open.some(stays)
        ? FOR_REQUESTS
        : search.ruledOut.findLastIndex((nodes) => nodes.some(stays));
      return [{ pod, why: FILTERS[furthest] ?? 'no node' }];
    });
  };
}

export function estimateMisfits(pods: readonly Pod[], room: Room): ReturnType<Estimate> {
  return estimatorFor(room)(pods);
}

function bySize(a: Pod, b: Pod): number {
  return (b.requests.memory ?? 0) - (a.requests.memory ?? 0) || (b.requests.cpu ?? 0) - (a.requests.cpu ?? 0);
}

function meetsAny(node: Node, terms: readonly NodeTerm[]): boolean {
  const meetsTerm = ({ matchExpressions = [], matchFields = [] }: NodeTerm): boolean =>
    matchExpressions.every((each) => meets(node.labels, each)) &&
    matchFields.every((each) => meets({ 'metadata.name': node.name }, each));
  return terms.length === 0 || terms.some(meetsTerm);
}

function hasRoom(node: Node, used: Resources | undefined, pod: Pod): boolean {
  const fits = (name: string, amount: number): boolean =>
    (used?.[name] ?? 0) + amount <= (node.allocatable[name] ?? 0) + 1e-9;
  return fits('pods', 1) && Object.entries(pod.requests).every(([name, amount]) => fits(name, amount));
}
