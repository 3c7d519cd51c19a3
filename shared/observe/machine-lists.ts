import type { Config, MachineKindName } from '../config/schema.js';
import { unless } from '../kubernetes/answer.js';
import type { Kube, Query } from '../kubernetes/client.js';
import type { LiveList, Source } from '../kubernetes/live-list.js';
import { fieldIs } from '../kubernetes/paths.js';
import type { WireObject } from '../kubernetes/wire.js';
import { MACHINE_APIS, machinePath } from '../machines/apis.js';
import { readDrainRules } from '../machines/drain-rules.js';
import type { Machine, Node } from '../model/cluster.js';
import type { DrainRules } from '../model/drain-rules.js';
import { actingMachines, belongTogether } from '../targets/pairing.js';
import { SECOND } from '../time.js';
import { allInOrder } from '../wait.js';

type List = LiveList<WireObject, Machine>;

/** MachineDrainRules seldom change, so they are read again after this long instead of being watched. */
const RULES_LAST = 5 * SECOND;

/** The Machines of every kind, as one collection. A kind that the cluster lacks is asked for once. */
export class MachineLists {
  drainRules: DrainRules | undefined;
  private rulesReading: { readonly at: number; readonly done: Promise<DrainRules> } | undefined;
  private readonly lists: Record<MachineKindName, List[]>;

  constructor(
    private readonly kube: Kube,
    config: Config,
    private readonly nodes: () => readonly Node[],
    newList: (source: Source<WireObject, Machine>) => List,
  ) {
    const listsOf = (kind: MachineKindName): List[] => {
      const { versions, namespace, read } = MACHINE_APIS[kind];
      // `install` grants the right to read another kind only if `machineKinds` names it.
      const mayBeDenied = kind !== 'openshift' && !config.machineKinds.includes(kind);
      return versions.map((version) =>
        newList({
          path: machinePath(kind, version, { namespace }),
          project: (wire) => read(wire, version),
          isOptional: true,
          mayBeDenied,
        }),
      );
    };
    this.lists = {
      openshift: listsOf('openshift'),
      'cluster-api': listsOf('cluster-api'),
      karpenter: listsOf('karpenter'),
    };
  }

  /** Unlike `items`, this includes the twins that are not in charge and the Machines of other clusters. */
  get all(): Machine[] {
    return this.served.flatMap(({ items }) => items);
  }

  get items(): Machine[] {
    return actingMachines(this.all, this.nodes());
  }

  get listedAt(): number {
    return Math.min(...Object.values(this.lists).map(([first]) => first?.listedAt ?? 0));
  }

  isDenied(kind: MachineKindName): boolean {
    return this.lists[kind].some((list) => list.isDenied);
  }

  get(uid: string): Machine | undefined {
    return this.served.map((list) => list.get(uid)).find((machine) => machine);
  }

  put(machine: Machine): void {
    this.listOf(machine)?.put(machine);
  }

  follow(machine: Machine, query: Query | undefined): void {
    this.listOf(machine)?.follow(query);
  }

  async load(): Promise<void> {
    const loadFirstServed = async (versions: readonly List[]): Promise<void> => {
      for (const list of versions) {
        await list.load();
        if (list.isServed || list.isDenied) return;
      }
    };
    await allInOrder(Object.values(this.lists).map(loadFirstServed));
  }

  /** Reads Cluster API's MachineDrainRules, if one of its Machines is known to be deleting. */
  async loadDrainRules(): Promise<void> {
    const deleting = this.lists['cluster-api']
      .flatMap(({ items }) => items)
      .find(({ deletedAt }) => deletedAt !== undefined);
    if (!deleting) return;
    if (!this.rulesReading || Date.now() > this.rulesReading.at + RULES_LAST)
      this.rulesReading = { at: Date.now(), done: readDrainRules(this.kube, deleting.apiVersion) };
    this.drainRules = await this.rulesReading.done;
  }

  /**
   * Whether another node's Machine has the same name as one of these Nodes, which would make the target ambiguous. It
   * reads only Machines with those names.
   */
  async hasNamesake(nodes: readonly Node[]): Promise<boolean> {
    const sources = Object.values(this.lists).flatMap((versions) => versions.map(({ source }) => source));
    const found = await allInOrder(
      nodes.flatMap((node) =>
        sources.map(async ({ path, project }) => {
          const query = { fieldSelector: fieldIs('metadata.name', node.name) };
          const list = await this.kube.list(path, project, query).catch(unless(403, 404));
          return list?.items.some((machine) => !belongTogether(node, machine));
        }),
      ),
    );
    return found.includes(true);
  }

  async refresh(): Promise<void> {
    await (this.listedAt === 0 ? this.load() : allInOrder(this.served.map((list) => list.refresh())));
  }

  private get served(): List[] {
    return Object.values(this.lists).flatMap((versions) =>
      versions.filter((list) => list.isServed && list.listedAt > 0),
    );
  }

  private listOf({ kind }: Machine): List | undefined {
    return this.lists[kind].find((list) => list.isServed);
  }
}
