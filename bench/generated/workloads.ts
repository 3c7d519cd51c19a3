import { CREATED, digestOf, type Host, managedFields, REPLICAS, scramble, uidOf } from './shape.js';
import type { Entry, Fields, Stored } from './store.js';

/** What the pods of one controller have in common. */
export interface Workload {
  readonly index: number;
  readonly namespace: string;
  readonly name: string;
  readonly owner: { readonly kind: string; readonly name: string };
  readonly labels: Fields;
  readonly annotations?: Fields;
}

const POD_FIELDS = [managedFields('kube-controller-manager', 60), managedFields('kubelet', 30)];
const CONTROLLER_FIELDS = [managedFields('helm', 50)];
const CONDITIONS = ['PodReadyToStartContainers', 'Initialized', 'Ready', 'ContainersReady', 'PodScheduled'].map(
  (type) => ({ type, status: 'True', lastProbeTime: null, lastTransitionTime: CREATED }),
);
const TOLERATIONS = ['not-ready', 'unreachable'].map((state) => ({
  key: `node.kubernetes.io/${state}`,
  operator: 'Exists',
  effect: 'NoExecute',
  tolerationSeconds: 300,
}));
const SETTINGS = Array.from({ length: 15 }, (_, index) => ({ name: `SETTING_${index}`, value: digestOf(index) }));
const TOKEN = { sources: [{ serviceAccountToken: { expirationSeconds: 3607, path: 'token' } }], defaultMode: 420 };

function ownedBy(kind: string, name: string, uid: string): object[] {
  return [{ apiVersion: 'apps/v1', kind, name, uid, controller: true, blockOwnerDeletion: true }];
}

function podSpec({ name, index }: Workload, claimName?: string): Record<string, unknown> {
  const volumes = [
    { name: 'kube-api-access', projected: TOKEN },
    ...(claimName ? [{ name: 'data', persistentVolumeClaim: { claimName } }] : []),
  ];
  return {
    volumes,
    containers: [
      {
        name: 'main',
        image: `images.example.com/${name}:v1`,
        env: SETTINGS,
        resources: { requests: { cpu: `${250 + (index % 4) * 100}m`, memory: `${512 + (index % 3) * 256}Mi` } },
        volumeMounts: volumes.map((volume) => ({ name: volume.name, mountPath: `/var/run/${volume.name}` })),
        terminationMessagePath: '/dev/termination-log',
        terminationMessagePolicy: 'File',
        imagePullPolicy: 'IfNotPresent',
      },
    ],
    restartPolicy: 'Always',
    terminationGracePeriodSeconds: 30,
    dnsPolicy: 'ClusterFirst',
    serviceAccountName: 'default',
    schedulerName: 'default-scheduler',
    tolerations: TOLERATIONS,
  };
}

export function podEntry(workload: Workload, pod: { index: number; name: string; host: Host; claim?: string }): Entry {
  const { namespace, labels, annotations, owner } = workload;
  const { index, name, host, claim } = pod;
  const make = (): Stored => {
    const ip = `100.${64 + (index >> 16)}.${(index >> 8) & 255}.${index & 255}`;
    const container = {
      name: 'main',
      ready: true,
      restartCount: 0,
      state: { running: { startedAt: CREATED } },
      image: `images.example.com/${workload.name}:v1`,
      imageID: `images.example.com/${workload.name}@sha256:${digestOf(workload.index)}`,
      containerID: `containerd://${digestOf(index)}`,
    };
    return {
      metadata: {
        name,
        namespace,
        uid: uidOf(5, index),
        creationTimestamp: CREATED,
        labels,
        annotations,
        ownerReferences: ownedBy(owner.kind, owner.name, uidOf(6, workload.index)),
        managedFields: POD_FIELDS,
      },
      spec: { ...podSpec(workload, claim), nodeName: host.name },
      status: {
        phase: 'Running',
        conditions: CONDITIONS,
        hostIP: host.address,
        podIP: ip,
        podIPs: [{ ip }],
        startTime: CREATED,
        containerStatuses: [container],
      },
    };
  };
  return { namespace, name, labels, fields: { 'spec.nodeName': host.name, 'status.phase': 'Running' }, make };
}

/** Named and labelled as a chart would do it. */
export function deploymentWorkload(index: number, namespace: string): Workload {
  const [name, hash] = [`web-${index}`, scramble(index).toString(16)];
  const labels = {
    app: name,
    'app.kubernetes.io/name': name,
    'app.kubernetes.io/part-of': namespace,
    'app.kubernetes.io/version': '1.0.0',
    'pod-template-hash': hash,
  };
  return { index, namespace, name, labels, owner: { kind: 'ReplicaSet', name: `${name}-${hash}` } };
}

function controllerEntry(
  workload: Workload,
  name: string,
  metadata: object & { uid: string },
  replicas: number,
): Entry {
  const { namespace, labels } = workload;
  const make = (): Stored => ({
    metadata: {
      name,
      namespace,
      labels,
      generation: 1,
      creationTimestamp: CREATED,
      managedFields: CONTROLLER_FIELDS,
      ...metadata,
    },
    spec: {
      replicas,
      selector: { matchLabels: { app: workload.name } },
      template: { metadata: { labels }, spec: podSpec(workload) },
    },
    status: {
      observedGeneration: 1,
      replicas,
      updatedReplicas: replicas,
      readyReplicas: replicas,
      availableReplicas: replicas,
    },
  });
  return { namespace, name, labels, make };
}

export function deploymentEntry(workload: Workload): Entry {
  return controllerEntry(workload, workload.name, { uid: uidOf(7, workload.index) }, REPLICAS);
}

/** The current ReplicaSet, and the empty one that the last rollout has left. */
export function replicaSetEntries(workload: Workload): Entry[] {
  const { index, name, owner } = workload;
  const ownerReferences = ownedBy('Deployment', name, uidOf(7, index));
  const [current, old] = [6, 8].map((kind) => ({ uid: uidOf(kind, index), ownerReferences }));
  return [
    controllerEntry(workload, owner.name, current as { uid: string }, REPLICAS),
    controllerEntry(workload, `${name}-old`, old as { uid: string }, 0),
  ];
}

export function budgetEntry({ index, namespace, name }: Workload, maxUnavailable: number): Entry {
  const make = (): Stored => ({
    metadata: { name, namespace, uid: uidOf(9, index), generation: 1, creationTimestamp: CREATED },
    spec: { maxUnavailable, selector: { matchLabels: { app: name } } },
    status: {
      observedGeneration: 1,
      disruptionsAllowed: maxUnavailable,
      currentHealthy: REPLICAS,
      desiredHealthy: REPLICAS - maxUnavailable,
      expectedPods: REPLICAS,
    },
  });
  return { namespace, name, labels: {}, make };
}
