import type { Identity, Keeper, Labels, Pod, Selector } from './cluster.js';

export interface Deployment extends Identity {
  readonly replicas: number;
  /** How many pods above `replicas` its owner allows. That is none with the Recreate strategy. */
  readonly maxSurge: number;
  readonly isRecreated: boolean;
  readonly isPaused: boolean;
  /** Its controller has not yet seen its latest spec, or has pods of an older template left. */
  readonly isRollingOut: boolean;
  readonly namesItsNode: boolean;
  /** How long a new pod must have been Ready before it counts. */
  readonly minReady: number;
}

export interface ReplicaSet extends Identity {
  readonly deploymentUid?: string;
  readonly selectsOnHash: boolean;
  /** Why it cannot create a pod, such as a full quota. */
  readonly failure?: string;
}

/** A workload's number of replicas, and who sets it. */
export interface Scale {
  readonly replicas: number;
  readonly podLabels: Labels;
  readonly isRecreated: boolean;
  readonly keeper?: Keeper;
  readonly autoscaler?: { readonly object: string; readonly most: number; readonly keeper?: Keeper };
}

/** What lies behind a budget. `scales` goes by `workloadOf`, and is missing if it was not read or may not be. */
export interface Study {
  /** At least the pods that the budget covers, on every node. */
  readonly pods: readonly Pod[];
  readonly scales?: ReadonlyMap<string, Scale>;
}

export interface Job {
  readonly backoffLimit: number;
  readonly failed: number;
  readonly ignoresEvictions: boolean;
}

/** A Service or a NetworkPolicy that selects pods by their `pod-template-hash` label. */
export interface HashUser {
  readonly object: string;
  readonly selector: Selector;
}

/** What has become of this process's latest try to detach a pod or put it back. */
export type SurgeAttempt =
  | { readonly kind: 'sending'; readonly workload: string }
  /** There is no message if the write failed only because the pod had changed meanwhile. */
  | { readonly kind: 'failed'; readonly message?: string; readonly retryAt: number };

/** A Service whose ready endpoints are all pods. */
export interface Served {
  /** As in `service/shop/web`. */
  readonly object: string;
  readonly namespace: string;
  readonly endpoints: readonly { readonly pod: string; readonly node?: string }[];
}

/** What a surge, or a forecast of outages, needs to know of one namespace. */
export interface Workloads {
  /** The pods that have a controller, on every node, by `workloadOf`. */
  readonly pods: ReadonlyMap<string, readonly Pod[]>;
  /** Missing if they have not been read, or may not be. */
  readonly controllers?: { readonly deployments: readonly Deployment[]; readonly replicaSets: readonly ReplicaSet[] };
  /** Also missing if not read. A claim is shareable if two nodes can mount it, or if each pod gets one of its own. */
  readonly surroundings?: { readonly hashUsers: readonly HashUser[]; readonly shareableClaims: ReadonlySet<string> };
  /** Read only for a forecast. */
  readonly services?: readonly Served[];
  /** The API server's message, if it has denied one of these lists. */
  readonly denial?: string;
  readonly asksAgainAt?: number;
}

/** Why a pod is not surged. The drain goes on without a surge. */
export type SurgeObstacle =
  | {
      readonly kind:
        | 'no-deployment'
        | 'opted-out'
        | 'recreate'
        | 'no-max-surge'
        | 'paused'
        | 'scaled-to-zero'
        | 'same-node';
    }
  | { readonly kind: 'never-move' | 'single-node-volume' | 'selects-hash'; readonly object: string };

/** Why a surge cannot begin yet. The pod waits for it. */
export type SurgeDelay = 'unsettled' | 'max-surge';
