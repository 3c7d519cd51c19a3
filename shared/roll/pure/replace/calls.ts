import { recordedCauses } from '../../../decide/facts/causes.js';
import { type OwnerCall, type OwnerReply, ownerObject } from '../../../model/owner.js';
import type { Replacement } from '../../../model/roll.js';
import { HOUR } from '../../../time.js';
import { obstacleTo } from '../capacity.js';
import { type TurnDecision, whyHeld } from '../scene.js';
import {
  blockedOn,
  change,
  isBackingOut,
  isOwnerInUse,
  isRetiringOld,
  newcomersOf,
  nodeOfMember,
  note,
  type OwnerReading,
  peersOf,
  type Replacing,
  stepOf,
  withOwner,
} from './context.js';

// A call to an owner is stored before it is sent, and only the runner that has stored it sends it, once. If nobody
// knows what came of it, the owner is watched until it shows the effect, or would long have.

/** Auto Scaling forgets a launch's token after some hours. */
const TOKEN_LASTS = HOUR;

type Call = NonNullable<Replacement['call']>;

/** Stores the call, unless something stands in its way. */
export function claimCall(
  it: Replacing,
  owner: OwnerReading,
  call: Pick<OwnerCall, 'kind' | 'member' | 'zone'>,
  replacement: Replacement,
): TurnDecision {
  const { cluster, runner, mayBegin } = it.scene;
  const object = ownerObject(owner.address);
  const { retryAt = 0, trouble } = replacement;
  const obstacle = obstacleTo(call, owner);
  if (obstacle) return blockedOn(it, object, obstacle);
  if (cluster.now < retryAt) return blockedOn(it, object, { kind: 'owner-changing', message: trouble }, retryAt);
  if (isOwnerInUse(it, owner) || (call.kind === 'grow' && !mayBegin)) return { step: stepOf(it) };
  const { kind, zone } = call;
  return change(it, {
    replacement: { ...replacement, call: { kind, zone, size: owner.size, by: runner, at: cluster.now } },
  });
}

/** Sees a stored call through. */
export function settleCall(it: Replacing, replacement: Replacement, call: Call): TurnDecision {
  const { scene, turn, node } = it;
  const known = call.by === scene.runner ? scene.replies.get(turn.uid) : undefined;
  const reply = known?.at === call.at ? known : undefined;
  if (call.by === scene.runner && !reply) {
    const hold = whyHeld(node, scene);
    const leaving = nodeOfMember(replacement.retiring, scene.cluster.nodes);
    const isUnwanted =
      (isBackingOut(it) && (call.kind === 'grow' || isRetiringOld(turn))) ||
      (leaving !== undefined &&
        !recordedCauses(leaving).some(({ state }) => state === 'drained' && leaving.isCordoned));
    if (!call.isRepeat && (hold || isUnwanted)) return note(it, { call: undefined });
    return hold ? { step: stepOf(it), blockers: [hold] } : { step: stepOf(it), actions: [{ kind: 'call', turn }] };
  }
  // A repeat that is turned away says nothing of the first try.
  const isInDoubt = !reply || reply.kind === 'lost' || (call.isRepeat && reply.kind === 'not-now');
  return isInDoubt
    ? withOwner(it, (owner) => lookForEffect(it, replacement, call, owner))
    : takeReply(it, replacement, call, reply);
}

function takeReply(it: Replacing, replacement: Replacement, call: Call, reply: OwnerReply): TurnDecision {
  const { now, config } = it.scene.cluster;
  if (reply.kind === 'done') return tookEffect(it, replacement, call, reply.instanceId);
  const { kind, message } = reply;
  const settled = { call: undefined, trouble: message ?? replacement.trouble };
  if (kind === 'no-capacity')
    return note(it, { ...settled, token: tokenFor(it), retryAt: now + config.timings.launchAgainAfter });
  if (call.isRepeat) return tookEffect(it, replacement, call);
  if (kind === 'not-now') return note(it, { ...settled, retryAt: now + config.timings.firstPauseAfterDenial });
  if (kind === 'unsupported')
    return note(
      it,
      { call: undefined, resizes: true },
      `raising the group's size instead of a launch in its zone: ${message}`,
    );
  const stop = { outcome: 'failed', message } as const;
  if (call.kind !== 'grow')
    return change(it, { stop, replacement: { ...replacement, ...settled, retiring: undefined } });
  return change(it, { backOut: it.turn.backOut ?? { stop, at: now }, replacement: { ...replacement, ...settled } });
}

function lookForEffect(it: Replacing, replacement: Replacement, call: Call, owner: OwnerReading): TurnDecision {
  const { cluster, runner } = it.scene;
  const expected = peersOf(it, owner).filter(({ grownAt, shrunkAt, member }) => grownAt && !shrunkAt && !member).length;
  // The same token can be sent again at no risk, so for that any newcomer is reason enough.
  const hasNewcomer = newcomersOf(it, owner).length > (call.zone ? 0 : expected);
  if (showsEffect(replacement, call, owner, hasNewcomer)) return tookEffect(it, replacement, call);
  const until = call.at + cluster.config.timings.callShowsWithin;
  if (owner.readAt < until)
    return blockedOn(it, ownerObject(owner.address), { kind: 'call-unconfirmed', until }, until);
  if (!call.zone || !hasNewcomer) return note(it, { call: undefined });
  // The newcomer may be the autoscaler's. The same token names our own instance, and launches one only if there is none.
  return cluster.now < replacement.since + TOKEN_LASTS
    ? note(it, { call: { ...call, by: runner, at: cluster.now, isRepeat: true } })
    : tookEffect(it, replacement, call);
}

function showsEffect({ token, retiring }: Replacement, call: Call, owner: OwnerReading, hasNewcomer: boolean): boolean {
  const { tokens, size, members } = owner;
  if (tokens) return tokens.includes(token) === (call.kind === 'grow');
  // When in doubt, a new instance is taken for ours. That can leave the group one short, but never leaks an instance.
  if (call.kind === 'grow') return !call.zone && (size > call.size || hasNewcomer);
  if (!retiring) return call.kind === 'forget' || size < call.size;
  return members.find(({ id }) => id === retiring.id)?.state !== 'live';
}

function tookEffect(it: Replacing, replacement: Replacement, { kind }: Call, instanceId?: string): TurnDecision {
  const { now } = it.scene.cluster;
  const owner = ownerObject(replacement.owner);
  const settled = { call: undefined, trouble: undefined, retryAt: undefined };
  if (kind === 'forget') return note(it, { ...settled, grownAt: undefined, member: undefined, token: tokenFor(it) });
  if (kind === 'shrink') {
    const { retiring } = replacement;
    return note(
      it,
      { ...settled, shrunkAt: now },
      retiring ? `retiring ${retiring.name} from ${owner}` : `lowered the size of ${owner} again`,
    );
  }
  const member = instanceId ? { id: instanceId, name: instanceId, instanceId } : replacement.member;
  const text = instanceId ? `launched ${instanceId} in ${owner}` : `raised the size of ${owner} by one`;
  return note(it, { ...settled, grownAt: now, member }, `${text}, to replace node/${it.turn.name}`);
}

export function tokenFor({ turn, scene }: Replacing): string {
  return `${turn.uid.slice(0, 8)}-${scene.cluster.now.toString(36)}`;
}
