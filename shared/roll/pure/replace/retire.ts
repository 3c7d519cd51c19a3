import { leavesNoNode } from '../../../decide/facts/nodes.js';
import { liveMembers, type Member, ownerObject } from '../../../model/owner.js';
import type { Replacement } from '../../../model/roll.js';
import { waitingTurn } from '../opening.js';
import { causeOfRoll, drainCauseOf, type TurnDecision, whyHeld } from '../scene.js';
import { draining, finishTurn, recording, restoring, waitWhile } from '../steps.js';
import { lackOfPods } from '../whole.js';
import { claimCall, tokenFor } from './calls.js';
import {
  backOutTo,
  blockedOn,
  change,
  giveBack,
  isOwnerInUse,
  isRetiringOld,
  newcomersOf,
  nodeOfMember,
  note,
  type OwnerReading,
  oldMemberOf,
  peersOf,
  type Replacing,
  referenceToMember,
  stepOf,
  withOwner,
} from './context.js';

/** Retires the old node, which is drained. */
export function retireOld(it: Replacing, replacement: Replacement): TurnDecision {
  return withOwner(it, (owner) => {
    const old = oldMemberOf(it.turn, owner);
    if (!old) return backOutTo(it, { outcome: 'gone' });
    const hasReplacement = liveMembers(owner).some(({ id }) => id === replacement.member?.id);
    return hasReplacement ? retire(it, replacement, owner, old) : launchAgain(it, replacement);
  });
}

/** The replacement is no longer whole, so the old node goes back in service until there is one that is. */
export function launchAgain(it: Replacing, replacement: Replacement): TurnDecision {
  const again = { ...replacement, since: it.scene.cluster.now, isWhole: undefined, retiring: undefined };
  return change(
    it,
    { phase: 'launching', replacement: again },
    `the replacement of node/${it.turn.name} is no longer whole`,
  );
}

/** Keeps the old node if it is still there, and brings the owner back to its size. */
export function backOut(it: Replacing): TurnDecision {
  const { scene, turn, node } = it;
  const { replacement } = turn;
  const back = giveBack(it);
  if (back) return back;
  if (replacement?.grownAt === undefined) return endBackOut(it);
  if (isRetiringOld(turn)) return note(it, { retiring: undefined });
  const hold = whyHeld(node, scene);
  if (hold) return { step: stepOf(it), blockers: [hold], isStuck: true };
  return withOwner(it, (owner) => removeExtra(it, replacement, owner));
}

function removeExtra(it: Replacing, replacement: Replacement, owner: OwnerReading): TurnDecision {
  const { turn, scene } = it;
  const { retiring, member, grownAt = 0 } = replacement;
  if (owner.isMissing) return endBackOut(it);
  const live = liveMembers(owner);
  const isShort = live.length < owner.size;
  const own = live.find(({ id }) => id === member?.id);
  const spare = newcomersOf(it, owner).at(-1) ?? (own ? undefined : live.find(({ hasFailed }) => hasFailed));
  // If somebody else has ended the old node, its owner starts a substitute. That one goes, so that no pod moves again.
  const hasOld = oldMemberOf(turn, owner) !== undefined;
  const chosen = hasOld ? (own ?? spare) : (spare ?? (isShort ? undefined : own));
  const extra = retiring ? live.find(({ id }) => id === retiring.id) : chosen;
  if (extra) return retire(it, replacement, owner, extra);
  if (retiring) return note(it, { retiring: undefined });

  // Lowering the size just as the owner launches would make it end an instance of its own choice.
  const until = Math.max(grownAt, hasOld ? 0 : (turn.backOut?.at ?? 0)) + scene.cluster.config.timings.callShowsWithin;
  if (owner.readAt < until)
    return blockedOn(it, ownerObject(owner.address), { kind: 'call-unconfirmed', until }, until);
  return claimCall(it, owner, { kind: isShort ? 'shrink' : 'forget' }, replacement);
}

function retire(it: Replacing, replacement: Replacement, owner: OwnerReading, member: Member): TurnDecision {
  const { scene } = it;
  const isExtra = member.instanceId !== it.turn.instanceId;
  if (isExtra && liveMembers(owner).some(({ set = 0 }) => set < (member.set ?? 0))) {
    const why = `${member.name} cannot be removed, because its owner would shrink an older set. Put the template back, and cancel the roll`;
    const message = [it.turn.backOut?.stop?.message ?? [], why].flat().join('. ');
    return change(it, { stop: { outcome: 'failed', message }, replacement: { ...replacement, retiring: undefined } });
  }
  if (!replacement.retiring) {
    // Two marked Machines would each be the other's rival.
    const other = owner.tokens && peersOf(it, owner).find(({ retiring, shrunkAt }) => retiring && !shrunkAt)?.retiring;
    if (other)
      return blockedOn(it, ownerObject(owner.address), {
        kind: 'owner-changing',
        message: `${other.name} is being retired`,
      });
    return isOwnerInUse(it, owner) ? { step: stepOf(it) } : note(it, { retiring: referenceToMember(member) });
  }
  const drain = isExtra && drainExtra(it, member);
  if (drain) return drain;
  if (owner.tokens && scene.machines.find(({ uid }) => uid === member.id)?.deleteMark === undefined) {
    if (!scene.unmarkable.has(member.id)) return { step: stepOf(it) };
    const stop = { outcome: 'failed', message: `${member.name} cannot be marked to be deleted first` } as const;
    return change(it, { stop, replacement: { ...replacement, retiring: undefined } });
  }
  return claimCall(it, owner, { kind: 'shrink', member }, replacement);
}

/** Returns undefined once the extra instance has no Node, or a drained one. */
function drainExtra(it: Replacing, member: Pick<Member, 'instanceId'>): TurnDecision | undefined {
  const { scene } = it;
  const extra = nodeOfMember(member, scene.cluster.nodes);
  const cause = extra && drainCauseOf(extra);
  if (!extra || (cause?.state === 'drained' && scene.drains.get(extra.uid) !== 'running')) return undefined;
  if (!cause && leavesNoNode([extra], scene.cluster.nodes))
    return blockedOn(it, `node/${extra.name}`, { kind: 'last-node' });
  const actions = cause ? draining(extra, scene) : recording(extra, scene);
  if (!actions || Array.isArray(actions)) return { step: stepOf(it), actions };
  return change(it, {
    stop: { outcome: 'failed', message: `node/${extra.name} could not be drained: ${actions.failure}` },
  });
}

/** The owner's size has been lowered. This sees that the right member goes, and lets it past our lifecycle hook. */
export function awaitEnd(it: Replacing, replacement: Replacement, shrunkAt: number): TurnDecision {
  const { scene, turn, node } = it;
  const isOld = isRetiringOld(turn);
  const end = (): TurnDecision => (isOld ? finishTurn(turn, 'replaced', scene) : endBackOut(it));
  if (!replacement.retiring) return end();
  return withOwner(it, (owner) => {
    const member = owner.members.find(({ id }) => id === replacement.retiring?.id);
    if (!member || member.state === 'ended' || scene.released.has(member.id)) return end();
    const hold = whyHeld(node, scene);
    if (hold) return { step: stepOf(it), blockers: [hold], isStuck: true };
    if (member.state === 'held') {
      // A node that has been put back at the last moment is left to the hook's own drain.
      if (isOld && node && causeOfRoll(scene.roll.terms, node)?.state !== 'drained') return end();
      const release = { kind: 'release', group: owner.address.name, instanceId: member.id } as const;
      return (!isOld && drainExtra(it, member)) || { step: stepOf(it), actions: [release] };
    }
    const until = shrunkAt + scene.cluster.config.timings.callShowsWithin;
    if (member.state === 'leaving' || owner.readAt < until || owner.counted > owner.size)
      return blockedOn(it, ownerObject(owner.address), {
        kind: 'owner-changing',
        message: `${member.name} has yet to go`,
      });

    // The size rose again, or another member went, before the owner had acted. So it is raised and lowered once more.
    const again = {
      grownAt: undefined,
      shrunkAt: undefined,
      retiring: undefined,
      since: scene.cluster.now,
      token: tokenFor(it),
    };
    if (isOld) return change(it, { phase: 'launching', replacement: { ...replacement, ...again } });
    const kept = nodeOfMember(member, scene.cluster.nodes);
    const update = kept && drainCauseOf(kept) && restoring(kept, scene).update;
    return update ? { step: stepOf(it), actions: [{ kind: 'restore', update }] } : end();
  });
}

function endBackOut(it: Replacing): TurnDecision {
  const { scene, turn } = it;
  const { roll } = scene;
  const { outcome, stop } = turn.backOut ?? {};
  if (roll.isCancelled) return finishTurn(turn, 'restored', scene);
  if (outcome) return waitWhile('moving', [lackOfPods(turn, scene)], turn) ?? finishTurn(turn, outcome, scene);
  const left = roll.left.map((each) => (each === turn ? { ...waitingTurn(turn), stop } : each));
  return { step: 'stopped', actions: [{ kind: 'store', roll: { ...roll, left } }] };
}
