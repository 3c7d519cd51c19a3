import type { Asker } from './asker.js';
import type { Refuser } from './attempt.js';
import type { Registration } from './balancers.js';
import type { Freeze } from './calendar.js';
import type { Condition } from './cluster.js';
import type { Cause, CauseKind, RecordFault } from './record.js';
import type { SurgeDelay } from './workloads.js';

export type PodHold = 'bare-pod' | 'do-not-disrupt' | 'not-safe-to-evict' | 'wait-completed';

/** Why a node is not fenced. */
export type FenceObstacle =
  | 'not-silent'
  | 'nothing-held'
  | 'control-plane'
  | 'updating'
  | 'many-silent'
  | 'no-other-node'
  | 'not-listed'
  | 'foreign'
  | 'managed'
  | 'instance-store'
  | 'storage-unknown'
  | 'stop-refused';

/** Why a budget has no room. With `turn` it will have some by itself. */
export type BudgetTrouble = 'turn' | 'no-room' | 'replica-broken' | 'unready' | 'never-allows' | 'sync-failed';

export type SurgeReason =
  | { kind: 'surging'; givesWayAt?: number }
  | { kind: 'surge-delayed'; why: SurgeDelay; givesWayAt?: number }
  | { kind: 'replacement-stuck'; message: string; givesWayAt?: number }
  | { kind: 'surge-refused'; message: string; givesWayAt?: number }
  | { kind: 'not-put-back'; message: string }
  | { kind: 'surge-given-up' };

export type ReplacingReason =
  | { kind: 'awaiting-replacement'; message?: string; until?: number }
  | { kind: 'replacement-unfit'; replacement: string; message: string }
  | { kind: 'no-owner'; message: string }
  | { kind: 'owner-at-limit'; limit: 'minimum' | 'maximum'; size: number }
  | { kind: 'owner-busy'; message: string }
  | { kind: 'owner-changing'; message?: string }
  | { kind: 'owner-unread'; message: string }
  | { kind: 'another-chosen'; other: string }
  | { kind: 'call-unconfirmed'; until: number }
  | { kind: 'extra-instance'; owner: string; node: string };

/** `until` is when the work begins. With an `outcome`, the cause can wait no longer then, or has lapsed. */
export type CalendarReason = ({ kind: 'outside-window' } | { kind: 'frozen'; freeze: Freeze }) & {
  until: number;
  outcome?: 'imposed' | 'lapses';
  isOfRoll?: boolean;
};

/** Why a scheduled event stays outside the calendar. */
export type MoveObstacle = 'fixed' | 'too-soon' | 'no-window' | 'crowded' | 'refused';

export type SchedulingReason =
  | CalendarReason
  | { kind: 'outside-calendar'; until: number; freeze?: Freeze }
  | { kind: 'not-rescheduled'; start: number; why: MoveObstacle; message?: string };

export type RepairReason =
  | { kind: 'bad-condition'; condition: Condition; hasRule: boolean }
  | { kind: 'storm'; faulty: number; among: number; zone?: string }
  | { kind: 'not-repaired'; message: string }
  | { kind: 'awaiting-reboot' }
  | { kind: 'fault-remains'; condition: Condition; until: number }
  | ({ kind: 'left-for-repair' } & NonNullable<Cause['repair']>);

export type Reason =
  | SchedulingReason
  | RepairReason
  | SurgeReason
  | ReplacingReason
  | { kind: 'not-fenced'; why: FenceObstacle; message?: string }
  | { kind: 'stop-ends-instance' }
  | { kind: 'asking-balancers' }
  | { kind: 'balancer-target'; registration: Registration; until: number }
  | { kind: 'balancers-unread'; message: string; until: number }
  | { kind: 'balancer-left'; registration?: Registration; message?: string }
  | { kind: 'budget'; budget: string; healthy: number; desired: number; isUnready: boolean; givesWayAt?: number }
  | { kind: 'overlapping-budgets'; budgets: string[]; givesWayAt?: number }
  /** `by` is set if the Machine's own controller waits for the pod. */
  | { kind: PodHold; givesWayAt?: number; by?: string; until?: number }
  | { kind: 'job-running'; givesWayAt: number }
  | { kind: 'eviction-refused'; refusedBy: Refuser; message: string; givesWayAt?: number }
  | { kind: 'eviction-unanswered'; givesWayAt?: number }
  | { kind: 'eviction-deferred'; givesWayAt?: number }
  | { kind: 'namespace-terminating' }
  | { kind: 'terminating'; endsAt: number }
  | { kind: 'outlives-deadline'; endsAt: number; deadline: number }
  | { kind: 'wedged' }
  | { kind: 'unmounting'; until: number }
  | { kind: 'settling'; until: number }
  | { kind: 'volume'; volume: string; until: number; error?: string }
  | { kind: 'load-balancer'; until: number }
  | { kind: 'paused'; scope: 'cluster' | 'node'; asker?: Asker }
  | { kind: 'just-resumed'; until: number }
  | { kind: 'put-off'; until: number }
  | { kind: 'no-place' }
  | { kind: 'node-unwritable'; message: string }
  | { kind: 'node-deleted'; until: number }
  | { kind: 'not-ready-elsewhere'; ready: number; needed: number; message?: string; hasNoRoom?: boolean }
  | { kind: 'node-not-back'; awaits: 'reboot' | 'ready' }
  | { kind: 'node-not-back'; awaits: 'removal' | 'heartbeat'; message: string }
  | { kind: 'node-not-whole'; lacks: string }
  | { kind: 'roll-claimed' }
  | { kind: 'roll-delay'; until: number }
  | { kind: 'record-full' }
  | { kind: 'unsealed'; cause: CauseKind }
  | { kind: 'node-updating' }
  | { kind: 'node-do-not-disrupt' }
  | { kind: 'node-not-joined'; until: number }
  | { kind: 'hook-held'; until: number; isDrained?: boolean }
  | { kind: 'machine-hook'; stage: 'preDrain' | 'preTerminate'; hooks: readonly string[] }
  | { kind: 'machine-controller'; until: number }
  | { kind: 'finalizers'; finalizers: readonly string[] }
  | { kind: 'instance-unconfirmed'; state: string }
  | { kind: 'foreign-instance' }
  | { kind: 'managed-instance' }
  | { kind: 'machine-unwritable'; message: string }
  | { kind: 'machine-invalid'; message: string }
  | { kind: 'drain-rules-unread'; message: string }
  | { kind: 'node-silent' }
  | { kind: 'aws-machine-left' }
  | { kind: 'machine-paused' }
  | { kind: 'machine-out-of-reach'; machine: string }
  | { kind: 'machine-kind-off'; machineKind: string }
  | { kind: 'machine-hook-held'; until: number }
  | { kind: 'stays-cordoned' }
  | { kind: 'other-drainer'; drainer: 'karpenter' | 'node-group' }
  | { kind: 'stale-taint' }
  | { kind: 'mco-rollout-stalled'; machine: string }
  | { kind: 'record'; fault: RecordFault }
  | { kind: 'single-node' }
  | { kind: 'last-node' }
  | { kind: 'control-plane' }
  | { kind: 'hibernating' }
  | { kind: 'cluster-api' }
  | { kind: 'not-deleting' }
  /** `cause` is set when the `causes` key, and not `mode`, is why the work is only reported. */
  | { kind: 'report-mode'; cause?: CauseKind }
  | { kind: 'out-of-scope'; cause: CauseKind; by: 'nodeSelector' | 'causes' }
  | { kind: 'returned' }
  | { kind: 'csi-plugin-evicted' }
  | { kind: 'volume-left'; volume: string }
  | { kind: 'bad-order'; value: string };

/** Why work waits, or is not done at all. `object` is written as kubectl would: `pod/shop/web-1`, `node/a`. */
export type Blocker = Reason & { readonly object: string; readonly since: number };
export type BlockerKind = Blocker['kind'];

/** These blockers clear by themselves, so nobody needs to be told to act. */
const ROUTINE: readonly BlockerKind[] = [
  'terminating',
  'unmounting',
  'settling',
  'volume',
  'load-balancer',
  'asking-balancers',
  'balancer-target',
  'surging',
  'instance-unconfirmed',
  'just-resumed',
  'put-off',
  'roll-delay',
  'awaiting-replacement',
  'call-unconfirmed',
  'outside-window',
  'frozen',
  'job-running',
  'awaiting-reboot',
];

export function needsAttention(blocker: { kind: BlockerKind }): boolean {
  return !ROUTINE.includes(blocker.kind);
}

/** Whether the blocker is part of every drain, and so is not worth a line of output while the drain runs. */
export function goesWithoutSaying({ kind }: { kind: BlockerKind }): boolean {
  return kind === 'terminating' || kind === 'settling' || kind === 'surging' || kind === 'asking-balancers';
}

/** A blocker in the form that the output and the JSON show. */
export interface Explained {
  readonly kind: BlockerKind;
  readonly object: string;
  readonly reason: string;
  readonly remedy: string;
  /** The first command in `remedy`. */
  readonly command?: string;
  /** Only `budget` has it. */
  readonly why?: BudgetTrouble;
  /** The section of the manual that explains this kind of blocker. */
  readonly docs: string;
  readonly since: string;
  /** Who refused. Only `eviction-refused` has it. */
  readonly refusedBy?: Refuser;
  /** The time at which a deadline will override this blocker. */
  readonly givesWayAt?: string;
}
