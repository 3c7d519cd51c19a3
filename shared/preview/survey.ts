import { isFinished } from '../decide/facts/pods.js';
import { groupByWorkload } from '../decide/facts/replicas.js';
import { groupBy } from '../group.js';
import { listJobs } from '../kubernetes/jobs.js';
import { leanPodReader } from '../kubernetes/lean-pods.js';
import { pathOf } from '../kubernetes/paths.js';
import { readDeployment, readReplicaSet, readSurroundings } from '../kubernetes/read-workloads.js';
import { listScales, readScale } from '../kubernetes/scales.js';
import { listServed } from '../kubernetes/services.js';
import { listVolumeLimits, readVolume, volumesOfClaims } from '../kubernetes/volumes.js';
import type { WireDeployment, WireObject, WireVolume } from '../kubernetes/wire.js';
import type { Node } from '../model/cluster.js';
import { NO_CONTENTS } from '../model/decision.js';
import type { Job, Study, Workloads } from '../model/workloads.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { readProfile } from '../openshift/profile.js';
import { allInOrder } from '../wait.js';
import type { ClusterToFit } from './pure/fit/index.js';
import type { NodeSnapshot } from './pure/risks.js';
import { Unread } from './unread.js';

export interface Survey {
  snapshotOf(node: Node): NodeSnapshot;
  studyOf(namespace: string): Study;
  readonly cluster: ClusterToFit;
  readonly jobs: ReadonlyMap<string, Job>;
  readonly doubts: string[];
}

/** Reads each kind once for the whole cluster, and gives a snapshot of any node from that. */
export async function survey({ kube, config }: Ports, observer: Observer): Promise<Survey> {
  const inNamespace =
    <Wire extends WireObject, T>(read: (wire: Wire) => T) =>
    (wire: Wire): { namespace: string; item: T } => ({ namespace: wire.metadata?.namespace ?? '', item: read(wire) });
  const namedVolume = (wire: WireVolume) => [wire.metadata?.name ?? '', readVolume(wire)] as const;
  const unread = new Unread();
  const nodesLoaded = observer.nodes.load().then(() => observer.nodes.items);
  const listingDeployments = kube.list(pathOf('deployments'), (wire: WireDeployment) => ({
    ...inNamespace(readDeployment)(wire),
    scale: readScale('deployment', wire),
  }));
  const [
    nodes,
    profile,
    { items: pods },
    deployments,
    replicaSets,
    surroundings,
    volumes,
    limits,
    services,
    scales,
    jobs,
  ] = await allInOrder([
    nodesLoaded,
    readProfile(kube, config, nodesLoaded),
    kube.list(pathOf('pods'), leanPodReader()),
    unread.unlessDenied(listingDeployments, 'controllers'),
    unread.unlessDenied(kube.list(pathOf('replicasets'), inNamespace(readReplicaSet)), 'controllers'),
    unread.unlessDenied(readSurroundings(kube), 'controllers', 'volumes'),
    unread.unlessDenied(kube.list(pathOf('persistentvolumes'), namedVolume), 'volumes'),
    unread.unlessDenied(listVolumeLimits(kube), 'limits'),
    unread.unlessDenied(listServed(kube), 'services'),
    listScales(
      kube,
      undefined,
      listingDeployments.then(({ items }) => items.map(({ scale }) => scale)),
    ),
    unread.unlessDenied(listJobs(kube), 'jobs'),
    observer.state.load(),
    observer.budgets.load(),
  ]);

  const byNamespace = <T>(list?: { items: { namespace: string; item: T }[] }): ((namespace: string) => T[]) => {
    const groups = groupBy(list?.items ?? [], ({ namespace }) => namespace);
    return (namespace) => groups.get(namespace)?.map(({ item }) => item) ?? [];
  };
  const [deploymentsIn, replicaSetsIn] = [byNamespace(deployments), byNamespace(replicaSets)];
  const servicesIn = groupBy(services ?? [], ({ namespace }) => namespace);
  const workloads = new Map<string, Workloads>();
  const podsIn = groupBy(pods, (pod) => pod.namespace);
  for (const [namespace, own] of podsIn) {
    workloads.set(namespace, {
      pods: groupByWorkload(own),
      controllers: deployments &&
        replicaSets && { deployments: deploymentsIn(namespace), replicaSets: replicaSetsIn(namespace) },
      surroundings: surroundings && {
        ...surroundings,
        hashUsers: surroundings.hashUsers.filter(({ object }) => object.split('/')[1] === namespace),
      },
      services: servicesIn.get(namespace),
      denial: unread.denialOf('controllers'),
    });
  }

  const podsByNode = groupBy(pods, ({ node = '' }) => node);
  const budgetsByNamespace = groupBy(observer.budgets.items, ({ namespace }) => namespace);
  const volumesByClaim = volumesOfClaims(surroundings?.claims ?? [], new Map(volumes?.items));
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
    studyOf: (namespace) => ({ pods: podsIn.get(namespace) ?? [], scales }),
    jobs: jobs ?? new Map(),
    cluster: {
      nodes,
      pods: pods.filter((pod) => !isFinished(pod)),
      storage: { volumesByClaim, limits: limits ?? new Map() },
    },
    doubts: unread.sentences,
  };
}
