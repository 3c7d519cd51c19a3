import type { Reason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import type { Decision, Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import type { Outcome } from '../../model/result.js';
import { SECOND } from '../../time.js';
import type { DrainKind } from '../drain/index.js';
import type { Drain } from '../drain/stage.js';

/**
 * Who wants the node gone. An `imposed` drain is forced by AWS, and is never held back. A `voluntary` drain is
 * drainward's own choice, and `maxVoluntaryDrains` limits it. An `asked` drain was requested by a person or by another
 * controller.
 */
export type Standing = 'imposed' | 'voluntary' | 'asked';

/** A reason to leave a node alone. `safeguards.ts` tests each one. */
export type Safeguard = 'control-plane' | 'last-node' | 'hibernation' | 'machine' | 'machine-kind' | 'fence' | 'repair';

export interface InstanceCheck {
  /** How old EC2's last answer may be. */
  readonly every: number;
  /** If not, the work goes on when EC2 cannot be asked. */
  readonly isRequired: boolean;
}

/** How a runner treats a task that was started for this cause. */
export interface TaskPolicy {
  /** A task that does not ask AWS about its instance runs with only a kubeconfig. */
  readonly asksAws: boolean;
  /** How often to ask EC2 about the instance, if at all. */
  instanceCheck(snapshot: Snapshot): InstanceCheck | undefined;
  /** Many nodes get this cause within seconds, so all of them are cordoned before any is drained. */
  readonly comesInWaves: boolean;
  /** For this long after the event, a step that fails is tried again at once. */
  readonly hurriesFor: number;
  /** What the task's result is called when the node is drained, is put back in service, or may not be touched. */
  readonly outcomes: { readonly drained: Outcome; readonly restored: Outcome; readonly refused: Outcome };
}

/** All that is particular to one kind of cause. A policy starts from one of `bases.ts`, and answers the rest itself. */
export interface CausePolicy {
  /**
   * Returns the occurrence if the cluster and EC2 show this cause by themselves. Returns undefined if they do not, as
   * for a cause that only an event or a person can report.
   */
  find(snapshot: Snapshot): string | undefined;
  /** What else the facts say of a cause that `find` has found. */
  describe(snapshot: Snapshot): Partial<Cause>;
  /**
   * Whether the cluster and AWS confirm a recorded cause. The record alone is not trusted, because anyone who can write
   * to the Node can change it.
   */
  isBackedByFacts(snapshot: Snapshot): boolean;
  /** Whether two reports of this kind are of the same cause. */
  isSame(known: Cause, incoming: Cause): boolean;
  /** Whether a later event can change the time of the cause, or cancel it. */
  readonly isRevised: boolean;
  /** Whether it is about the instance, so that only the Node whose kubelet is alive counts if the instance has two. */
  readonly isAboutInstance: boolean;
  /** Whether it must be carried over to the instance's next Node, because the facts would not show it there. */
  readonly outlivesNode: boolean;
  /** Merges two reports of the same cause. Repeats, and any order of arrival, must give the same result. */
  merge(known: Cause, incoming: Cause): Cause;

  standing(cause: Cause, snapshot: Snapshot): Standing;
  /** Whether the cause can ever be `voluntary`, and so count against `maxVoluntaryDrains`. */
  readonly takesPlace: boolean;
  safeguards(snapshot: Snapshot): readonly Safeguard[];
  /** A reason to wait although the cause is due, which applies only to this kind. */
  ownWait(cause: Cause, snapshot: Snapshot): Reason | undefined;
  /** What keeps its work from beginning, while it is voluntary: windows and freezes, or only freezes. */
  readonly obeys: 'calendar' | 'freezes' | 'nothing';
  /** What a roll is to do with the node. The drain then waits until that roll is ready for it. */
  treatmentOf(cause: Cause, snapshot: Snapshot): 'reboot' | 'replace' | undefined;
  /** A roll touches instances, so it takes more than a record to begin one. */
  mayAskForRoll(cause: Cause, snapshot: Snapshot): boolean;
  /** What is worth saying of the cause while it is live. */
  notes(cause: Cause, snapshot: Snapshot): readonly Reason[];
  /** The cause is part of a Machine's deletion, so another owner's pre-drain hook makes it wait. */
  readonly followsMachine: boolean;

  /** When its drain is due. Until then the cause is only recorded. */
  beginsAt(cause: Cause, snapshot: Pick<Snapshot, 'config'>): number;
  /**
   * The start of the time that leads up to the deadline. No budget, tier or opt-out is overridden in the first half of
   * that time.
   */
  countsFrom(cause: Cause, snapshot: Snapshot): number;
  /** Since when the cause has had work to do. The alarm for old remediations counts from this time. */
  hasWorkSince(cause: Cause, snapshot: Snapshot): number;
  /** The times, besides the cause's `deadline`, at which this policy's answers change. */
  turningPoints(cause: Cause, node: Node, snapshot: Snapshot): readonly (number | undefined)[];

  /** `orderly` asks pods to leave, `forced` frees them from an instance that is down, and `cordon-only` moves none. */
  readonly drain: DrainKind;
  /** Whether budgets and opt-outs are overridden at once. */
  overridesBudgets(cause: Cause, snapshot: Snapshot): boolean;
  /** Whether the node will go in any case, so that honouring its pods' opt-outs would protect nothing. */
  isCertain(cause: Cause, snapshot: Snapshot): boolean;
  /** How long the pods of Jobs are left to finish. */
  waitsForJobs(cause: Cause, snapshot: Snapshot): number;
  /** Whether a wedged pod keeps the drain from being done. */
  readonly waitsForWedgedPods: boolean;
  /** Whether it waits for a surged pod's replacement past `surgeTimeout`. A voluntary drain always does. */
  readonly outwaitsSurges: boolean;

  /** Whether the cause has no work left once the drain is complete, so that it is recorded as `drained`. */
  endsWithDrain(snapshot: Snapshot): boolean;
  /** The work that follows the drain, such as completing a hook. Returns undefined until it is time for that. */
  ending(cause: Cause, drain: Drain, snapshot: Snapshot): Decision | undefined;
  /**
   * Brings the cause up to date with the facts. Returns undefined if it is over and no late event could start it again.
   */
  refresh(cause: Cause, node: Node, snapshot: Snapshot): Cause | undefined;
  /**
   * Whether the Node's record must remember an `undo`, so that a repeat of the same event does not start the work
   * again.
   */
  readonly remembersUndo: boolean;

  readonly task: TaskPolicy;
}

/** This is often enough to notice that an instance has died in the middle of its drain. */
export const ROUTINE_CHECK: InstanceCheck = { every: 20 * SECOND, isRequired: false };
