/** Keys that drainward puts on Kubernetes objects. */
export const KEYS = {
  record: 'drainward/record',
  /** A label with a digest of the record's powers. The NodeRestriction plugin keeps kubelets from writing this prefix. */
  seal: 'drainward.node-restriction.kubernetes.io/seal',
  paused: 'drainward/paused',
  /** Who asked for the pause, and why. */
  pausedBy: 'drainward/paused-by',
  resumed: 'drainward/resumed',
  freezes: 'drainward/freezes',
  /** When the latest fault of a storm began. */
  storm: 'drainward/storm',
  /** The instances that EC2 has left out while their kubelets were alive. */
  hidden: 'drainward/hidden-instances',
  places: 'drainward/places',
  order: 'drainward/order',
  skip: 'drainward/skip',
  deleting: 'drainward/deleting',
  ignored: 'drainward/ignored',
  guarded: 'drainward/guarded',
  surge: 'drainward/surge',
  /** A detached pod's `pod-template-hash`, and since when it has been detached. */
  hash: 'drainward/hash',
  detachedAt: 'drainward/detached-at',
  balancers: 'drainward/balancers',
  /** Where the next sweep goes on looking through all pods. */
  podScan: 'drainward/pod-scan',
  /** A finalizer that keeps a Node until its volumes are free. */
  volumes: 'drainward/volumes',
  /** The roll in which the Node has its turn, and the shields that it has set. */
  roll: 'drainward/roll',
  /** A taint on a Node that a roll will drain, and not put back. */
  awaitsTurn: 'drainward/awaits-turn',
  /** With a token after it, this says that a roll has raised the size of a MachineSet or a MachineDeployment by one. */
  extra: 'drainward/extra-',
  disableDrainWas: 'drainward/disable-drain-was',
} as const;

/** Keys that belong to other projects. */
export const UPSTREAM = {
  excludeFromBalancers: 'node.kubernetes.io/exclude-from-external-load-balancers',
  outOfService: 'node.kubernetes.io/out-of-service',
  unschedulable: 'node.kubernetes.io/unschedulable',
  controlPlaneRoles: ['node-role.kubernetes.io/control-plane', 'node-role.kubernetes.io/master'],
  computeType: 'eks.amazonaws.com/compute-type',
  gracefulDrain: 'pod-graceful-drain/draining',
  mirror: 'kubernetes.io/config.mirror',
  templateHash: 'pod-template-hash',
  jobName: 'job-name',
  toBeDeleted: 'ToBeDeletedByClusterAutoscaler',
  deletionCandidate: 'DeletionCandidateOfClusterAutoscaler',
  enableDaemonSetEviction: 'cluster-autoscaler.kubernetes.io/enable-ds-eviction',
  daemonSetPod: 'cluster-autoscaler.kubernetes.io/daemonset-pod',
  safeToEvict: 'cluster-autoscaler.kubernetes.io/safe-to-evict',
  safeToEvictVolumes: 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes',
  doNotDisrupt: 'karpenter.sh/do-not-disrupt',
  clusterApiDrain: 'cluster.x-k8s.io/drain',
  excludeNodeDraining: 'machine.openshift.io/exclude-node-draining',
  deleteMachine: 'machine.openshift.io/delete-machine',
  /** OpenShift's MachineSets still obey this earlier form. */
  oldDeleteMachine: 'machine.openshift.io/cluster-api-delete-machine',
  machineFinalizer: 'machine.machine.openshift.io',
  nodeGroup: 'eks.amazonaws.com/nodegroup',
} as const;

/** To the cluster autoscaler a drained node looks unneeded, and to a repairer a reboot looks like a fault. These keep them away. */
export const SHIELDS = {
  annotations: ['cluster-autoscaler.kubernetes.io/scale-down-disabled', 'karpenter.sh/do-not-repair'],
  labels: ['remediation.medik8s.io/exclude-from-remediation'],
  machine: 'cluster.x-k8s.io/skip-remediation',
} as const;

/** The labels and annotations that tell a repairer to leave a Node alone, and those that NVSentinel sets on one that it has taken. */
export const REPAIR_MARKS = [
  'karpenter.sh/do-not-repair',
  'remediation.medik8s.io/exclude-from-remediation',
  'dgxc.nvidia.com/nvsentinel-state',
] as const;

export const DRAIN_CONDITIONS = ['DrainInProgress', 'Drained'] as const;

export const CLUSTER_API = {
  group: 'cluster.x-k8s.io',
  infrastructureGroup: 'infrastructure.cluster.x-k8s.io',
  finalizer: 'machine.cluster.x-k8s.io',
  deleteMachine: 'cluster.x-k8s.io/delete-machine',
  excludeDrain: 'machine.cluster.x-k8s.io/exclude-node-draining',
  excludeVolumeWait: 'machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach',
  preDrain: 'pre-drain.delete.hook.machine.cluster.x-k8s.io',
  preTerminate: 'pre-terminate.delete.hook.machine.cluster.x-k8s.io',
  ourHook: 'pre-drain.delete.hook.machine.cluster.x-k8s.io/drainward',
  /** Where OpenShift keeps the Cluster API twin of each of its Machines. */
  twinNamespace: 'openshift-cluster-api',
} as const;

export const KARPENTER = {
  group: 'karpenter.sh',
  finalizer: 'karpenter.sh/termination',
  terminationTime: 'karpenter.sh/nodeclaim-termination-timestamp',
  disrupted: 'karpenter.sh/disrupted',
  nodePool: 'karpenter.sh/nodepool',
} as const;

/**
 * The value of our label and our taint. Their keys belong to Kubernetes, so the value is what shows that we set them.
 */
export const OURS = 'drainward';

/**
 * The ConfigMap with the cluster's pause and the claims of voluntary drains. Every cluster has this namespace, so no
 * `install` is needed.
 */
export const STATE = { namespace: 'kube-system', name: 'drainward-state' } as const;

export const ACCOUNT = { namespace: 'drainward', name: 'drainward', group: 'drainward' } as const;

/** A cluster that has this namespace is managed by Red Hat, as ROSA and OSD are. */
export const MANAGED_NAMESPACE = 'openshift-validation-webhook';
export const MACHINE_NAMESPACE = 'openshift-machine-api';
export const MCO = {
  namespace: 'openshift-machine-config-operator',
  daemonSet: 'machine-config-daemon',
  operator: 'machine-config',
} as const;
export const SRIOV = { namespace: 'openshift-sriov-network-operator', config: 'default' } as const;

/** Outcomes have a source of their own, so that no rule can feed them back in. */
export const SOURCES = { hints: 'drainward.sweep', outcomes: 'drainward.outcome' } as const;
export const METRIC_NAMESPACE = 'drainward';

export const ENVIRONMENT = {
  config: 'DRAINWARD_CONFIG',
  access: 'DRAINWARD_ACCESS',
  bus: 'DRAINWARD_BUS',
  stateMachine: 'DRAINWARD_STATE_MACHINE',
  topic: 'DRAINWARD_TOPIC',
} as const;

export const CLUSTER_TAG_PREFIX = 'kubernetes.io/cluster/';

export function clusterTag(clusterName: string): string {
  return CLUSTER_TAG_PREFIX + clusterName;
}

export function secretName(clusterName: string): string {
  return `drainward/${clusterName}`;
}

export const METRICS = {
  started: 'Started',
  blocked: 'Blocked',
  completed: 'Completed',
  failed: 'Failed',
  problems: 'Problems',
  sweeps: 'Sweeps',
  oldest: 'OldestRemediationSeconds',
} as const;
export type Metric = (typeof METRICS)[keyof typeof METRICS];

export const MANAGED_BY = { 'app.kubernetes.io/managed-by': OURS };
/** The ConfigMap in which each unfinished `roll` keeps its progress. */
export const ROLLS = { namespace: STATE.namespace, name: 'drainward-rolls' } as const;
/** The ConfigMap with the accounts of recent remediations. */
export const HISTORY = { namespace: STATE.namespace, name: 'drainward-history' } as const;
