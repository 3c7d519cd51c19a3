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

export function withPod(used: Resources | undefined, pod: Pod): Resources {
  if (isFinished(pod)) return used ?? {};
  const sum: Record<string, number> = { ...used, pods: (used?.pods ?? 0) + 1 };
  for (const [name, amount] of Object.entries(pod.requests)) sum[name] = (sum[name] ?? 0) + amount;
  return sum;
}

/** Places the largest pods first, each on the first node with room. The scheduler weighs much more than this. */
export function estimateMisfits(pods: readonly Pod[], room: Room): { pod: Pod; why: Misfit }[] {
  const used = new Map(room.used);
  const bySize = (a: Pod, b: Pod): number =>
    (b.requests.memory ?? 0) - (a.requests.memory ?? 0) || (b.requests.cpu ?? 0) - (a.requests.cpu ?? 0);
  return pods.toSorted(bySize).flatMap((pod) => {
    const filters: [Misfit, (node: Node) => boolean][] = [
      ['no node', () => true],
      ['selector', (node) => hasLabels(node.labels, pod.nodeSelector) && meetsAny(node, pod.nodeTerms)],
      [
        'taints',
        (node) => node.taints.every((it) => it.effect === 'PreferNoSchedule' || tolerates(pod.tolerations, it)),
      ],
      ['volume zone', (node) => pod.claims.every((claim) => meetsAny(node, room.termsByClaim.get(claim) ?? []))],
      ['requests', (node) => hasRoom(node, used.get(node.name), pod)],
    ];
    let candidates = room.nodes;
    for (const [why, fits] of filters) {
      candidates = candidates.filter(fits);
      if (candidates.length === 0) return [{ pod, why }];
    }
    const name = candidates[0]?.name ?? '';
    used.set(name, withPod(used.get(name), pod));
    return [];
  });
}

function meetsAny(node: Node, terms: readonly NodeTerm[]): boolean {
  const meetsTerm = ({ matchExpressions = [], matchFields = [] }: NodeTerm): boolean =>
    matchExpressions.every((each) => meets(node.labels, each)) &&
    matchFields.every((each) => meets({ 'metadata.name': node.name }, each));
  return terms.length === 0 || terms.some(meetsTerm);
}

function hasRoom(node: Node, used: Resources | undefined, pod: Pod): boolean {
  const after = withPod(used, pod);
  return ['pods', ...Object.keys(pod.requests)].every(
    (name) => (after[name] ?? 0) <= (node.allocatable[name] ?? 0) + 1e-9,
  );
}
