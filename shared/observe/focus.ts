import { listAttachmentsOn } from '../kubernetes/attachments.js';
import type { Kube, Listing } from '../kubernetes/client.js';
import { findNodes } from '../kubernetes/nodes.js';
import { pathOf } from '../kubernetes/paths.js';
import { isAfter } from '../kubernetes/pure/versions.js';
import { readBudget, readNode } from '../kubernetes/read.js';
import type { WireNode } from '../kubernetes/wire.js';
import type { Attachment, Budget, Node, Pod } from '../model/cluster.js';
import { allInOrder } from '../wait.js';

/** A cluster with no more Nodes than this is read whole, in one request. */
export const SAMPLE_SIZE = 20;

/**
 * Reads only the Nodes, budgets and attachments that the work on a few nodes needs. Each `list` method returns
 * undefined when the whole collection should be listed instead. Everything comes fresh from the API server, never from
 * a cache.
 */
export class Focus {
  /** How many Nodes the cluster has, while only some of them are read. */
  nodeCount: number | undefined;
  readonly nodeNames = new Set<string>();
  /**
   * Whether to list the cordoned Nodes too. Intake can cordon without them, and there are many when hundreds of
   * warnings arrive together.
   */
  includesCordoned = false;
  readsEveryNode = false;
  /**
   * The cluster has more Nodes than one sample. Budgets and attachments are then read in part, even if every Node is
   * read.
   */
  isLarge = false;
  private readonly namespaces = new Set<string>();
  private readonly hosts = new Set<string>();

  constructor(private readonly kube: Kube) {}

  /**
   * Lists the named Nodes, the cordoned ones, and a sample of the rest. The sample is there to find a node that stays
   * in service.
   */
  async listNodes(): Promise<Listing<Node> | undefined> {
    if (this.readsEveryNode) return undefined;
    const { kube } = this;
    const sample = await kube.page<WireNode>(pathOf('nodes'), { limit: SAMPLE_SIZE });
    const { version, next, remaining } = sample;
    const items = sample.items.map(readNode);
    this.isLarge ||= next !== undefined;
    if (next === undefined || remaining === undefined) {
      [this.readsEveryNode, this.nodeCount] = [true, undefined];
      return next === undefined ? { items, version } : undefined;
    }
    this.nodeCount = items.length + remaining;
    const unseen = [...this.nodeNames].filter((name) => !items.some((node) => node.name === name));
    const [named, cordoned] = await allInOrder([
      findNodes(kube, unseen),
      this.includesCordoned
        ? kube.list(pathOf('nodes'), readNode, { fieldSelector: 'spec.unschedulable=true' })
        : undefined,
    ]);
    return { items: [...items, ...named, ...(cordoned?.items ?? [])], version };
  }

  /** Says whether the budgets must be listed again. */
  addNamespacesOf(pods: readonly Pod[]): boolean {
    return this.addTo(
      this.namespaces,
      pods.map(({ namespace }) => namespace),
    );
  }

  /** Says whether the attachments must be listed again. */
  addHost(node: string): boolean {
    return this.addTo(this.hosts, [node]);
  }

  async listBudgets(): Promise<Listing<Budget> | undefined> {
    if (!this.isLarge) return undefined;
    const lists = await allInOrder(
      [...this.namespaces].map((namespace) =>
        this.kube.list(pathOf('poddisruptionbudgets', { namespace }), readBudget),
      ),
    );
    // A watch must start from the oldest of them, or it would miss a change.
    const [version = ''] = lists.map((list) => list.version).sort((a, b) => (isAfter(a, b) ? 1 : -1));
    return { items: lists.flatMap(({ items }) => items), version };
  }

  async listAttachments(): Promise<Listing<Attachment> | undefined> {
    return this.isLarge ? listAttachmentsOn(this.kube, new Set(this.hosts)) : undefined;
  }

  private addTo(known: Set<string>, names: readonly string[]): boolean {
    const { size } = known;
    for (const name of names) known.add(name);
    return this.isLarge && known.size > size;
  }
}
