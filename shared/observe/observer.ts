import { recordedCauses } from '../decide/facts/causes.js';
import { isSilent } from '../decide/facts/nodes.js';
import { isServing, mayBelongToDeployment } from '../decide/facts/replicas.js';
import { instanceOf, type Subject } from '../decide/facts/subject.js';
import { liveliest } from '../decide/facts/twins.js';
import { followsInstance, followsLiveNode, wantsSurges } from '../decide/index.js';
import { LiveList, type Source } from '../kubernetes/live-list.js';
import { findNodes } from '../kubernetes/nodes.js';
import { fieldIs, pathOf } from '../kubernetes/paths.js';
import { readAttachment, readBudget, readNode, readState } from '../kubernetes/read.js';
import { readPod } from '../kubernetes/read-pod.js';
import { ignoresOutOfService } from '../kubernetes/release.js';
import { listLocalServices } from '../kubernetes/services.js';
import type { WireAttachment, WireBudget, WireNode, WireObject, WirePod } from '../kubernetes/wire.js';
import type { Attachment, Budget, Identity, LocalService, Node, Pod, Profile, SharedState } from '../model/cluster.js';
import { NO_CONTENTS, type NodeContents, type Snapshot } from '../model/decision.js';
import type { Task } from '../model/task.js';
import { STATE } from '../names.js';
import { readProfile } from '../openshift/profile.js';
import { belongTogether, machineFor } from '../targets/pairing.js';
import { subjectsOf } from '../targets/subjects.js';
import { allInOrder, decidingAgain } from '../wait.js';
import { Focus } from './focus.js';
import { MachineLists } from './machine-lists.js';
import type { Ports } from './ports.js';
import { Studies } from './studies.js';
import { WorkloadLists } from './workload-lists.js';

/** From this many nodes on, one watch of all pods costs the server less than one for each node. */
export const SHARED_FROM = 5;

/** Called with the name of the node that a change concerns, or with nothing if it may concern any. */
type Listener = (node: string | undefined) => void;

/** The cluster as one command or invocation sees it. All its runners share the lists and the watches. */
export class Observer {
  readonly nodes: LiveList<WireNode, Node>;
  readonly state: LiveList<WireObject, SharedState>;
  readonly machines: MachineLists;
  readonly budgets: LiveList<WireBudget, Budget>;
  readonly attachments: LiveList<WireAttachment, Attachment>;
  readonly workloads: WorkloadLists;
  readonly studies: Studies;
  readonly listeners = new Set<Listener>();
  /** How many runners share this. A single one watches only its own Node and Machine. */
  runners = 1;
  private readonly stopping = new AbortController();
  /** Aborts when the work that shares this observer has ended. */
  readonly stopped: AbortSignal = this.stopping.signal;
  private readonly podLists = new Map<string, LiveList<WirePod, Pod>>();
  private readonly lists: { stop(): void }[] = [];
  private focus: Focus | undefined;
  private widening: Promise<void> | undefined;
  private profile: Profile | undefined;
  private localServices: readonly LocalService[] | undefined;
  private loadingFacts: Promise<void> | undefined;

  constructor(private readonly ports: Ports) {
    const stateQuery = { fieldSelector: fieldIs('metadata.name', STATE.name) };

    this.nodes = this.list(
      { path: pathOf('nodes'), project: readNode, listPart: async () => this.focus?.listNodes() },
      ({ name }) => name,
    );
    this.state = this.list({
      path: pathOf('configmaps', { namespace: STATE.namespace }),
      query: stateQuery,
      project: readState,
    });
    this.machines = new MachineLists(
      ports.kube,
      ports.config,
      () => this.nodes.items,
      (source) => this.list(source),
    );
    this.workloads = new WorkloadLists(ports.kube, (source) => this.list(source), ports.config.timings);
    this.studies = new Studies(ports.kube, () => this.ring());
    this.budgets = this.list({
      path: pathOf('poddisruptionbudgets'),
      project: readBudget,
      listPart: async () => this.focus?.listBudgets(),
    });
    this.attachments = this.list(
      {
        path: pathOf('volumeattachments'),
        project: readAttachment,
        listPart: async () => this.focus?.listAttachments(),
      },
      ({ node }) => node,
    );
  }

  /**
   * Limits the reads to these nodes, and any that `include` adds later. It does nothing once the Nodes have been read.
   */
  focusOn(names: readonly string[], { includesCordoned }: { includesCordoned: boolean }): void {
    if (this.focus || this.nodes.listedAt > 0) return;
    this.focus = new Focus(this.ports.kube);
    this.focus.includesCordoned = includesCordoned;
    for (const name of names) this.focus.nodeNames.add(name);
  }

  get seesEveryNode(): boolean {
    return this.focus?.nodeCount === undefined;
  }

  /** Adds those of these Nodes that exist to a focused view. */
  async include(names: readonly string[]): Promise<void> {
    if (this.seesEveryNode) return;
    for (const node of await findNodes(this.ports.kube, names)) {
      this.keepInView(node.name);
      this.nodes.put(node);
    }
  }

  /**
   * Makes later lists include this Node. If it was seen only in the sample, it could drop out and seem to have been
   * deleted.
   */
  keepInView(name: string): void {
    this.focus?.nodeNames.add(name);
  }

  /** Makes later lists include the cordoned Nodes. */
  includeCordoned(): void {
    if (this.focus) this.focus.includesCordoned = true;
  }

  async readEveryNode(): Promise<void> {
    const { focus } = this;
    if (!focus || this.seesEveryNode) return;
    focus.readsEveryNode = true;
    this.widening ??= this.nodes.refresh().finally(() => {
      this.widening = undefined;
    });
    await this.widening;
    focus.nodeCount = undefined;
  }

  /** Loads what every decision needs. */
  async load({ withMachines }: { withMachines: boolean }): Promise<void> {
    const nodes = this.nodes.load();
    this.loadingFacts ??= this.loadFacts(nodes).catch((error: unknown) => {
      this.loadingFacts = undefined;
      throw error;
    });
    await allInOrder([nodes, this.state.load(), this.loadingFacts, withMachines && this.machines.load()]);
    // It takes the full list of Nodes to tell which Machines belong to this cluster, and which have no Node.
    if (!this.seesEveryNode && this.machines.all.length > 0) await this.readEveryNode();
  }

  /** Looks up whether this Kubernetes release is too old for the out-of-service taint to free volumes. */
  async loadRelease(): Promise<void> {
    const { profile } = this;
    if (!profile || profile.ignoresOutOfService !== undefined) return;
    this.profile = { ...profile, ignoresOutOfService: await ignoresOutOfService(this.ports.kube) };
  }

  async loadContents(node: string): Promise<void> {
    const { focus, budgets, attachments } = this;
    const pods = this.pods(node).load();
    const loadBudgets = async (): Promise<void> => {
      await pods;
      if (focus?.addNamespacesOf(this.podsOn(node))) budgets.invalidate();
      await budgets.load();
    };
    if (focus?.addHost(node)) attachments.invalidate();
    await allInOrder([
      pods,
      focus?.isLarge ? loadBudgets() : budgets.load(),
      attachments.load(),
      this.machines.loadDrainRules(),
    ]);
  }

  /** Loads what a surge needs, if any cause of the node asks for one. The node's pods must have been loaded. */
  async loadForSurges(snapshot: Snapshot): Promise<void> {
    const { node, incoming } = snapshot;
    if (!node || !wantsSurges([...recordedCauses(node), ...incoming], snapshot)) return;
    await this.workloads.load(this.podsOn(node.name).filter((pod) => isServing(pod) && mayBelongToDeployment(pod)));
  }

  /** Makes every runner decide again. */
  ring(): void {
    for (const listener of this.listeners) listener(undefined);
  }

  /** Says which nodes are about to be worked on. If they are many, they share one list of pods. */
  expect(nodes: readonly string[]): void {
    if (nodes.length < SHARED_FROM) return;
    const names = new Set(nodes);
    const project = (pod: WirePod): Pod | undefined => (names.has(pod.spec?.nodeName ?? '') ? readPod(pod) : undefined);
    const shared = this.list({ path: pathOf('pods'), project }, ({ node }) => node);
    for (const name of names) if (!this.podLists.has(name)) this.podLists.set(name, shared);
  }

  pods(node: string): LiveList<WirePod, Pod> {
    const query = { fieldSelector: fieldIs('spec.nodeName', node) };
    const list = this.podLists.get(node) ?? this.list({ path: pathOf('pods'), query, project: readPod }, () => node);
    this.podLists.set(node, list);
    return list;
  }

  podsOn(node: string): Pod[] {
    return this.pods(node).items.filter((pod) => pod.node === node);
  }

  subjects(): Subject[] {
    return subjectsOf(this.nodes.items, this.machines.items);
  }

  /**
   * Finds a task's Node and Machine by UID, or else by instance. If an instance has registered twice, the Node whose
   * kubelet is alive counts.
   */
  find(reference: Pick<Task, 'node' | 'machine' | 'instanceId'> & Partial<Pick<Task, 'cause'>>): Subject {
    const { node, machine, instanceId, cause = 'review' } = reference;
    const knownMachine = machine && this.machines.get(machine.uid);
    const isIt = (other: Node): boolean =>
      knownMachine ? belongTogether(other, knownMachine) : instanceId !== undefined && other.instanceId === instanceId;
    const named = node && this.nodes.get(node.uid);
    const looksFurther = named
      ? followsLiveNode({ cause })
      : !node || knownMachine !== undefined || followsInstance({ cause });
    const twin = looksFurther ? liveliest(this.nodes.items.filter(isIt)) : undefined;
    // A Node that was deleted may register again with its pods running, so a silent twin does not stand in for it.
    const isLost = node && !named && !knownMachine && twin && isSilent(twin);
    const found = isLost ? undefined : (twin ?? named);
    return { node: found, machine: knownMachine ?? (found && machineFor(found, this.machines.items)) };
  }

  /** The snapshot's fields for this Node and Machine. The caller must have loaded the Machines. */
  partsOf(subject: Subject): Pick<Snapshot, 'node' | 'machine' | 'instanceId' | 'isMachineDeleting'> {
    const { node, machine } = subject;
    return {
      node,
      machine: machine ?? 'none',
      instanceId: instanceOf(subject),
      isMachineDeleting: machine?.deletedAt !== undefined,
    };
  }

  snapshot(parts: Partial<Snapshot> = {}): Snapshot {
    if (!this.profile || !this.localServices) throw new Error('The observer has not loaded the cluster');
    const { kube, config } = this.ports;
    const { profile, localServices } = this;
    return {
      now: kube.now(),
      config,
      profile,
      localServices,
      state: this.state.items[0],
      nodes: this.nodes.items,
      nodeCount: this.focus?.nodeCount,
      incoming: [],
      ...parts,
    };
  }

  contents(node: string, parts: Partial<NodeContents> = {}): NodeContents {
    const pods = this.pods(node);
    const here = this.podsOn(node);
    return {
      ...NO_CONTENTS,
      seenAt: this.ports.kube.now() - (pods.isFollowed ? 0 : Date.now() - pods.listedAt),
      backloggedAt: this.ports.kube.backloggedAt,
      pods: here,
      workloads: this.workloads.around(here),
      surgeAttempts: this.workloads.surgeAttempts,
      budgets: this.budgets.items,
      studies: this.studies.byBudget,
      drainRules: this.machines.drainRules,
      attachments: this.attachments.items.filter((attachment) => attachment.node === node),
      ...parts,
    };
  }

  /** Reads one Node again, which in a large cluster costs far less than the list. */
  async reread(node: Pick<Node, 'name' | 'uid'>): Promise<void> {
    const wire = await this.ports.kube.find<WireNode>(pathOf('nodes', node));
    const fresh = wire && readNode(wire);
    const known = this.nodes.get(node.uid);
    if (known && fresh?.uid !== node.uid) this.nodes.remove(known);
    if (fresh) this.nodes.put(fresh);
  }

  stop(): void {
    this.stopping.abort();
    for (const list of this.lists) list.stop();
  }

  private async loadFacts(nodesLoaded: Promise<void>): Promise<void> {
    const { kube, config } = this.ports;
    const nodes = nodesLoaded.then(
      () => this.nodes.items,
      () => [],
    );
    const [profile, services] = await allInOrder([readProfile(kube, config, nodes), listLocalServices(kube)]);
    await nodesLoaded;
    this.profile = kube.isHidden('nodes') ? { ...profile, hidesNodes: true } : profile;
    this.localServices = services;
  }

  private list<Wire extends WireObject, T extends Identity>(
    source: Source<Wire, T>,
    nodeOf?: (item: T) => string | undefined,
  ): LiveList<Wire, T> {
    const list = new LiveList(this.ports.kube, source, (item) => {
      for (const listener of this.listeners) listener(item && nodeOf?.(item));
    });
    this.lists.push(list);
    return list;
  }
}

export async function observing<T>(ports: Ports, work: (observer: Observer) => Promise<T>): Promise<T> {
  const observer = new Observer(ports);
  try {
    return await work(observer);
  } finally {
    observer.stop();
  }
}

/**
 * Runs a round of deciding and writing. After a transient failure, it reads the cluster again and repeats the round.
 */
export function decidingAfresh<T>({ kube }: Ports, observer: Observer, round: () => Promise<T>): Promise<T> {
  return decidingAgain(kube.signal, async (isRepeat) => {
    const loaded = [observer.state, observer.nodes, observer.machines].filter(({ listedAt }) => listedAt > 0);
    if (isRepeat) await allInOrder(loaded.map((list) => list.refresh()));
    return round();
  });
}
