import { selects } from '../../../decide/facts/selectors.js';
import { groupBy } from '../../../group.js';
import type { Node, PodTerm, Requirement, Resources } from '../../../model/cluster.js';
import type { Resident, Storage } from '../../../model/placement.js';

export interface ClusterToFit {
  readonly nodes: readonly Node[];
  /** Every pod that has not finished. */
  readonly pods: readonly Resident[];
  readonly storage: Storage;
}

/** The pods that have the same term of anti-affinity. */
interface Shunning {
  readonly term: PodTerm;
  readonly pods: Resident[];
}

export function remembered<Key, Value>(known: Map<Key, Value>, key: Key, compute: () => Value): Value {
  if (!known.has(key)) known.set(key, compute());
  return known.get(key) as Value;
}

export function matchesTerm({ selector, namespaces, namespaceSelector }: PodTerm, pod: Resident): boolean {
  const isInNamespace =
    namespaces.includes(pod.namespace) ||
    (namespaceSelector !== undefined && selects(namespaceSelector, { 'kubernetes.io/metadata.name': pod.namespace }));
  return isInNamespace && selector !== undefined && selects(selector, pod.labels);
}

/** What a node's pods request once this pod has come, or with a `sign` of -1 has gone. */
export function usedWith(used: Resources, { requests }: Resident, sign = 1): Resources {
  const sum: Record<string, number> = { ...used, pods: (used.pods ?? 0) + sign };
  for (const name in requests) sum[name] = (sum[name] ?? 0) + sign * (requests[name] ?? 0);
  return sum;
}

/** The requirements that list the values of a label, and so can be looked up in an index. */
function anchorsOf({ selector }: PodTerm): Requirement[] {
  return selector?.matchExpressions?.filter(({ operator }) => operator === 'In') ?? [];
}

/** The cluster as it is, with indexes. Each is built when it is first needed, and serves every estimate after that. */
export class Census {
  readonly nodes: readonly Node[];
  readonly storage: Storage;
  readonly pods: readonly Resident[];
  private readonly nodesByName: Map<string, Node>;
  private readonly podsByNode: Map<string, Resident[]>;
  private readonly used = new Map<string, Resources>();
  private readonly indexes = new Map<string, Map<string, Resident[]>>();
  private readonly matches = new Map<PodTerm, Resident[]>();
  private readonly domains = new Map<string, Map<string, number>>();
  private shunning: Map<string, Shunning[]> | undefined;

  constructor({ nodes, pods, storage }: ClusterToFit) {
    [this.nodes, this.pods, this.storage] = [nodes, pods, storage];
    this.nodesByName = new Map(nodes.map((node) => [node.name, node]));
    this.podsByNode = groupBy(pods, ({ node = '' }) => node);
  }

  nodeOf({ node = '' }: Pick<Resident, 'node'>): Node | undefined {
    return this.nodesByName.get(node);
  }

  podsOn({ name }: Node): readonly Resident[] {
    return this.podsByNode.get(name) ?? [];
  }

  usedOn(node: Node): Resources {
    return (
      this.used.get(node.name) ??
      remembered(this.used, node.name, () => this.podsOn(node).reduce((used, pod) => usedWith(used, pod), {}))
    );
  }

  matching(term: PodTerm): readonly Resident[] {
    return remembered(this.matches, term, () => {
      const withLabel = ({ key, values }: Requirement): (readonly Resident[])[] =>
        [...new Set(values)].map((value) => this.lookUp(`label ${key}`, value, ({ labels }) => labels[key] ?? []));
      const inNamespaces = term.namespaceSelector
        ? [this.pods]
        : [...new Set(term.namespaces)].map((name) => this.lookUp('namespace', name, ({ namespace }) => namespace));
      const size = (lists: (readonly Resident[])[]): number => lists.reduce((sum, { length }) => sum + length, 0);
      const [fewest = []] = [inNamespaces, ...anchorsOf(term).map(withLabel)].sort((a, b) => size(a) - size(b));
      return fewest.flat().filter((pod) => matchesTerm(term, pod));
    });
  }

  usersOf(claim: string): readonly Resident[] {
    return this.lookUp('claim', claim, ({ claims }) => claims);
  }

  ofStatefulSet(uid: string): readonly Resident[] {
    return this.lookUp('set', uid, ({ owner }) => (owner?.kind === 'StatefulSet' ? owner.uid : []));
  }

  /** The pods whose anti-affinity keeps this pod away from them. */
  shunnersOf(pod: Resident): Shunning[] {
    this.shunning ??= this.indexShunning();
    const { shunning } = this;
    if (shunning.size === 0) return [];
    const anchors = ['', ...Object.entries(pod.labels).map(([key, value]) => `${key}=${value}`)];
    return anchors.flatMap((anchor) => shunning.get(anchor) ?? []).filter(({ term }) => matchesTerm(term, pod));
  }

  /** How many nodes each domain has. `name` stands for `domainOf`, which gives nothing for a node that does not count. */
  domainSizes(name: string, domainOf: (node: Node) => string | undefined): ReadonlyMap<string, number> {
    return remembered(this.domains, name, () => countByDomain(this.nodes, domainOf));
  }

  private lookUp(name: string, key: string, keysOf: (pod: Resident) => string | readonly string[]): Resident[] {
    const index = remembered(this.indexes, name, () => {
      const byKey = new Map<string, Resident[]>();
      for (const pod of this.pods) for (const each of [keysOf(pod)].flat()) remembered(byKey, each, () => []).push(pod);
      return byKey;
    });
    return index.get(key) ?? [];
  }

  private indexShunning(): Map<string, Shunning[]> {
    const byTerm = new Map<PodTerm, Shunning>();
    for (const pod of this.pods)
      for (const term of pod.placement?.antiAffinity ?? [])
        remembered(byTerm, term, () => ({ term, pods: [] })).pods.push(pod);
    const byAnchor = new Map<string, Shunning[]>();
    for (const shunning of byTerm.values()) {
      const [anchor] = anchorsOf(shunning.term);
      for (const key of anchor?.values?.map((value) => `${anchor.key}=${value}`) ?? [''])
        remembered(byAnchor, key, () => []).push(shunning);
    }
    return byAnchor;
  }
}

/** Counts the nodes by their domain. */
export function countByDomain(
  nodes: Iterable<Node>,
  domainOf: (node: Node) => string | undefined,
): Map<string, number> {
  const counts = new Map<string, number>();
  for (const node of nodes) {
    const domain = domainOf(node);
    if (domain !== undefined) counts.set(domain, (counts.get(domain) ?? 0) + 1);
  }
  return counts;
}
