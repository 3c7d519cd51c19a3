import type { MachineKindName } from '../config/schema.js';
import type { DRAIN_CONDITIONS } from '../names.js';
import type { Asker } from './asker.js';
import type { BalancerReading } from './balancers.js';
import type { Freeze } from './calendar.js';
import type { OwnerAddress } from './owner.js';
import type { KubectlTerms, MachineRecord, NodeRecord, Recorded } from './record.js';

export type Labels = Readonly<Record<string, string>>;
export type Resources = Readonly<Record<string, number>>;

/** Times are milliseconds since 1970, on the API server's clock. */
export interface Identity {
  readonly name: string;
  readonly uid: string;
  readonly version: string;
  readonly createdAt: number;
}

export interface Taint {
  readonly key: string;
  readonly value?: string;
  readonly effect: string;
}

export interface Toleration {
  readonly key?: string;
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
}

export interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values?: readonly string[];
}

export interface NodeTerm {
  readonly matchExpressions?: readonly Requirement[];
  readonly matchFields?: readonly Requirement[];
}

export interface Selector {
  readonly matchLabels?: Labels;
  readonly matchExpressions?: readonly Requirement[];
}

/** A required term of a pod's affinity or anti-affinity. Without a selector it matches no pod. */
export interface PodTerm {
  readonly topologyKey: string;
  readonly selector?: Selector;
  readonly namespaces: readonly string[];
  /** Only what it asks of a namespace's name. */
  readonly namespaceSelector?: Selector;
}

export interface Spread extends PodTerm {
  readonly maxSkew: number;
  readonly minDomains: number;
  readonly honoursAffinity: boolean;
  readonly honoursTaints: boolean;
}

/** The scheduler's hard rules that most pods do not use. */
export interface Placement {
  readonly ports?: readonly { readonly port: string; readonly address?: string }[];
  readonly affinity?: readonly PodTerm[];
  readonly antiAffinity?: readonly PodTerm[];
  readonly spread?: readonly Spread[];
  readonly mayPreempt?: true;
  /** Something else has a say in where the pod goes, and drainward cannot follow it. */
  readonly unknown?: 'scheduler' | 'devices' | 'namespace labels';
}

export interface Condition {
  readonly type: string;
  readonly status: string;
  readonly reason: string;
  /** Since when it has had this status. Its reason may have changed meanwhile. */
  readonly since: number;
}

export type DrainCondition = (typeof DRAIN_CONDITIONS)[number];

export interface Node extends Identity, Recorded<NodeRecord> {
  readonly instanceId?: string;
  readonly zone?: string;
  readonly labels: Labels;
  readonly taints: readonly Taint[];
  readonly isCordoned: boolean;
  readonly isReady: boolean;
  /** Its kubelet sends heartbeats, and says in them that it is not ready. */
  readonly isUnready: boolean;
  /** When its Ready condition last changed. */
  readonly readyChangedAt: number;
  /** Fargate runs one pod on each node, and takes no other. */
  readonly isFargate: boolean;
  /** EKS Auto Mode owns the instance. EC2 may hide it, and does not let others end it. */
  readonly isAutoMode: boolean;
  readonly isControlPlane: boolean;
  readonly isUpdating: boolean;
  readonly isUpdatingSriov: boolean;
  readonly refusesDisruption: boolean;
  readonly pausedAt?: number;
  readonly pausedBy?: Asker;
  readonly bootId?: string;
  /** Those that every healthy node has are left out. */
  readonly conditions?: readonly Condition[];
  /** The key of a label, annotation or taint that tells repairers to keep off, or that another repairer has set. */
  readonly repairMark?: string;
  /** The keys on it that keep autoscalers and repairers away, and which roll has set which of them. */
  readonly shields?: readonly string[];
  readonly shieldedBy?: Pick<RollMarks, 'key' | 'isForCause' | 'letsDrain'> & { readonly shields: readonly string[] };
  readonly allocatable: Resources;
  readonly attachedVolumes: readonly string[];
  /** How many volumes its kubelet last listed as in use. */
  readonly mountCount: number;
  readonly deletedAt?: number;
  readonly finalizers: readonly string[];
  /** The Machine that the Node names as its owner. Only Cluster API and Karpenter are read this way. */
  readonly claimedBy?: { readonly kind: MachineKindName; readonly name: string };
}

/** What a roll wants on a Node: shields while it has its turn, and a taint while it is in service but will not stay. */
export interface RollMarks {
  readonly key: string;
  readonly isShielded?: boolean;
  readonly isTainted?: boolean;
  /** One of the node's own causes has asked for the roll, and with `letsDrain` may now drain it. */
  readonly isForCause?: boolean;
  readonly letsDrain?: boolean;
}

export interface Owner {
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
}

export interface Pod extends Identity {
  readonly namespace: string;
  /** `namespace/name`. */
  readonly key: string;
  readonly node?: string;
  readonly labels: Labels;
  /** Only the annotations that drainward reads. */
  readonly annotations: Labels;
  readonly owner?: Owner;
  /** Set while a surge has taken the pod from its ReplicaSet. `owner` still names that ReplicaSet. */
  readonly detached?: { readonly hash: string; readonly since: number };
  /** The pod is meant to finish, as a Job's pod is, so its eviction is not counted as an outage. */
  readonly runsToCompletion: boolean;
  /** Why it is not running, in the words of the scheduler or its kubelet. */
  readonly trouble?: string;
  readonly addresses: readonly string[];
  readonly phase: string;
  readonly isReady: boolean;
  readonly readyChangedAt: number;
  readonly startedAt: number;
  /** Since when all its containers have been running, or 0. */
  readonly runningSince?: number;
  /** When the last of its containers that have ended did so, or 0. */
  readonly exitedAt: number;
  readonly graceSeconds: number;
  /** `endsAt` is the end of the grace, not the time of the request. */
  readonly deletion?: { readonly endsAt: number; readonly graceSeconds: number };
  /** It has a preStop hook or a sidecar, so a container may get its SIGTERM only when the grace ends. */
  readonly isSignalledLate: boolean;
  readonly priorityClass?: string;
  readonly tolerations: readonly Toleration[];
  /** `namespace/name` of each claim. */
  readonly claims: readonly string[];
  readonly hasVolumes: boolean;
  /** An EBS volume that the pod names directly, without a claim. */
  readonly ownDisk?: string;
  readonly emptyDirs: readonly string[];
  readonly isCsiPlugin: boolean;
  readonly requests: Resources;
  readonly nodeSelector: Labels;
  readonly nodeTerms: readonly NodeTerm[];
  readonly placement?: Placement;
  /** What a `kubectl safe-drain` that selects this pod has asked for it. Only a decision sets this. */
  readonly terms?: Pick<KubectlTerms, 'deletes' | 'graceSeconds' | 'skipsAfterSeconds'>;
  /** Its Machine's controller waits for it on purpose. Only a decision sets this. */
  readonly awaited?: {
    readonly kind: 'do-not-disrupt' | 'wait-completed';
    readonly by: string;
    readonly until?: number;
  };
}

/** Somebody who keeps an object as they want it. `object` is set if that is another object of the cluster. */
export interface Keeper {
  readonly name: string;
  readonly object?: string;
}

export interface Budget extends Identity {
  readonly namespace: string;
  readonly key: string;
  /** Without one, a budget covers no pod; an empty one covers its whole namespace. */
  readonly selector?: Selector;
  readonly allowed: number;
  readonly healthy: number;
  readonly desired: number;
  readonly expected: number;
  /** `expected` is the number of pods that it selects, and not of the replicas that their owners want. */
  readonly countsPods: boolean;
  /** `minAvailable`, if that is a percentage. */
  readonly leastShare?: number;
  /** Why its controller cannot work out its status. It then allows no eviction. */
  readonly failure?: string;
  readonly keeper?: Keeper;
  readonly isStale: boolean;
  readonly letsUnreadyGo: boolean;
  /** The budget allows no eviction at any number of replicas, which is how an owner says "never move these pods". */
  readonly forbidsMoving: boolean;
}

export interface Attachment extends Identity {
  readonly node: string;
  readonly volume?: string;
  readonly error?: string;
  /** The instance that it is attached to, if its driver or its node's name says. */
  readonly instanceId?: string;
  readonly isDetaching?: boolean;
}

/** A Node that has been deleted, while a volume is still attached to its instance. */
export interface LostNode {
  readonly name: string;
  readonly instanceId: string;
}

/** A Service that sends outside traffic only to nodes that run its pods. */
export interface LocalService {
  readonly namespace: string;
  readonly selector: Labels;
}

export interface Machine extends Identity, Recorded<MachineRecord> {
  readonly kind: MachineKindName;
  readonly apiVersion: string;
  readonly namespace?: string;
  readonly instanceId?: string;
  readonly zone?: string;
  readonly nodeUid?: string;
  readonly clusterName?: string;
  readonly deletedAt?: number;
  readonly isControlPlane: boolean;
  /** Set on an OpenShift Machine when its Cluster API twin is in charge, or while control moves between the two. */
  readonly authority?: 'ClusterAPI' | 'Migrating';
  /** Somebody has paused the Machine, so its controller leaves it alone. */
  readonly isPaused?: boolean;
  /** Whether the machine controller itself has found the instance missing. */
  readonly reportsNoInstance: boolean;
  /** The Machine's annotations that tell its controller to skip its drain. */
  readonly skipAnnotations: Labels;
  /** How long its owner lets a drain last, and the wait for volumes after it. An exclusion makes that 0. */
  readonly drainLimit?: number;
  readonly volumeWaitLimit?: number;
  /** When its controller stops waiting for pods, if it ever does. */
  readonly waitsEndAt?: number;
  /** Only Cluster API's, which MachineDrainRules select by. */
  readonly labels?: Labels;
  /** The value of the annotation that keeps Cluster API's health checks away. Ours is `drainward/` and a roll's key. */
  readonly shield?: string;
  /** The value of the annotation that makes its owner delete it first. Ours has the same form. */
  readonly deleteMark?: string;
  /** What would start another Machine in its place. */
  readonly owner?: OwnerAddress;
  /** What its controller says is wrong with it. With `hasFailed`, that controller has given up. */
  readonly trouble?: string;
  readonly hasFailed?: boolean;
  /** The name of Cluster API's AWSMachine, in the same namespace. */
  readonly awsMachine?: string;
  /** Machines that share this have the same spec, as far as its validation goes. */
  readonly specKey?: string;
  readonly hasOurHook: boolean;
  /** The other entries in an OpenShift Machine's list of pre-drain hooks. A write must send the whole list. */
  readonly otherHookEntries?: readonly object[];
  readonly finalizers: readonly string[];
  /** Other owners' hooks. */
  readonly preDrainHooks: readonly string[];
  readonly preTerminateHooks: readonly string[];
}

export interface SharedState extends Identity {
  readonly pausedAt?: number;
  readonly pausedBy?: Asker;
  /** When `resume` last ended a pause, of the cluster or of a node. */
  readonly resumedAt?: number;
  /** By their start. One that has ended is kept for a day. */
  readonly freezes?: readonly Freeze[];
  /** When the latest fault of a storm began. */
  readonly stormAt?: number;
  /** The instances that EC2 left out while their kubelets were alive, and has not listed since. */
  readonly hiddenInstances: readonly string[];
  /** The UIDs of the Nodes that have claimed one of the `maxVoluntaryDrains` places. */
  readonly places: readonly string[];
  /** `install` has created this ConfigMap, so a sweep may be deployed. */
  readonly isInstalled: boolean;
  readonly balancers?: BalancerReading;
  /** The API server's continue token, which says where the next sweep goes on reading pods. */
  readonly podScan?: string;
}

export interface Profile {
  readonly flavour: 'kubernetes' | 'eks' | 'openshift' | 'hosted-openshift';
  readonly isManaged: boolean;
  readonly mode: 'enforce' | 'report';
  /** The caller may read only the Nodes that it has named, so nothing is known of the others. */
  readonly hidesNodes?: boolean;
  /** The release is too old for the out-of-service taint to free volumes. It is looked up only when that matters. */
  readonly ignoresOutOfService?: boolean;
  readonly clusterName?: string;
}

/** The daemon's DaemonSet, as the MCO's own check reads it. */
export interface Rollout {
  readonly isObserved: boolean;
  readonly desired: number;
  readonly updated: number;
  readonly unavailable: number;
}
