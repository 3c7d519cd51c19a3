import pLimit from 'p-limit';
import { groupByWorkload } from '../decide/facts/replicas.js';
import { messageOf } from '../errors.js';
import { unless } from '../kubernetes/answer.js';
import type { Kube } from '../kubernetes/client.js';
import type { LiveList, Source } from '../kubernetes/live-list.js';
import { pathOf } from '../kubernetes/paths.js';
import { readPod } from '../kubernetes/read-pod.js';
import { readDeployment, readReplicaSet, readSurroundings } from '../kubernetes/read-workloads.js';
import { listServed } from '../kubernetes/services.js';
import type { WireDeployment, WireObject, WirePod, WireReplicaSet } from '../kubernetes/wire.js';
import type { Identity, Pod } from '../model/cluster.js';
import type { Deployment, ReplicaSet, SurgeAttempt, Workloads } from '../model/workloads.js';
import { SECOND } from '../time.js';
import type { Timings } from '../timings.js';
import { allInOrder, backoff } from '../wait.js';

type MakeList = <Wire extends WireObject, T extends Identity>(source: Source<Wire, T>) => LiveList<Wire, T>;

interface NamespaceLists {
  readonly pods: LiveList<WirePod, Pod>;
  readonly deployments: LiveList<WireDeployment, Deployment>;
  readonly replicaSets: LiveList<WireReplicaSet, ReplicaSet>;
  surroundings?: Workloads['surroundings'];
  services?: Workloads['services'];
  readingSurroundings?: Promise<void>;
  denial?: { readonly message: string; readonly until: number };
  denials: number;
}

const MOST_AT_ONCE = 4;
/**
 * A denied list is tried again within this time, because the server may have just restarted, or somebody may grant the
 * right.
 */
const LONGEST_DENIAL = 30 * SECOND;

/** The workloads of the namespaces that a drain is about to take pods from. */
export class WorkloadLists {
  /** By pod UID. The runners of one process share this, so that they do not detach two pods of a Deployment at once. */
  readonly surgeAttempts = new Map<string, SurgeAttempt>();
  private readonly namespaces = new Map<string, NamespaceLists>();
  private readonly limit = pLimit(MOST_AT_ONCE);

  constructor(
    private readonly kube: Kube,
    private readonly makeList: MakeList,
    private readonly timings: Timings,
  ) {}

  /** Loads enough to tell whether these pods have other replicas. */
  async loadReplicas(pods: readonly Pod[]): Promise<void> {
    await this.limit.map(namespacesOf(pods), (namespace) => this.listsOf(namespace).pods.load());
  }

  async loadServices(pods: readonly Pod[]): Promise<void> {
    await pLimit(MOST_AT_ONCE).map(namespacesOf(pods), async (namespace) => {
      this.listsOf(namespace).services = await listServed(this.kube, namespace);
    });
  }

  async refreshReplicas(pods: readonly Pod[]): Promise<void> {
    await this.limit.map(namespacesOf(pods), (namespace) => this.listsOf(namespace).pods.refresh());
  }

  /** Every pod of these namespaces. With `follows`, a watch keeps them current for the next call. */
  async podsIn(namespaces: readonly string[], { follows = false } = {}): Promise<Pod[]> {
    const lists = [...new Set(namespaces)].map((namespace) => this.listsOf(namespace).pods);
    await this.limit.map(lists, (list) => (list.isFollowed ? list.load() : list.refresh()));
    for (const list of follows ? lists : []) list.follow();
    return lists.flatMap(({ items }) => items);
  }

  /**
   * Loads all that a surge of these pods needs. A list that is denied is reported as a blocker instead of being thrown.
   */
  async load(pods: readonly Pod[]): Promise<void> {
    await this.limit.map(namespacesOf(pods), async (namespace) => {
      const lists = this.listsOf(namespace);
      if (lists.denial && Date.now() >= lists.denial.until) lists.denial = undefined;
      const unlessDenied = (loading: Promise<void>): Promise<void> =>
        loading.catch((error: unknown) => {
          unless(403)(error);
          lists.denial ??= {
            message: messageOf(error),
            until: Date.now() + backoff(lists.denials++, this.timings.firstPauseAfterDenial, LONGEST_DENIAL),
          };
        });
      const rest = lists.denial
        ? []
        : [lists.deployments.load(), lists.replicaSets.load(), this.loadSurroundings(namespace, lists)];
      await allInOrder([lists.pods.load(), ...rest.map(unlessDenied)]);
    });
  }

  /** The workloads in these pods' namespaces, for the namespaces that have been loaded. */
  around(pods: readonly Pod[]): Map<string, Workloads> {
    const views = new Map<string, Workloads>();
    for (const namespace of this.namespaces.size > 0 ? namespacesOf(pods) : []) {
      const lists = this.namespaces.get(namespace);
      if (!lists?.pods.listedAt) continue;
      const { deployments, replicaSets, surroundings, denial } = lists;
      const controllers =
        deployments.listedAt && replicaSets.listedAt
          ? { deployments: deployments.items, replicaSets: replicaSets.items }
          : undefined;
      views.set(namespace, {
        pods: groupByWorkload(lists.pods.items),
        controllers,
        surroundings,
        services: lists.services,
        denial: denial?.message,
        asksAgainAt: denial && this.kube.now() + Math.max(1, denial.until - Date.now()),
      });
    }
    return views;
  }

  follow(pods: readonly Pod[]): void {
    for (const namespace of namespacesOf(pods)) {
      const lists = this.namespaces.get(namespace);
      for (const list of [lists?.pods, lists?.deployments, lists?.replicaSets]) list?.follow();
    }
  }

  put(pod: Pod): void {
    this.namespaces.get(pod.namespace)?.pods.put(pod);
  }

  private async loadSurroundings(namespace: string, lists: NamespaceLists): Promise<void> {
    lists.readingSurroundings ??= readSurroundings(this.kube, namespace).then(
      (surroundings) => {
        lists.surroundings = surroundings;
      },
      (error: unknown) => {
        lists.readingSurroundings = undefined;
        throw error;
      },
    );
    await lists.readingSurroundings;
  }

  private listsOf(namespace: string): NamespaceLists {
    const lists = this.namespaces.get(namespace) ?? {
      pods: this.makeList({ path: pathOf('pods', { namespace }), project: readPod }),
      deployments: this.makeList({ path: pathOf('deployments', { namespace }), project: readDeployment }),
      replicaSets: this.makeList({ path: pathOf('replicasets', { namespace }), project: readReplicaSet }),
      denials: 0,
    };
    this.namespaces.set(namespace, lists);
    return lists;
  }
}

function namespacesOf(pods: readonly Pod[]): string[] {
  return [...new Set(pods.map(({ namespace }) => namespace))];
}
