import { isSchedulable } from '../decide/facts/nodes.js';
import { groupByWorkload } from '../decide/facts/replicas.js';
import { messageOf } from '../errors.js';
import { groupBy } from '../group.js';
import { unless } from '../kubernetes/answer.js';
import { nodeTermsOf } from '../kubernetes/claims.js';
import { leanPodReader } from '../kubernetes/lean-pods.js';
import { pathOf } from '../kubernetes/paths.js';
import { readDeployment, readReplicaSet, readSurroundings } from '../kubernetes/read-workloads.js';
import type { WireObject, WireVolume } from '../kubernetes/wire.js';
import type { Node } from '../model/cluster.js';
import { NO_CONTENTS, type Snapshot } from '../model/decision.js';
import type { Workloads } from '../model/workloads.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { readProfile } from '../openshift/profile.js';
import { allInOrder } from '../wait.js';
import { demandOf, type Room, usedByNode } from './pure/fit.js';

/** Reads each kind once for the whole cluster, and gives a snapshot of any node from that. */
export async function survey(
  { kube, config }: Ports,
  observer: Observer,
): Promise<{ snapshotOf(node: Node): Snapshot; room: Room }> {
  const inNamespace =
    <Wire extends WireObject, T>(read: (wire: Wire) => T) =>
    (wire: Wire): { namespace: string; item: T } => ({ namespace: wire.metadata?.namespace ?? '', item: read(wire) });
  // These lists are optional. Without them, `check` knows less about surges and about where a volume can go.
  let denial: string | undefined;
  const unlessDenied = <T>(reading: Promise<T>): Promise<T | undefined> =>
    reading.catch((error: unknown) => {
      denial = messageOf(error);
      return unless(403)(error);
    });
  const nodesLoaded = observer.nodes.load().then(() => observer.nodes.items);
  const [nodes, profile, { items: pods }, deployments, replicaSets, surroundings, volumes] = await allInOrder([
    nodesLoaded,
    readProfile(kube, config, nodesLoaded),
    kube.list(pathOf('pods'), leanPodReader()),
    unlessDenied(kube.list(pathOf('deployments'), inNamespace(readDeployment))),
    unlessDenied(kube.list(pathOf('replicasets'), inNamespace(readReplicaSet))),
    unlessDenied(readSurroundings(kube)),
    unlessDenied(
      kube.list(pathOf('persistentvolumes'), (wire: WireVolume) => [wire.metadata?.name, nodeTermsOf(wire)] as const),
    ),
    observer.state.load(),
    observer.budgets.load(),
  ]);

  const byNamespace = <T>(list?: { items: { namespace: string; item: T }[] }): ((namespace: string) => T[]) => {
    const groups = groupBy(list?.items ?? [], ({ namespace }) => namespace);
    return (namespace) => groups.get(namespace)?.map(({ item }) => item) ?? [];
  };
  const [deploymentsIn, replicaSetsIn] = [byNamespace(deployments), byNamespace(replicaSets)];
  const workloads = new Map<string, Workloads>();
  for (const [namespace, own] of groupBy(pods, (pod) => pod.namespace)) {
    workloads.set(namespace, {
      pods: groupByWorkload(own),
      controllers: deployments &&
        replicaSets && { deployments: deploymentsIn(namespace), replicaSets: replicaSetsIn(namespace) },
      surroundings: surroundings && {
        ...surroundings,
        hashUsers: surroundings.hashUsers.filter(({ object }) => object.split('/')[1] === namespace),
      },
      denial,
    });
  }

  const podsByNode = groupBy(pods, ({ node = '' }) => node);
  const budgetsByNamespace = groupBy(observer.budgets.items, ({ namespace }) => namespace);
  const termsByVolume = new Map(volumes?.items);
  const claims = [...(surroundings?.volumesByClaim ?? [])];
  const base = {
    now: kube.now(),
    config,
    profile,
    state: observer.state.items[0],
    nodes,
    localServices: [],
    incoming: [],
  };
  return {
    snapshotOf(node) {
      const here = podsByNode.get(node.name) ?? [];
      const namespaces = [...new Set(here.map(({ namespace }) => namespace))];
      const budgets = namespaces.flatMap((namespace) => budgetsByNamespace.get(namespace) ?? []);
      return { ...base, node, contents: { ...NO_CONTENTS, pods: here, budgets, workloads } };
    },
    room: {
      nodes: nodes.filter(isSchedulable),
      used: usedByNode(pods.flatMap((pod) => demandOf(pod) ?? [])),
      termsByClaim: new Map(claims.map(([claim, volume]) => [claim, termsByVolume.get(volume) ?? []])),
    },
  };
}
