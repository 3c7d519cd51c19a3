import { isDrainedByHand, isLive, isManual, recordedCauses, wasUncordoned } from '../../decide/facts/causes.js';
import { liveliest } from '../../decide/facts/twins.js';
import { whyPaused, whyReadOnly } from '../../decide/index.js';
import type { Blocker } from '../../model/blocker.js';
import type { Machine, Node, Pod, RollMarks } from '../../model/cluster.js';
import type { NodeUpdate, Snapshot } from '../../model/decision.js';
import type { NodeOwner, OwnerReply, Unowned } from '../../model/owner.js';
import type { Cause } from '../../model/record.js';
import type { Result } from '../../model/result.js';
import type { FinishedTurn, Life, Roll, RollStep, RollTurn, Terms } from '../../model/roll.js';

/** What a decision can ask about one node. An answer is kept only for as long as it can be trusted. */
export interface NodeAnswers {
  /** What the node has, before its turn begins. */
  readonly survey?: Required<Pick<RollTurn, 'moved' | 'before'>>;
  readonly life?: { readonly life: Life; readonly heartbeatAt: number };
  /** By workload, how many pods it wants now. */
  readonly wanted?: ReadonlyMap<string, number | undefined>;
  /** Null if they may not be read. */
  readonly drivers?: readonly string[] | null;
  /** The node's state in each balancer that lists it, or why they cannot be asked. */
  readonly balancers?: ReadonlyMap<string, string> | string;
  /** A text says why the owner cannot be read. `readAt` is when the reading began. */
  readonly owner?: { readonly found: NodeOwner | Unowned | string; readonly readAt: number };
  /** What would move if the node were drained now, and which pods would then have no node. */
  readonly fit?: {
    readonly moved: RollTurn['moved'];
    readonly misfits: readonly { readonly object: string; readonly message: string; readonly fitsNewNode: boolean }[];
  };
}
export type NodeQuestion = keyof NodeAnswers;

/** What this runner's own work on a node has come to. A transient failure may have had an effect all the same. */
export type Treated = 'running' | { readonly failure?: string; readonly isTransient?: boolean };

/** Everything that a roll's decision may depend on. The maps go by the UID in a turn, unless they say otherwise. */
export interface Scene {
  readonly cluster: Snapshot;
  readonly machines: readonly Machine[];
  readonly key: string;
  /** Missing once it has ended. */
  readonly roll: Roll | undefined;
  readonly otherRolls: readonly Roll[];
  /** By node name, and by workload. They are there for the turns that are under way. */
  readonly podsOn: ReadonlyMap<string, readonly Pod[]>;
  readonly replicas: ReadonlyMap<string, readonly Pod[]>;
  readonly answers: ReadonlyMap<string, NodeAnswers>;
  readonly runner: string;
  /** False once the runner's time is up. It then begins no turn and no treatment. */
  readonly mayBegin: boolean;
  /** The runner of an `undo` or a cancellation carries no other turn on, and waits for nothing that only a person can mend. */
  readonly onlyBacksOut?: boolean;
  /** By the UID of the Node. */
  readonly drains: ReadonlyMap<string, 'running' | Result>;
  /** The answer to this runner's call that was stored at that time. */
  readonly replies: ReadonlyMap<string, OwnerReply & { readonly at: number }>;
  /** The instances whose lifecycle hook this runner has completed. */
  readonly released: ReadonlySet<string>;
  readonly treatments: ReadonlyMap<string, Treated>;
  /** The turns whose claim this runner has watched go unrenewed for long enough. */
  readonly staleClaims: ReadonlySet<string>;
  /** The UIDs of the Nodes and Machines whose marks this runner may not write. The roll goes on without those. */
  readonly unmarkable: ReadonlySet<string>;
}

/** The scene of a roll that has been asked for in this release's terms. */
export type OpenScene = Scene & { readonly roll: Roll & { readonly terms: Terms } };

export type MarkAction =
  | { readonly kind: 'mark'; readonly node: Node; readonly marks: RollMarks | undefined }
  | {
      readonly kind: 'mark-machine';
      readonly machine: Machine;
      readonly mark: 'shield' | 'deleteMark';
      readonly key: string | undefined;
    };

export type RollAction =
  /** Without a roll, this ends it. `text` is said once it is stored. */
  | { readonly kind: 'store'; readonly roll: Roll | undefined; readonly about?: string; readonly text?: string }
  | MarkAction
  | { readonly kind: 'record' | 'restore'; readonly update: NodeUpdate }
  | { readonly kind: 'drain'; readonly node: Node }
  | { readonly kind: 'treat'; readonly turn: RollTurn; readonly node: Node }
  | { readonly kind: 'call'; readonly turn: RollTurn }
  | { readonly kind: 'release'; readonly group: string; readonly instanceId: string }
  | { readonly kind: 'ask'; readonly question: NodeQuestion; readonly turn: RollTurn; readonly node: Node | undefined };

/** What one turn comes to. */
export interface TurnDecision {
  readonly step: RollStep;
  readonly actions?: readonly RollAction[];
  readonly blockers?: readonly Blocker[];
  readonly wakeAt?: number;
  /** Only a person can end the wait. */
  readonly isStuck?: boolean;
}

export type NodeFinder = (turn: Pick<RollTurn, 'uid' | 'name' | 'instanceId'>) => Node | undefined;

export function whyHeld(node: Node | undefined, { cluster }: Scene): Blocker | undefined {
  return whyReadOnly({ ...cluster, node }) ?? whyPaused({ ...cluster, node });
}

/** The turn's Node, or the one that its instance has registered since. */
export function nodeOfTurn(
  { uid, name, instanceId }: Pick<RollTurn, 'uid' | 'name' | 'instanceId'>,
  nodes: readonly Node[],
): Node | undefined {
  return liveliest(
    nodes.filter((node) => node.uid === uid || (instanceId ? node.instanceId === instanceId : node.name === name)),
  );
}

/** A roll drains a node as `drain` does, with the same cause. */
export function drainCauseOf(node: Node): Cause | undefined {
  return wasUncordoned(node)
    ? undefined
    : recordedCauses(node).find((cause) => isManual(cause) && !cause.kubectl && isLive(cause));
}

/** The cause under which the roll's node is drained: the one that has asked for the roll, or else a manual one. */
export function causeOfRoll({ cause: wanted }: Terms, node: Node): Cause | undefined {
  if (!wanted) return drainCauseOf(node);
  const isIt = ({ kind, occurrence }: Cause): boolean => kind === wanted.kind && occurrence === wanted.occurrence;
  return wasUncordoned(node)
    ? undefined
    : recordedCauses(node).find((cause) => isIt(cause) && isLive(cause) && !cause.isPutOff);
}

/** In a roll that only drains, the finished turns whose nodes are no longer drained. */
export function lapsedTurns(
  { terms, finished = [] }: Pick<Roll, 'terms' | 'finished'>,
  nodeOf: (turn: FinishedTurn) => Node | undefined,
): FinishedTurn[] {
  if (terms?.treatment !== 'drain') return [];
  return finished.filter((turn) => {
    const node = nodeOf(turn);
    return node !== undefined && !isDrainedByHand(node);
  });
}

export function isUnderWay({ phase, stop }: RollTurn): boolean {
  return phase !== undefined && !stop;
}

export function storing(roll: Roll, turn: RollTurn, change: Partial<RollTurn>, text?: string): RollAction {
  const left = roll.left.map((each) => (each === turn ? { ...turn, ...change } : each));
  return { kind: 'store', roll: { ...roll, left }, about: turn.name, text };
}
