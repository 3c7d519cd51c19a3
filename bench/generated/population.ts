import { machineEntry } from './machines.js';
import { nodeEntry, storageEntries } from './nodes.js';
import {
  DAEMONS_PER_NODE,
  type Host,
  hostOf,
  NODES_PER_NAMESPACE,
  REPLICAS,
  scramble,
  WEB_PODS_PER_NODE,
} from './shape.js';
import { type Collection, collection, type Entry } from './store.js';
import {
  budgetEntry,
  deploymentEntry,
  deploymentWorkload,
  podEntry,
  replicaSetEntries,
  type Workload,
} from './workloads.js';

export const GUARD = 'cluster-autoscaler.kubernetes.io/enable-ds-eviction';
/** One Deployment in so many has a budget that allows nothing, so that `check` has something to find. */
const STRICT_EVERY = 100;

export interface PopulationOptions {
  /** A multiple of ten. */
  readonly nodes: number;
  /** Whether the DaemonSet pods have been guarded against the autoscaler already. */
  readonly isGuarded: boolean;
  /** Gives each node an OpenShift Machine. Such a cluster cannot be copied to the real server. */
  readonly hasMachines?: boolean;
}

export interface Population {
  readonly hosts: readonly Host[];
  /** By the name of the resource. */
  readonly collections: ReadonlyMap<string, Collection>;
}

/** A cluster with 30 pods on each node. The replicas of a Deployment are on different nodes, and half have a budget. */
export function populate({ nodes, isGuarded, hasMachines }: PopulationOptions): Population {
  const hosts = Array.from({ length: nodes }, (_, index) => hostOf(index));
  const namespaceOf = (index: number): string => `team-${index % (nodes / NODES_PER_NAMESPACE)}`;
  const pods: Entry[] = [];
  const addPod = (
    workload: Workload,
    host: Host,
    suffix = scramble(pods.length).toString(36),
    claim?: string,
  ): void => {
    pods.push(podEntry(workload, { index: pods.length, name: `${workload.owner.name}-${suffix}`, host, claim }));
  };

  const webs = Array.from({ length: (nodes * WEB_PODS_PER_NODE) / REPLICAS }, (_, index) =>
    deploymentWorkload(index, namespaceOf(index)),
  );
  for (const web of webs)
    for (let replica = 0; replica < REPLICAS; replica++) addPod(web, hosts[pods.length % nodes] as Host);

  for (let daemon = 0; daemon < DAEMONS_PER_NODE; daemon++) {
    const name = `agent-${daemon}`;
    const workload = {
      index: webs.length + daemon,
      namespace: 'kube-system',
      name,
      owner: { kind: 'DaemonSet', name },
      labels: { app: name, 'controller-revision-hash': '5d8f7c', 'pod-template-generation': '1' },
      annotations: isGuarded ? { [GUARD]: 'false' } : undefined,
    };
    for (const host of hosts) addPod(workload, host);
  }

  const storage = hosts.map((host) => {
    const set = Math.floor(host.index / REPLICAS);
    const [name, namespace, ordinal] = [`db-${set}`, namespaceOf(set), String(host.index % REPLICAS)];
    const labels = { app: name, 'controller-revision-hash': `${name}-7b9c` };
    const index = webs.length + DAEMONS_PER_NODE + set;
    const claim = `data-${name}-${ordinal}`;
    addPod({ index, namespace, name, labels, owner: { kind: 'StatefulSet', name } }, host, ordinal, claim);
    return storageEntries(host, namespace, claim);
  });
  const stored = (part: 0 | 1 | 2): Entry[] => storage.map((entries) => entries[part]);
  const budgets = webs
    .filter(({ index }) => index % 2 === 0)
    .map((web) => budgetEntry(web, web.index % STRICT_EVERY === 0 ? 0 : 1));

  const collections = new Map([
    ['nodes', collection('v1', 'Node', hosts.map(nodeEntry))],
    ['pods', collection('v1', 'Pod', pods)],
    ['deployments', collection('apps/v1', 'Deployment', webs.map(deploymentEntry))],
    ['replicasets', collection('apps/v1', 'ReplicaSet', webs.flatMap(replicaSetEntries))],
    ['poddisruptionbudgets', collection('policy/v1', 'PodDisruptionBudget', budgets)],
    ['persistentvolumeclaims', collection('v1', 'PersistentVolumeClaim', stored(0))],
    ['persistentvolumes', collection('v1', 'PersistentVolume', stored(1))],
    ['volumeattachments', collection('storage.k8s.io/v1', 'VolumeAttachment', stored(2))],
  ]);
  if (hasMachines)
    collections.set('machines', collection('machine.openshift.io/v1beta1', 'Machine', hosts.map(machineEntry)));
  return { hosts, collections };
}
