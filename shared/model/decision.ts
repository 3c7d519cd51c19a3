import type { Config } from '../config/schema.js';
import type { Blocker } from './blocker.js';
import type { Attachment, Budget, LocalService, Machine, Node, Pod, Profile, SharedState } from './cluster.js';
import type { InstanceProof } from './instance.js';
import type { Cause, CauseKind, MachineRecord, NodeRecord } from './record.js';

/** What became of this runner's last request about a pod. */
export type Attempt =
  | { readonly kind: 'sending' }
  | { readonly kind: 'accepted'; readonly at: number; readonly graceSeconds: number }
  | { readonly kind: 'gone' }
  | { readonly kind: 'retry'; readonly retryAt: number }
  | { readonly kind: 'budget'; readonly retryAt: number; readonly budgetVersions: string; readonly message: string }
  | { readonly kind: 'namespace-terminating' }
  | { readonly kind: 'refused'; readonly retryAt: number; readonly message: string; readonly wasDeletion?: boolean };

export interface NodeContents {
  readonly pods: readonly Pod[];
  readonly budgets: readonly Budget[];
  readonly attachments: readonly Attachment[];
  /** The volume of each claim that has been looked up. */
  readonly volumesByClaim: ReadonlyMap<string, string | undefined>;
  /** By pod UID. */
  readonly attempts: ReadonlyMap<string, Attempt>;
  /** Whether to ask the server once about a budget whose status says no. */
  readonly asksBudgets: boolean;
}

export const NO_CONTENTS: NodeContents = {
  pods: [],
  budgets: [],
  attachments: [],
  volumesByClaim: new Map(),
  attempts: new Map(),
  asksBudgets: false,
};

/** All that a decision may depend on. A part that is undefined has not been looked at. */
export interface Snapshot {
  readonly now: number;
  readonly config: Config;
  readonly profile: Profile;
  readonly state?: SharedState;
  /** Every Node of the cluster. */
  readonly nodes: readonly Node[];
  readonly localServices: readonly LocalService[];
  readonly instanceId?: string;
  readonly node?: Node;
  readonly machine?: Machine | 'none';
  readonly contents?: NodeContents;
  readonly proof?: InstanceProof;
  readonly hook?: 'open' | 'closed';
  readonly lifecycleState?: string;
  /** Causes that are not on the Node yet. */
  readonly incoming: readonly Cause[];
  /** When this runner last found every place taken. */
  readonly placeRefusedAt?: number;
}

/** The marks are the state to reach. One that is undefined is left as it is. */
export interface NodeUpdate {
  readonly kind: 'update-node';
  readonly node: Node;
  readonly record: NodeRecord | undefined;
  readonly cordon?: boolean;
  readonly exclude?: boolean;
  readonly outOfService?: boolean;
  readonly needsPlace?: boolean;
}

export type PodAction =
  | { readonly kind: 'evict'; readonly pod: Pod; readonly graceSeconds?: number; readonly budget?: string }
  | {
      readonly kind: 'delete';
      readonly pod: Pod;
      readonly graceSeconds: number;
      readonly why: 'deadline' | 'force' | 'shorten' | 'dead-instance';
    };

export type MachineAction =
  | {
      readonly kind: 'update-machine';
      readonly machine: Machine;
      readonly record: MachineRecord | undefined;
      /** Whether the Machine's controller is to skip its drain. Undefined leaves that as it is. */
      readonly skipDrain?: boolean;
    }
  | { readonly kind: 'remove-finalizer'; readonly machine: Machine };

export type Action =
  | NodeUpdate
  | PodAction
  | { readonly kind: 'read-claims'; readonly claims: readonly string[] }
  | { readonly kind: 'check-instance' }
  | { readonly kind: 'complete-hook'; readonly group: string }
  | { readonly kind: 'delete-node'; readonly node: Node }
  | MachineAction
  | { readonly kind: 'terminate'; readonly instanceId: string };

export interface Decision {
  readonly actions: readonly Action[];
  readonly blockers: readonly Blocker[];
  /** Worth saying, but in nobody's way. */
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
  return {
    actions: parts.flatMap((part) => part.actions ?? []),
    blockers: parts.flatMap((part) => part.blockers ?? []),
    notes: parts.flatMap((part) => part.notes ?? []),
    wakeAt: parts.flatMap((part) => part.wakeAt ?? []),
    unfinished: [...new Set(parts.flatMap((part) => part.unfinished ?? []))],
  };
}

export function isPodAction(action: Action): action is PodAction {
  return action.kind === 'evict' || action.kind === 'delete';
}

export function machineOf({ machine }: Snapshot): Machine | undefined {
  return machine === 'none' ? undefined : machine;
}
