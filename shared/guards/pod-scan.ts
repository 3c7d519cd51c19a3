import pLimit from 'p-limit';
import { mayWrite, pausedNodes } from '../decide/facts/pause.js';
import { isDaemonSetPod } from '../decide/facts/pods.js';
import { ApiFailure } from '../kubernetes/answer.js';
import type { Kube, ListOptions, Page, Query } from '../kubernetes/client.js';
import { fieldIs, LIVE_PODS, pathOf } from '../kubernetes/paths.js';
import { detachmentOf, ownerOf } from '../kubernetes/read-pod.js';
import type { WirePod } from '../kubernetes/wire.js';
import type { Node } from '../model/cluster.js';
import type { Snapshot } from '../model/decision.js';
import { UPSTREAM } from '../names.js';
import { allInOrder } from '../wait.js';

/** The DaemonSet controller puts this label on each of its pods. */
const DAEMONS = 'pod-template-generation';
/**
 * Selects the pods that may be detached. Such a pod has lost its hash label, and has none of the labels that
 * DaemonSets, StatefulSets and Jobs set.
 */
const UNUSUAL = `!${UPSTREAM.templateHash},!controller-revision-hash,!job-name`;
const SMALLEST_SLICE = 100;
/** Each sweep reads this many pods for each node. With 30 pods on a node, 15 sweeps cover the whole cluster. */
const SLICE_FOR_EACH_NODE = 2;
const PAGE_SIZE = 500;
const MOST_AT_ONCE = 8;

/** All that the guards keep of a pod. */
export interface PodReference {
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
  readonly node?: string;
  /** The autoscaler would evict it with the applications, though it is a DaemonSet pod or is marked as one. */
  readonly isUnguarded: boolean;
  /** The autoscaler's annotation does not say `false`. */
  readonly isExposed: boolean;
  readonly isDetached: boolean;
}

export function podReference(pod: WirePod): PodReference {
  const { namespace = '', name = '', uid = '', annotations = {} } = pod.metadata ?? {};
  const isDaemon = isDaemonSetPod({ owner: ownerOf(pod) }) || annotations[UPSTREAM.daemonSetPod] === 'true';
  const choice = annotations[UPSTREAM.enableDaemonSetEviction];
  // A pod that has the annotation already is left alone, because somebody chose that value.
  const isUnguarded = isDaemon && choice === undefined;
  return {
    namespace,
    name,
    uid,
    node: pod.spec?.nodeName,
    isUnguarded,
    isExposed: choice !== 'false',
    isDetached: detachmentOf(pod) !== undefined,
  };
}

function ifConcerned(pod: WirePod): PodReference | undefined {
  const reference = podReference(pod);
  return !pod.metadata?.deletionTimestamp && (reference.isUnguarded || reference.isDetached) ? reference : undefined;
}

interface Slice {
  readonly pods: PodReference[];
  /** The token for the pods that were not read. */
  readonly next?: string;
}

/** Finds the live pods that a guard has work for. */
export class PodScan {
  private readonly options: ListOptions;

  constructor(
    private readonly kube: Kube,
    private readonly snapshot: Snapshot,
    /** When to stop reading, on this machine's clock. */
    private readonly until: number = Number.POSITIVE_INFINITY,
  ) {
    // A pod's metadata does not name its node, so whole pods are read when the node matters.
    const needsNodes = snapshot.config.nodeSelector !== undefined || pausedNodes(snapshot.nodes).length > 0;
    this.options = { fieldSelector: LIVE_PODS, metadataOnly: !needsNodes };
  }

  /** Reads every pod of the cluster, for a command that a person runs now and then. */
  async everywhere(): Promise<PodReference[]> {
    return (await this.kube.list(pathOf('pods'), ifConcerned, this.options)).items;
  }

  on(nodes: readonly Node[]): Promise<PodReference[]> {
    return this.select(nodes.map(({ name }) => ({ field: fieldIs('spec.nodeName', name), node: name })));
  }

  /**
   * The scan for a sweep, which must stay cheap however many application pods there are. Label selectors find nearly
   * every pod that matters. To find the rest, such as a pod that only an annotation marks as a daemon, each sweep also
   * reads the next slice of all pods.
   */
  async routinely(): Promise<Slice> {
    const { nodes, state } = this.snapshot;
    const size = Math.max(SMALLEST_SLICE, SLICE_FOR_EACH_NODE * nodes.length);
    const slice = await this.read({}, size, state?.podScan);
    if (!slice.next && !state?.podScan) return slice;

    const [daemons, unusual] = await allInOrder([
      this.read({ labelSelector: DAEMONS }, Number.POSITIVE_INFINITY),
      // While no position can be stored, the slices would never come to a detached pod.
      this.read({ labelSelector: UNUSUAL }, mayWrite(this.snapshot) ? size : Number.POSITIVE_INFINITY),
    ]);
    const touched = unusual.next ? await this.on(nodes.filter(({ record }) => record)) : [];
    const current = [...touched, ...unusual.pods, ...daemons.pods];
    const known = new Set(current.map(({ uid }) => uid));
    // A continued list shows the pods as they were when the list began, so read these again before acting on them.
    const stale = slice.pods.filter(({ uid }) => !known.has(uid));
    const others = await this.select(
      stale.map(({ namespace, name }) => ({ namespace, field: fieldIs('metadata.name', name) })),
    );
    return { pods: [...new Map([...others, ...current].map((pod) => [pod.uid, pod])).values()], next: slice.next };
  }

  /** Makes one small list for each selection, for as long as the time lasts. `node` is given where it is known already. */
  private async select(
    selections: readonly { field: string; namespace?: string; node?: string }[],
  ): Promise<PodReference[]> {
    const lists = await pLimit(MOST_AT_ONCE).map(selections, async ({ field, namespace, node }) => {
      if (Date.now() >= this.until) return [];
      const options = {
        fieldSelector: `${field},${LIVE_PODS}`,
        metadataOnly: node !== undefined || this.options.metadataOnly,
      };
      const { items } = await this.kube.list(pathOf('pods', { namespace }), ifConcerned, options);
      return items.map((pod) => ({ ...pod, node: node ?? pod.node }));
    });
    return lists.flat();
  }

  private async read(query: Query, most: number, from?: string): Promise<Slice> {
    const pods: PodReference[] = [];
    let [next, count] = [from, 0];
    do {
      const page = await this.pageAfter({ ...this.options, ...query, limit: Math.min(PAGE_SIZE, most - count) }, next);
      pods.push(...page.items.flatMap((pod) => ifConcerned(pod) ?? []));
      [next, count] = [page.next, count + page.items.length];
    } while (next && count < most && Date.now() < this.until);
    return { pods, next };
  }

  /**
   * A continue token expires after some minutes, and the server then offers a new one for the same position. An invalid
   * token starts the list again.
   */
  private async pageAfter(options: ListOptions, token: string | undefined): Promise<Page<WirePod>> {
    try {
      return await this.kube.page(pathOf('pods'), options, token);
    } catch (error) {
      if (!token || !(error instanceof ApiFailure) || (error.status !== 410 && error.status !== 400)) throw error;
      return this.kube.page(pathOf('pods'), options, error.freshToken);
    }
  }
}
