import type { Config } from '../config/schema.js';
import type { Attempt } from './attempt.js';
import type { BalancerPoll } from './balancers.js';
import type { Blocker } from './blocker.js';
import type {
  Attachment,
  Budget,
  LocalService,
  LostNode,
  Machine,
  Node,
  Pod,
  Profile,
  SharedState,
} from './cluster.js';
import type { DrainRules } from './drain-rules.js';
import type { InstanceProof } from './instance.js';
import type { Cause, CauseKind, MachineRecord, NodeRecord } from './record.js';
import type { Study, SurgeAttempt, Workloads } from './workloads.js';

export interface NodeContents {
  readonly pods: readonly Pod[];
  readonly budgets: readonly Budget[];
  readonly attachments: readonly Attachment[];
  /** The volume of each claim that has been looked up. */
  readonly volumesByClaim: ReadonlyMap<string, string | undefined>;
  /** By pod UID. */
  readonly attempts: ReadonlyMap<string, Attempt>;
  /** Until when `pods` is known to be current. Without it, that is now. */
  readonly seenAt?: number;
  /**
   * The last time that evictions were waiting in this process's own queue. Until then, a missing answer does not mean
   * that the server is slow.
   */
  readonly backloggedAt?: number;
  /** What this runner knows of pods that the scheduler may be binding. A preview never asks. */
  readonly bindings?: {
    readonly cordonSeenAt?: number;
    /** When it last asked whether any pod is without a node. */
    readonly askedAt: number;
    readonly mayBeInFlight: boolean;
  };
  /**
   * Whether to request a pod's eviction even when its budget has no room. A preview does not, and only says that the
   * pod waits.
   */
  readonly asksBudgets: boolean;
  /** By namespace. Only the namespaces that have been read are here. */
  readonly workloads: ReadonlyMap<string, Workloads>;
  /** By pod UID. */
  readonly surgeAttempts: ReadonlyMap<string, SurgeAttempt>;
  /** They are read only while one of Cluster API's Machines is being deleted. */
  readonly drainRules?: DrainRules;
  /** By the budget's key. No decision uses them, but the remedies do. */
  readonly studies?: ReadonlyMap<string, Study>;
}

export const NO_CONTENTS: NodeContents = {
  pods: [],
  budgets: [],
  attachments: [],
  volumesByClaim: new Map(),
  attempts: new Map(),
  asksBudgets: false,
  workloads: new Map(),
  surgeAttempts: new Map(),
};

/** Everything that a decision may depend on. A part that is undefined has not been read. */
export interface Snapshot {
  readonly now: number;
  readonly config: Config;
  readonly profile: Profile;
  readonly state?: SharedState;
  /** Every Node of the cluster. In a large cluster it may be only some of them, unless `needsEveryNode` is true. */
  readonly nodes: readonly Node[];
  /** How many Nodes the cluster has, if `nodes` is only some of them. */
  readonly nodeCount?: number;
  readonly localServices: readonly LocalService[];
  readonly instanceId?: string;
  readonly node?: Node;
  readonly machine?: Machine | 'none';
  /**
   * This is set even for a task that must not work on the Machine, because a deleting Machine's node is never
   * uncordoned.
   */
  readonly isMachineDeleting?: boolean;
  /** A webhook has refused this runner's last write to the Machine. */
  readonly machineRefusal?: MachineRefusal;
  /** What the Machine has left behind, after this runner removed its finalizer. */
  readonly leftBehind?: Blocker;
  /** The instance's deleted Node, if it still has a volume. */
  readonly lostNode?: LostNode;
  /** This runner was not allowed to put our finalizer on the Node, and goes on without it. */
  readonly cannotHoldNode?: boolean;
  readonly contents?: NodeContents;
  readonly proof?: InstanceProof;
  readonly hook?: 'open' | 'closed';
  readonly lifecycleState?: string;
  /** Causes that are not on the Node yet. */
  readonly incoming: readonly Cause[];
  readonly unwritten?: Unwritten;
  /** When this runner found that the Node it was working on had been deleted. */
  readonly nodeLostAt?: number;
  /** When this runner saw that a pause had ended. */
  readonly resumedAt?: number;
  /** The other nodes of the same request. They carry no cordon yet, because the drain has not begun. */
  readonly alsoLeaving?: readonly string[];
  readonly balancerPoll?: BalancerPoll;
  /** EC2's message, if it has refused to stop the instance for this runner. */
  readonly stopRefusal?: string;
  /** The reason, if the cluster has refused this runner's `clear-mounts` action. */
  readonly mountsRefusal?: string;
  /** This runner has had a roll begun for one of the node's causes. */
  readonly hasAskedForRoll?: boolean;
  /** What the MachineSet of a deleting Machine has started since. It is read only for `replaceOn`. */
  readonly successors?: readonly Successor[];
  /** `kubectl safe-drain` is the only reason for the drain. `underKubectlTerms` sets this. */
  readonly isKubectlOnly?: boolean;
}

export interface Successor {
  readonly machine: Machine;
  readonly node?: Node;
  /** The DaemonSets that are Ready on the old node, and not yet on this one. */
  readonly lacks: readonly string[];
}

export interface MachineRefusal {
  readonly message: string;
  readonly since: number;
  readonly retryAt: number;
  /** The Machine's own webhook says that it no longer validates. That still lets its finalizer be removed. */
  readonly isInvalid?: boolean;
}

/** A write to the Node that has failed, or still hangs, in a drain that cannot wait for it. */
export interface Unwritten {
  readonly update: NodeUpdate;
  readonly message: string;
  readonly since: number;
  readonly retryAt: number;
}

/**
 * One write to a Node. `cordon`, `exclude` and `outOfService` give the state to reach, and are left as they are if
 * undefined.
 */
export interface NodeUpdate {
  readonly kind: 'update-node';
  readonly node: Node;
  readonly record: NodeRecord | undefined;
  readonly cordon?: boolean;
  readonly exclude?: boolean;
  readonly outOfService?: boolean;
  readonly needsPlace?: boolean;
  /** A deadline is running, so the drain goes on if the write fails or takes longer than this. */
  readonly waitAtMost?: number;
  /** The last attempt has only just failed, so this update is kept for the next attempt instead of being sent now. */
  readonly isOnlyNoted?: boolean;
}

export type PodAction =
  | {
      readonly kind: 'evict';
      readonly pod: Pod;
      readonly graceSeconds?: number;
      readonly budget?: string;
      /**
       * The budget has no room, but the eviction is requested anyway, because the pod's operator may take that as its
       * signal to move the pod.
       */
      readonly isOnlySignal?: boolean;
    }
  | {
      readonly kind: 'delete';
      readonly pod: Pod;
      readonly graceSeconds: number;
      readonly why: 'deadline' | 'force' | 'dead-instance';
    };

export interface SurgeAction {
  readonly kind: 'detach' | 'put-back';
  readonly pod: Pod;
}

/** These actions are sent in parallel, and the runner decides again without waiting for their answers. */
export type BackgroundAction = PodAction | SurgeAction | { readonly kind: 'check-balancers' };

export type MachineAction =
  | {
      readonly kind: 'update-machine';
      readonly machine: Machine;
      readonly record: MachineRecord | undefined;
      /** Annotations to set, or with null to remove. */
      readonly skipAnnotations?: Readonly<Record<string, string | null>>;
      readonly needsPlace?: boolean;
    }
  | { readonly kind: 'add-hook' | 'remove-hook' | 'remove-finalizer'; readonly machine: Machine };

export interface FinalizerAction {
  readonly kind: 'add-node-finalizer' | 'remove-node-finalizer';
  readonly node: Node;
  readonly finalizer: string;
}

export interface RollRequestAction {
  readonly kind: 'ask-for-roll';
  readonly node: Node;
  readonly cause: Cause;
  readonly treatment: 'reboot' | 'replace';
  readonly needsPlace: true;
}

export type Action =
  | NodeUpdate
  | BackgroundAction
  | { readonly kind: 'stop'; readonly instanceId: string; readonly isAskedFor: boolean; readonly needsPlace?: boolean }
  | { readonly kind: 'read-claims'; readonly claims: readonly string[] }
  | { readonly kind: 'check-instance' }
  | { readonly kind: 'check-bindings' }
  | RollRequestAction
  | { readonly kind: 'clear-mounts'; readonly node: Node }
  | { readonly kind: 'complete-hook'; readonly group: string }
  | { readonly kind: 'delete-node'; readonly node: Node }
  | { readonly kind: 'recreate-node'; readonly lostNode: LostNode }
  | MachineAction
  | FinalizerAction
  | { readonly kind: 'terminate'; readonly instanceId: string; readonly needsPlace?: boolean };

export interface Decision {
  readonly actions: readonly Action[];
  readonly blockers: readonly Blocker[];
  /** Findings that are worth reporting, but that block nothing. */
  readonly notes: readonly Blocker[];
  /** Times at which the same snapshot would be decided differently. */
  readonly wakeAt: readonly number[];
  /** The causes that still have work. `restore` is an uncordon that has to wait. */
  readonly unfinished: readonly (CauseKind | 'restore')[];
}

export function decision(parts: Partial<Decision> = {}): Decision {
  return { actions: [], blockers: [], notes: [], wakeAt: [], unfinished: [], ...parts };
}

export function combine(...parts: Partial<Decision>[]): Decision {
  // This runs for each pod in each decision, and `flatMap` is several times slower than these loops.
  const all = <T>(pick: (part: Partial<Decision>) => readonly T[] | undefined): T[] => {
    const items: T[] = [];
    for (const part of parts) for (const item of pick(part) ?? []) items.push(item);
    return items;
  };
  return {
    actions: all((part) => part.actions),
    blockers: all((part) => part.blockers),
    notes: all((part) => part.notes),
    wakeAt: all((part) => part.wakeAt),
    unfinished: [...new Set(all((part) => part.unfinished))],
  };
}

/**
 * How a runner treats each kind of action. A `question` touches no node, and only brings what a later decision needs. A `write` is made only
 * after the cluster has been read again.
 */
const ROLES: {
  readonly [Kind in Action['kind']]: Kind extends BackgroundAction['kind'] ? 'background' : 'question' | 'write';
} = {
  evict: 'background',
  delete: 'background',
  detach: 'background',
  'put-back': 'background',
  'check-balancers': 'background',
  'read-claims': 'question',
  'check-instance': 'question',
  'check-bindings': 'question',
  'ask-for-roll': 'question',
  'update-node': 'write',
  'clear-mounts': 'write',
  'delete-node': 'write',
  'recreate-node': 'write',
  'add-node-finalizer': 'write',
  'remove-node-finalizer': 'write',
  'update-machine': 'write',
  'add-hook': 'write',
  'remove-hook': 'write',
  'remove-finalizer': 'write',
  'complete-hook': 'write',
  stop: 'write',
  terminate: 'write',
};

export function isBackgroundAction(action: Action): action is BackgroundAction {
  return ROLES[action.kind] === 'background';
}

export function isQuestion({ kind }: Action): boolean {
  return ROLES[kind] === 'question';
}

export function isPodAction(action: Action): action is PodAction {
  return action.kind === 'evict' || action.kind === 'delete';
}

export function isMachineAction(action: Action): action is MachineAction {
  return 'machine' in action;
}

export function machineOf({ machine }: Pick<Snapshot, 'machine'>): Machine | undefined {
  return machine === 'none' ? undefined : machine;
}

/** The rules for one drain, worked out from all the causes on its node. */
export interface DrainOptions {
  readonly now: number;
  readonly since: number;
  readonly deadline?: number;
  /** Halfway through the time up to the deadline. Nothing is overridden for the deadline before then. */
  readonly halfway: number;
  readonly isImposed: boolean;
  /** The cordon could not be written, so an evicted pod's replacement could land on the same node. */
  readonly isUncordoned: boolean;
  readonly force: boolean;
  /** Whether pods are surged, and if so whether the wait for a replacement ends after `surgeTimeout`. */
  readonly surge?: 'limited' | 'unlimited';
  /** Until when the pods of Jobs are left to finish. */
  readonly jobsEndAt?: number;
  /** The node will go in any case, so its pods' opt-outs are ignored. */
  readonly isCertain: boolean;
  /** Every cause that is for the whole node is voluntary, so the drain counts against `maxVoluntaryDrains`. */
  readonly isVoluntary: boolean;
}
