import type { Node, NodeTerm, Pod, Resources } from '../../model/cluster.js';
import type { Misfit } from '../../model/plan.js';
import { isFinished } from '../pods.js';
import { hasLabels, meets, tolerates } from '../selectors.js';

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

/** Places the largest pods first, each on the first node with room. The scheduler weighs much more than this. */
export function estimateMisfits(pods: readonly Pod[], room: Room): { pod: Pod; why: Misfit }[] {
  const changed = new Map<string, Resources>();
  const usedOn = ({ name }: Node): Resources | undefined => changed.get(name) ?? room.used.get(name);
  const bySize = (a: Pod, b: Pod): number =>
    (b.requests.memory ?? 0) - (a.requests.memory ?? 0) || (b.requests.cpu ?? 0) - (a.requests.cpu ?? 0);
  return pods.toSorted(bySize).flatMap((pod) => {
    const filters: [Misfit, (node: Node) => boolean][] = [
      ['selector', (node) => hasLabels(node.labels, pod.nodeSelector) && meetsAny(node, pod.nodeTerms)],
      [
        'taints',
        (node) => node.taints.every((it) => it.effect === 'PreferNoSchedule' || tolerates(pod.tolerations, it)),
      ],
      ['volume zone', (node) => pod.claims.every((claim) => meetsAny(node, room.termsByClaim.get(claim) ?? []))],
      ['requests', (node) => hasRoom(node, usedOn(node), pod)],
    ];
    // The reason to report is the filter at which the most promising node failed.
    let furthest = -1;
    for (const node of room.nodes) {
      const failed = filters.findIndex(([, fits]) => !fits(node));
      if (failed < 0) {
        changed.set(node.name, withPod(usedOn(node), pod));
        return [];
      }
      furthest = Math.max(furthest, failed);
    }
    return [{ pod, why: filters[furthest]?.[0] ?? 'no node' }];
  });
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
