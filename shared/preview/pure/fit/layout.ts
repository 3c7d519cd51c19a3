import { isDaemonSetPod } from '../../../decide/facts/pods.js';
import type { Node, PodTerm, Resources } from '../../../model/cluster.js';
import type { Resident } from '../../../model/placement.js';
import { UPSTREAM } from '../../../names.js';
import { type Census, matchesTerm, usedWith } from './census.js';

/** The taints that tell a node's state, which a new node of the same group would not have. */
const STATE_TAINT = /^node\.kubernetes\.io\/|ClusterAutoscaler$|^karpenter\.sh\/disrupt/;

/** The cluster part of the way through a drain. It holds only what differs from the census. */
export class Layout {
  /** The UIDs of the pods that have left their node, and of those that a surge has taken from their ReplicaSet. */
  private gone = new Set<string>();
  private detached = new Set<string>();
  /** By a pod's UID, where its replacement is. A DaemonSet's pod has a copy on each new node. */
  private copies = new Map<string, readonly Node[]>();
  private arrivals = new Map<string, readonly Resident[]>();
  private used = new Map<string, Resources>();
  /** For each node that an autoscaler has added, the node that it is like. */
  private models = new Map<Node, Node>();

  constructor(
    readonly census: Census,
    readonly leaving: ReadonlySet<Node>,
  ) {}

  clone(): Layout {
    const copy = new Layout(this.census, this.leaving);
    copy.gone = new Set(this.gone);
    copy.detached = new Set(this.detached);
    copy.copies = new Map(this.copies);
    copy.arrivals = new Map(this.arrivals);
    copy.used = new Map(this.used);
    copy.models = new Map(this.models);
    return copy;
  }

  get newNodes(): Iterable<Node> {
    return this.models.keys();
  }

  modelOf(node: Node): Node {
    return this.models.get(node) ?? node;
  }

  usedOn(node: Node): Resources {
    return this.used.get(node.name) ?? this.census.usedOn(node);
  }

  arrivedOn({ name }: Node): readonly Resident[] {
    return this.arrivals.get(name) ?? [];
  }

  podsOn(node: Node): Resident[] {
    return [...this.census.podsOn(node).filter(({ uid }) => !this.gone.has(uid)), ...this.arrivedOn(node)];
  }

  /** The nodes of these pods and of their replacements, once for each. With a `term`, only while they match it. */
  nodesOf(pods: readonly Resident[], term?: PodTerm): Node[] {
    const nodes: Node[] = [];
    for (const pod of pods) {
      const counts = !this.gone.has(pod.uid) && !(term && this.detached.has(pod.uid) && !matchesDetached(term, pod));
      const own = counts ? this.census.nodeOf(pod) : undefined;
      if (own) nodes.push(own);
      nodes.push(...(this.copies.get(pod.uid) ?? []));
    }
    return nodes;
  }

  detach({ uid }: Resident): void {
    this.detached.add(uid);
  }

  remove(pod: Resident): void {
    const node = this.census.nodeOf(pod);
    this.gone.add(pod.uid);
    if (node) this.used.set(node.name, usedWith(this.usedOn(node), pod, -1));
  }

  place(pod: Resident, node: Node): void {
    this.copies.set(pod.uid, [...(this.copies.get(pod.uid) ?? []), node]);
    this.arrivals.set(node.name, [...this.arrivedOn(node), pod]);
    this.used.set(node.name, usedWith(this.usedOn(node), pod));
  }

  /** Adds a node like this one, with the same DaemonSet pods and nothing else. */
  addNodeLike(model: Node): Node {
    const name = `new node ${this.models.size}`;
    const ownNames = [model.name, model.labels['kubernetes.io/hostname']];
    const labels = Object.entries(model.labels).map(([key, value]) => [key, ownNames.includes(value) ? name : value]);
    const node: Node = {
      ...model,
      name,
      labels: Object.fromEntries(labels),
      taints: model.taints.filter(({ key }) => !STATE_TAINT.test(key)),
      isCordoned: false,
      attachedVolumes: [],
    };
    this.models.set(node, model);
    for (const pod of this.census.podsOn(model).filter(isDaemonSetPod)) this.place(pod, node);
    return node;
  }

  /** Takes back the node that was added last. */
  dropNode(node: Node): void {
    for (const { uid } of this.arrivedOn(node)) this.copies.set(uid, this.copies.get(uid)?.slice(0, -1) ?? []);
    this.arrivals.delete(node.name);
    this.used.delete(node.name);
    this.models.delete(node);
  }
}

function matchesDetached(term: PodTerm, pod: Resident): boolean {
  const { [UPSTREAM.templateHash]: _, ...labels } = pod.labels;
  return matchesTerm(term, { ...pod, labels });
}
