import type { Blocker } from '../model/blocker.js';
import type { Node } from '../model/cluster.js';
import { combine, type Decision, decision, machineOf, type Snapshot } from '../model/decision.js';
import type { Cause, Cordon } from '../model/record.js';
import * as causes from './causes.js';
import { decideDead, withFreshProof } from './dead.js';
import { type Drain, decideDrain } from './drain.js';
import type { Terms } from './evictions.js';
import { completeHook, decideHookWithoutNode, holdHook, LAST_CALL, waitingHook } from './hook.js';
import { decideMachine } from './machine.js';
import { cordonFor, type Marks, updateFor } from './marks.js';
import { isOurTaint } from './nodes.js';
import { isAlive, isDead } from './proof.js';
import { lapsesAt, review } from './review.js';
import { about, brake, holdOf, machineRefusal, PLACE_RETRY, refusalOf, standstill } from './rules.js';

/** What to do next for one node, from all its causes. A write to the Node always comes alone, and first. */
export function decide(snapshot: Snapshot): Decision {
  const { node } = snapshot;
  const known = currentCauses(snapshot);
  const hook = waitingHook(known, snapshot);
  const stop = standstill(snapshot);
  if (stop) return combine(completeHook(hook), { notes: known.some(causes.isOpen) ? [stop] : [] });

  const unbraked = node ? decideNode(snapshot, node, known) : decideWithoutNode(snapshot, known);
  const pause = brake(snapshot);
  if (!pause || (unbraked.unfinished.length === 0 && unbraked.actions.length === 0)) return unbraked;
  const held = { ...holdHook(hook, snapshot), blockers: [] };
  const unfinished = unbraked.unfinished.length > 0 ? unbraked.unfinished : (['restore'] as const);
  return combine(held, { blockers: [pause], unfinished });
}

/** Recorded, incoming and evident causes, as they stand now. */
export function currentCauses(snapshot: Snapshot): Cause[] {
  const { node, now } = snapshot;
  const found = [...snapshot.incoming, ...causes.evidentCauses(snapshot)];
  const all = found.reduce(causes.admit, node?.record?.causes ?? []);
  return node ? causes.pruned(review(all, node, snapshot), now) : all;
}

function decideWithoutNode(snapshot: Snapshot, known: readonly Cause[]): Decision {
  const hook = decideHookWithoutNode(waitingHook(known, snapshot), snapshot);
  const machine = machineOf(snapshot);
  if (!machine || !known.some(({ kind }) => kind === 'stuck-machine')) return hook;
  const refusal = machineRefusal(machine, undefined);
  if (refusal) return combine(hook, { notes: [about(snapshot, refusal)] });
  return combine(hook, decideMachine(snapshot, machine), { unfinished: ['stuck-machine'] });
}

/** A node's causes, by what may be done about each. */
export interface Triage {
  /** To be stored. */
  readonly kept: readonly Cause[];
  /** These drive the drain now. */
  readonly active: readonly Cause[];
  readonly summary: Decision;
}

export function triage(snapshot: Snapshot, node: Node, known: readonly Cause[]): Triage {
  const kept: Cause[] = [];
  const active: Cause[] = [];
  const parts: Partial<Decision>[] = [];
  if (node.recordFault) parts.push({ notes: [about(snapshot, { kind: 'record', fault: node.recordFault })] });
  for (const cause of known) {
    const isWork = causes.isOpen(cause) && causes.isDue(cause, snapshot);
    const refusal = isWork ? refusalOf(cause, node, snapshot) : undefined;
    if (refusal) {
      parts.push({ notes: [about(snapshot, refusal, cause.since)] }, completeHook(waitingHook([cause], snapshot)));
      if (cause.kind === 'hook' && node.record?.cordon) kept.push(cause);
      continue;
    }
    const hold = isWork ? holdOf(cause, node, snapshot) : undefined;
    const isRecorded = node.record?.causes.some(({ kind }) => kind === cause.kind);
    // Another owner's hook means hands off, and the Machine itself will bring the cause up again.
    if (hold?.kind !== 'machine-hook' || isRecorded) kept.push(cause);
    if (!isWork) continue;
    parts.push({
      unfinished: [cause.kind],
      blockers: hold ? [hold] : [],
      wakeAt: turningPoints(cause, node, snapshot),
    });
    if (!hold && isBackedByFacts(cause, snapshot)) active.push(cause);
  }
  return { kept, active, summary: combine(...parts) };
}

/** A record alone never says that an instance is dead, a hook is open or a Machine is being deleted. */
function isBackedByFacts({ kind }: Cause, snapshot: Snapshot): boolean {
  if (kind === 'dead-instance') return isDead(snapshot.proof);
  if (kind === 'hook') return snapshot.hook === 'open';
  return (kind !== 'stuck-machine' && kind !== 'autoscaler') || snapshot.machine !== undefined;
}

function turningPoints(cause: Cause, node: Node, snapshot: Snapshot): number[] {
  const { placeRefusedAt } = snapshot;
  return [
    cause.deadline,
    cause.kind === 'hook' ? (cause.deadline ?? 0) + LAST_CALL : undefined,
    lapsesAt(cause, node, snapshot),
    cause.kind === 'maintenance' ? causes.imposedAt(cause, snapshot) : undefined,
    placeRefusedAt === undefined ? undefined : placeRefusedAt + PLACE_RETRY,
  ].filter((time) => time !== undefined);
}

function decideNode(snapshot: Snapshot, node: Node, known: readonly Cause[]): Decision {
  const { kept, active, summary } = triage(snapshot, node, known);
  const undoneHook = waitingHook(
    kept.filter(({ state }) => state === 'undone'),
    snapshot,
  );
  const base = combine(summary, holdHook(undoneHook, snapshot));
  const isFreeing = active.some(({ kind }) => kind === 'dead-instance');
  const keepsTaint = node.taints.some(isOurTaint) && !isAlive(snapshot.proof) && !kept.some(isUndoneDeath);
  const marks = { causes: kept, isOutOfService: isFreeing || keepsTaint };
  if (active.length === 0) return rest(snapshot, node, marks, base);

  const cordon = cordonFor(node, snapshot);
  const entry = updateFor(node, { ...marks, cordon });
  if (entry) {
    const isOut = node.isCordoned && node.record?.cordon !== undefined;
    const needsPlace = !isOut && active.every((cause) => causes.isVoluntary(cause, snapshot));
    // The wish goes on the Node before the claim, so that nobody takes the claim for an abandoned one.
    const wish = needsPlace ? updateFor(node, marks) : undefined;
    const act = { actions: [wish ?? { ...entry, needsPlace }] };
    return { ...base, actions: entry.outOfService ? withFreshProof(snapshot, act).actions : act.actions };
  }
  const { workload } = snapshot;
  if (!workload) return base;
  const drain = isFreeing
    ? decideDead(snapshot, node, workload, cordon)
    : decideDrain(snapshot, node, workload, cordon, termsOf(active, cordon, snapshot));
  return conclude(snapshot, node, { ...marks, active }, drain, base);
}

function isUndoneDeath({ kind, state }: Cause): boolean {
  return kind === 'dead-instance' && state === 'undone';
}

/** No cause drives a drain: keep the node as it is for those that hold it, or put it back in service. */
function rest(snapshot: Snapshot, node: Node, marks: Marks, base: Decision): Decision {
  const standing = node.isCordoned ? node.record?.cordon : undefined;
  const isHeld = marks.causes.some((cause) => causes.isLive(cause) && causes.isDue(cause, snapshot));
  const mustWait = !isHeld && standing?.ours === true && node.isUpdating;
  const update = updateFor(node, { ...marks, cordon: isHeld || mustWait ? standing : undefined });
  const waiting = mustWait ? [about(snapshot, { kind: 'node-updating' })] : [];
  const whole = combine(base, { blockers: waiting, unfinished: mustWait ? ['restore'] : [] });
  return update ? { ...whole, actions: [update] } : whole;
}

export function termsOf(active: readonly Cause[], cordon: Cordon, snapshot: Snapshot): Terms {
  const isFinishing = active.some(({ kind }) => kind === 'stuck-machine');
  const isForcedDrain = active.some(({ kind, force }) => kind === 'manual' && force);
  return {
    now: snapshot.now,
    since: cordon.at,
    deadline: causes.earliestDeadline(active),
    force: isForcedDrain || (isFinishing && machineOf(snapshot)?.record?.force === true),
    isCertain: isFinishing || active.some((cause) => causes.isImposed(cause, snapshot)),
  };
}

/** Gives each cause its own ending. */
function conclude(
  snapshot: Snapshot,
  node: Node,
  marks: Marks & Pick<Triage, 'active'>,
  drain: Drain,
  base: Decision,
): Decision {
  const { active } = marks;
  const isTerminated = snapshot.proof?.state === 'terminated' && marks.isOutOfService;
  const isOver = (cause: Cause): boolean => {
    if (!active.includes(cause) || !drain.isComplete) return false;
    if (cause.kind === 'dead-instance') return !isTerminated;
    if (cause.kind === 'manual') return drain.wedged.length === 0;
    return cause.kind !== 'hook' && cause.kind !== 'stuck-machine';
  };
  const next = marks.causes.map((cause): Cause => (isOver(cause) ? { ...cause, state: 'drained' } : cause));
  const holdsManual = active.some(({ kind }) => kind === 'manual');
  const wedged: Partial<Record<'blockers' | 'notes', readonly Blocker[]>> = {
    [holdsManual ? 'blockers' : 'notes']: drain.wedged,
  };
  const whole = combine(base, drain.decision, wedged);
  const update = updateFor(node, { ...marks, causes: next, cordon: drain.cordon });
  if (update) return { ...whole, actions: [update] };

  const hook = waitingHook(active, snapshot);
  const isOutOfTime = snapshot.now >= (hook?.deadline ?? 0) + (drain.hasAskedAll ? 0 : LAST_CALL);
  if (hook && (drain.isComplete || isOutOfTime)) return combine(whole, completeHook(hook));
  if (!drain.isComplete) return whole;
  if (isTerminated) return combine(whole, withFreshProof(snapshot, { actions: [{ kind: 'delete-node', node }] }));
  const machine = active.some(({ kind }) => kind === 'stuck-machine') ? machineOf(snapshot) : undefined;
  return combine(whole, machine ? decideMachine(snapshot, machine) : decision());
}
