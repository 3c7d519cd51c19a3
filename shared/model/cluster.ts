import type { MachineKindName } from '../config/schema.js';
import type { BalancerReading } from './balancers.js';
import type { MachineRecord, NodeRecord, Recorded } from './record.js';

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
  readonly bootId?: string;
  readonly allocatable: Resources;
  readonly attachedVolumes: readonly string[];
  /** Its kubelet last said that it has volumes mounted. */
  readonly hasMounts: boolean;
  readonly deletedAt?: number;
  readonly finalizers: readonly string[];
  /** The Machine that the Node says it has, where a controller other than OpenShift's has written that. */
  readonly claimedBy?: { readonly kind: MachineKindName; readonly name: string };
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
  /** Only those that drainward reads. */
  readonly annotations: Labels;
  readonly owner?: Owner;
  /** A surge has taken it from its ReplicaSet, which is still its `owner` here. */
  readonly detached?: { readonly hash: string; readonly since: number };
  /** It is meant to end, as a Job's pod is, and so is no service. */
  readonly runsToCompletion: boolean;
  /** Why it is not running, in the words of the scheduler or its kubelet. */
  readonly trouble?: string;
  readonly addresses: readonly string[];
  readonly phase: string;
  readonly isReady: boolean;
  readonly readyChangedAt: number;
  readonly startedAt: number;
  readonly graceSeconds: number;
  /** `endsAt` is the end of the grace, not the time of the request. */
  readonly deletion?: { readonly endsAt: number; readonly graceSeconds: number };
  readonly priorityClass?: string;
  readonly tolerations: readonly Toleration[];
  /** `namespace/name` of each claim. */
  readonly claims: readonly string[];
  readonly hasVolumes: boolean;
  /** An EBS volume that it names itself, without a claim. */
  readonly ownDisk?: string;
  readonly emptyDirs: readonly string[];
  readonly isCsiPlugin: boolean;
  readonly requests: Resources;
  readonly nodeSelector: Labels;
  readonly nodeTerms: readonly NodeTerm[];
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
  readonly isStale: boolean;
  readonly letsUnreadyGo: boolean;
  /** It allows no eviction at any number of replicas, which is how an owner says "never move me". */
  readonly forbidsMoving: boolean;
}

export interface Attachment extends Identity {
  readonly node: string;
  readonly volume?: string;
  readonly error?: string;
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
  /** Of an OpenShift Machine and its Cluster API twin, which one acts. Nothing if this one does. */
  readonly authority?: 'ClusterAPI' | 'Migrating';
  /** Somebody has told its controller to leave it alone. */
  readonly isPaused?: boolean;
  /** Whether the machine controller itself has found the instance missing. */
  readonly reportsNoInstance: boolean;
  /** Those of its annotations by which its controller can be told to skip its drain. */
  readonly levers: Labels;
  readonly hasOurHook: boolean;
  /** OpenShift's list as it is stored, less our entry. A write has to give the whole list. */
  readonly otherHookEntries?: readonly object[];
  readonly finalizers: readonly string[];
  /** Other owners' hooks. */
  readonly preDrainHooks: readonly string[];
  readonly preTerminateHooks: readonly string[];
}

export interface SharedState extends Identity {
  readonly pausedAt?: number;
  /** UIDs of the Nodes that have claimed a place for a voluntary drain. */
  readonly places: readonly string[];
  /** `install` has made it, so a sweep may be deployed. */
  readonly isInstalled: boolean;
  readonly balancers?: BalancerReading;
  /** The API server's token for the next slice of pods. */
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
