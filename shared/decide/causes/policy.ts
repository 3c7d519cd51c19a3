import type { Reason } from '../../model/blocker.js';
import type { Node } from '../../model/cluster.js';
import type { Decision, Snapshot } from '../../model/decision.js';
import type { Cause } from '../../model/record.js';
import type { Outcome } from '../../model/result.js';
import { SECOND } from '../../time.js';
import type { Drain } from '../drain/stage.js';

/**
 * Who wants the node gone. What AWS imposes is never held back. A voluntary drain is drainward's own choice, and needs
 * a place under `maxVoluntaryDrains`. The rest was asked for, by a person or by another controller.
 */
export type Standing = 'imposed' | 'voluntary' | 'asked';

/** A reason to leave a node alone. `safety.ts` tests each one. */
export type Safeguard = 'control-plane' | 'last-node' | 'hibernation' | 'machine' | 'machine-kind' | 'fence';

export interface InstanceCheck {
  /** How old EC2's last answer may be. */
  readonly every: number;
  /** If not, the work goes on when EC2 cannot be asked. */
  readonly isRequired: boolean;
}

/** How a runner goes about a task that was started for a cause. */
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

/** All that is particular to one kind of cause. Nothing has a default, so a new kind must answer every question. */
export interface CausePolicy {
  /** The occurrence that the cluster and EC2 show by themselves. Nothing, if only an event or a person can tell. */
  find(snapshot: Snapshot): string | undefined;
  /** Whether the facts bear out a recorded cause. Whoever can write to a Node can write its record. */
  isBackedByFacts(snapshot: Snapshot): boolean;
  /** Whether two sightings are the same cause even when their occurrences differ. */
  readonly isOnePerNode: boolean;
  /** Whether a later event can move it or call it off. */
  readonly isRevised: boolean;
  /** Whether it is about the instance, and so still holds when the Node is deleted and registers again. */
  readonly outlivesNode: boolean;
  /** Makes one cause of two sightings. Repeats, and any order of arrival, must give the same result. */
  merge(known: Cause, incoming: Cause): Cause;

  standing(cause: Cause, snapshot: Snapshot): Standing;
  /** Whether its standing is ever `voluntary`. */
  readonly takesPlace: boolean;
  safeguards(snapshot: Snapshot): readonly Safeguard[];
  /** A reason of its own to wait although it is due. */
  ownWait(cause: Cause, snapshot: Snapshot): Reason | undefined;
  /** It belongs to a Machine's deletion, so another owner's pre-drain hook holds it. */
  readonly followsMachine: boolean;

  /** When its drain is due. Until then the cause is only recorded. */
  beginsAt(cause: Cause, snapshot: Pick<Snapshot, 'config'>): number;
  /** When the time up to its deadline began to run. Nothing gives way to the deadline in the first half of that time. */
  countsFrom(cause: Cause, snapshot: Snapshot): number;
  /** Since when it has had work, which the alarm for old remediations counts from. */
  hasWorkSince(cause: Cause, snapshot: Snapshot): number;
  /** The times, besides the cause's `deadline`, at which this policy's answers change. */
  turningPoints(cause: Cause, node: Node, snapshot: Snapshot): readonly (number | undefined)[];

  /** `orderly` asks pods to leave. `forced` frees them from an instance that is down. `none` only cordons. */
  readonly drain: 'orderly' | 'forced' | 'none';
  /** Whether budgets and opt-outs give way at once. */
  overridesBudgets(cause: Cause, snapshot: Snapshot): boolean;
  /** Whether the node goes whatever its pods say, so that their opt-outs would protect nothing. */
  isCertain(cause: Cause, snapshot: Snapshot): boolean;
  /** Whether a wedged pod keeps the drain from being done. */
  readonly waitsForWedgedPods: boolean;
  /** Whether it waits for a surged pod's replacement past `surgeTimeout`. A voluntary drain always does. */
  readonly outwaitsSurges: boolean;

  /** Whether a complete drain is the end of its work, so that it is recorded as `drained`. */
  endsWithDrain(snapshot: Snapshot): boolean;
  /** The work that it has beyond the drain, once the time for that has come. */
  ending(cause: Cause, drain: Drain, snapshot: Snapshot): Decision | undefined;
  /** The cause as it stands now. Nothing, if it is over and no late event could bring it back. */
  refresh(cause: Cause, node: Node, snapshot: Snapshot): Cause | undefined;
  /** Whether the Node's record must remember an `undo`, to keep the same occurrence from being taken up again. */
  readonly remembersUndo: boolean;

  readonly task: TaskPolicy;
}

/** Enough to notice that an instance has died in the middle of its drain. */
export const ROUTINE_CHECK: InstanceCheck = { every: 20 * SECOND, isRequired: false };

export const USUAL_OUTCOMES: TaskPolicy['outcomes'] = { drained: 'drained', restored: 'restored', refused: 'refused' };
