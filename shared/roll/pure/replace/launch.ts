import { formatDuration } from '../../../config/duration.js';
import { closed } from '../../../decide/facts/causes.js';
import { updateFor } from '../../../decide/facts/marks.js';
import { isInNodeGroupUpdate } from '../../../decide/facts/other-drainers.js';
import type { Node } from '../../../model/cluster.js';
import { liveMembers, ownerObject } from '../../../model/owner.js';
import type { Replacement } from '../../../model/roll.js';
import { DAY } from '../../../time.js';
import { rivalOf, wouldUnbalance, zoneToLaunchIn } from '../capacity.js';
import { causeOfRoll, type RollAction, type TurnDecision } from '../scene.js';
import { lackOfReplacement } from '../whole.js';
import { claimCall, tokenFor } from './calls.js';
import {
  backOutTo,
  blockedOn,
  change,
  giveBack,
  isOwnerInUse,
  knownMembers,
  newcomersOf,
  nodeOfMember,
  note,
  type OwnerReading,
  oldMemberOf,
  peersOf,
  type Replacing,
  referenceToMember,
  withOwner,
} from './context.js';

/** Gets the node a replacement, and lets its drain begin once that is whole. */
export function launchFirst(it: Replacing, node: Node): TurnDecision {
  const { turn, scene } = it;
  const { replacement } = turn;
  const back = giveBack(it);
  if (back) return back;
  // A roll that has stopped launches nothing more.
  if (replacement?.grownAt === undefined && scene.roll.left.some(({ stop }) => stop)) return backOutTo(it, {});
  if (replacement?.grownAt === undefined) return withOwner(it, (owner) => grow(it, owner));
  const fresh = nodeOfMember(replacement.member, scene.cluster.nodes);
  // A Node stays Ready after its owner has begun to end it.
  const isLive = (owner: OwnerReading): boolean => liveMembers(owner).some(({ id }) => id === replacement.member?.id);
  if (replacement.isWhole)
    return withOwner(it, (owner) =>
      isLive(owner) && fresh?.isReady && !fresh.isCordoned
        ? (passOnRepair(it, node, fresh) ?? checkFit(it, node, fresh))
        : note(it, { isWhole: undefined }),
    );

  const { lacks, questions } = fresh
    ? lackOfReplacement(turn, { old: node, fresh }, scene)
    : { lacks: ['a Node'], questions: [] };
  const asks = questions.map((question): RollAction => ({ kind: 'ask', question, turn, node: fresh }));
  const decision = withOwner(it, (owner) => {
    if (!fresh || !isLive(owner) || lacks.length > 0)
      return awaitMember(it, replacement, owner, lacks.join(', ') || 'a place in its owner');
    return asks.length > 0
      ? { step: 'launching' }
      : note(it, { isWhole: true }, `node/${fresh.name} is whole, and takes the place of node/${node.name}`);
  });
  return { ...decision, actions: [...asks, ...(decision.actions ?? [])] };
}

function grow(it: Replacing, owner: OwnerReading): TurnDecision {
  const { turn, scene } = it;
  const { now, config } = scene.cluster;
  if (owner.refusal) return backOutTo(it, { stop: { outcome: 'refused', message: owner.refusal } });
  const old = oldMemberOf(turn, owner);
  if (!old) return backOutTo(it, { outcome: 'gone' });
  if (it.node && isInNodeGroupUpdate(it.node))
    return blockedOn(it, ownerObject(owner.address), { kind: 'owner-busy', message: 'EKS is updating its node group' });
  const { since = now, token = tokenFor(it), resizes, trouble } = turn.replacement ?? {};
  if (now >= since + config.replaceTimeout) return giveUp(it, trouble ?? 'each one that came was removed again');
  const object = ownerObject(owner.address);
  const others = peersOf(it, owner).filter(({ grownAt, shrunkAt }) => grownAt && !shrunkAt);
  // It is no use to launch for a node that could not be retired afterwards.
  const rival = others.length === 0 && rivalOf(old, owner);
  if (rival) return blockedOn(it, object, { kind: 'another-chosen', other: rival.name });
  if (wouldUnbalance(owner, turn.zone) && others.length > 0)
    return blockedOn(it, object, {
      kind: 'owner-changing',
      message: 'one more instance in this zone would make it rebalance',
    });
  const zone = resizes ? undefined : zoneToLaunchIn(owner, turn.zone);
  const known = knownMembers(it, owner);
  return claimCall(
    it,
    owner,
    { kind: 'grow', zone },
    { ...turn.replacement, owner: owner.address, since, token, known },
  );
}

/** The owner has been made one larger. This finds out which member that has brought, for as long as it is not whole. */
function awaitMember(it: Replacing, replacement: Replacement, owner: OwnerReading, lacks: string): TurnDecision {
  const { now, config } = it.scene.cluster;
  const { since, grownAt = 0, member: adopted } = replacement;
  if (!oldMemberOf(it.turn, owner)) return backOutTo(it, { outcome: 'gone' });
  const listed = owner.members.find(({ id }) => id === adopted?.id);
  const member = listed?.state === 'live' ? listed : undefined;
  const wouldShow = owner.readAt >= grownAt + config.timings.callShowsWithin;
  if (member && member.instanceId !== adopted?.instanceId) return note(it, { member: referenceToMember(member) });
  if (adopted && !member && (listed || wouldShow)) return note(it, { member: undefined });
  const [newcomer] = adopted || isOwnerInUse(it, owner) ? [] : newcomersOf(it, owner);
  if (newcomer)
    return note(it, { member: referenceToMember(newcomer) }, `${newcomer.name} is to replace node/${it.turn.name}`);
  // Somebody has removed the extra one together with its place, as the autoscaler does with an empty node.
  if (!adopted && wouldShow && liveMembers(owner).length >= owner.size && !isKeepingOneTooMany(it, owner))
    return claimCall(it, owner, { kind: 'forget' }, replacement);

  const trouble = member ? member.trouble : owner.trouble;
  const state = adopted ? `${adopted.name} still lacks ${lacks}` : `${ownerObject(owner.address)} has started none`;
  const message = trouble ? `${state}: ${trouble}` : state;
  const until = since + config.replaceTimeout;
  if (member?.hasFailed) return giveUp(it, message, 'its replacement has failed');
  if (now >= until) return giveUp(it, message);
  return blockedOn(it, `node/${it.turn.name}`, { kind: 'awaiting-replacement', message, until }, until);
}

/** A member that another turn has retired in vain stands in the place of the one that is missing. */
function isKeepingOneTooMany(it: Replacing, owner: OwnerReading): boolean {
  const isLive = (id: string | undefined): boolean => liveMembers(owner).some((member) => member.id === id);
  return peersOf(it, owner).some(({ grownAt, shrunkAt, retiring, member }) =>
    shrunkAt ? isLive(retiring?.id) : member && !grownAt,
  );
}

function giveUp(it: Replacing, why: string, cause?: string): TurnDecision {
  const limit = formatDuration(it.scene.cluster.config.replaceTimeout);
  const message = `it stays in service, because ${cause ?? `it got no whole replacement within ${limit}`}: ${why}`;
  return backOutTo(
    it,
    { stop: { outcome: 'failed', message } },
    `giving up on a replacement for node/${it.turn.name}: ${why}`,
  );
}

/** The new node remembers the repair, or a fault that comes from the image would have each node replaced in turn. */
function passOnRepair({ scene }: Replacing, old: Node, fresh: Node): TurnDecision | undefined {
  const cause = causeOfRoll(scene.roll.terms, old);
  if (!cause?.repair || fresh.record || fresh.recordFault) return undefined;
  const causes = [
    { ...closed(cause), occurrence: 'replaced', since: scene.cluster.now, until: scene.cluster.now + DAY },
  ];
  const update = updateFor(fresh, { causes, cordon: undefined, isOutOfService: false });
  return update && { step: 'launching', actions: [{ kind: 'record', update }] };
}

/** The old node's pods may have changed while the new one started, so they are surveyed again. */
function checkFit(it: Replacing, old: Node, fresh: Node): TurnDecision {
  const { turn, scene } = it;
  const { fit } = scene.answers.get(turn.uid) ?? {};
  if (!fit) return { step: 'launching', actions: [{ kind: 'ask', question: 'fit', turn, node: old }] };
  // In the same zone, a pod that has lost its room to others gets some from an autoscaler, as in any drain.
  const misfits = scene.roll.terms.force
    ? []
    : fit.misfits.filter(({ fitsNewNode }) => !fitsNewNode || fresh.zone !== old.zone);
  const blockers = misfits.map(
    ({ object, message }) =>
      ({
        kind: 'replacement-unfit',
        object,
        message,
        replacement: fresh.name,
        since: turn.beganAt ?? 0,
      }) as const,
  );
  if (blockers.length > 0) return { step: 'launching', blockers };
  return change(it, {
    phase: scene.roll.terms.cause ? 'draining' : 'starting',
    hasDrained: !scene.roll.terms.cause,
    moved: old.isCordoned ? turn.moved : fit.moved,
  });
}
