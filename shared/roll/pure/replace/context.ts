import { liveliest } from '../../../decide/facts/twins.js';
import type { Reason } from '../../../model/blocker.js';
import type { Node } from '../../../model/cluster.js';
import { liveMembers, type Member, type NodeOwner, ownerObject } from '../../../model/owner.js';
import type { Replacement, RollStep, RollTurn } from '../../../model/roll.js';
import { drainCauseOf, type OpenScene, storing, type TurnDecision } from '../scene.js';
import { restoring } from '../steps.js';

/** One node's turn in a roll that replaces. */
export interface Replacing {
  readonly scene: OpenScene;
  readonly turn: RollTurn;
  readonly node: Node | undefined;
}

export function isBackingOut({ scene, turn }: Replacing): boolean {
  return turn.backOut !== undefined || scene.roll.isCancelled === true;
}

export function stepOf(it: Replacing): RollStep {
  const { phase, replacement } = it.turn;
  if (isBackingOut(it) && !(replacement?.shrunkAt && isRetiringOld(it.turn))) return 'backing-out';
  return phase === 'retiring' ? 'retiring' : 'launching';
}

export function isRetiringOld({ replacement, instanceId }: RollTurn): boolean {
  return replacement?.retiring !== undefined && replacement.retiring.instanceId === instanceId;
}

export function change(it: Replacing, news: Partial<RollTurn>, text?: string): TurnDecision {
  return { step: stepOf(it), actions: [storing(it.scene.roll, it.turn, news, text)] };
}

export function note(it: Replacing, news: Partial<Replacement>, text?: string): TurnDecision {
  const { replacement } = it.turn;
  return change(it, { replacement: replacement && { ...replacement, ...news } }, text);
}

/** Puts the old node back in service, if the turn has taken it out. */
export function giveBack(it: Replacing): TurnDecision | undefined {
  const { scene, turn, node } = it;
  if (!turn.hasDrained) return undefined;
  const update = node && drainCauseOf(node) && !turn.before?.keepsDrain && restoring(node, scene).update;
  return update
    ? { step: stepOf(it), actions: [{ kind: 'restore', update }] }
    : change(it, { phase: 'launching', hasDrained: undefined });
}

/** Begins to take the extra instance back. */
export function backOutTo(
  it: Replacing,
  end: Omit<NonNullable<RollTurn['backOut']>, 'at'>,
  text?: string,
): TurnDecision {
  // The node of an instance that is ending is never put back.
  const hasDrained = end.outcome === 'gone' ? undefined : it.turn.hasDrained;
  return change(it, { phase: 'launching', hasDrained, backOut: { ...end, at: it.scene.cluster.now } }, text);
}

export function blockedOn(it: Replacing, object: string, reason: Reason, wakeAt?: number): TurnDecision {
  return { step: stepOf(it), blockers: [{ ...reason, object, since: it.turn.beganAt ?? 0 }], wakeAt };
}

/** An owner as it was read after the last call to it. */
export type OwnerReading = NodeOwner & { readonly readAt: number };

/** Asks about the owner, unless that has been done since a turn last changed it. */
export function withOwner(it: Replacing, go: (owner: OwnerReading) => TurnDecision): TurnDecision {
  const { turn, node, scene } = it;
  const { found, readAt = 0 } = scene.answers.get(turn.uid)?.owner ?? {};
  const peers = typeof found === 'object' && 'address' in found ? peersOf(it, found) : [];
  const changes = [turn.replacement ?? [], peers]
    .flat()
    .flatMap(({ grownAt = 0, shrunkAt = 0 }) => [grownAt, shrunkAt]);
  if (!found || readAt < Math.max(turn.replacement?.call?.at ?? 0, ...changes))
    return { step: stepOf(it), actions: [{ kind: 'ask', question: 'owner', turn, node }] };
  if (typeof found === 'string')
    return {
      ...blockedOn(it, `node/${turn.name}`, { kind: 'owner-unread', message: found }),
      isStuck: isBackingOut(it),
    };
  if ('address' in found) return go({ ...found, readAt });
  return backOutTo(it, found.isEnding ? { outcome: 'gone' } : { stop: { outcome: 'refused', message: found.refusal } });
}

/** The replacements that other turns, of any roll, are getting from the same owner. */
export function peersOf({ scene, turn }: Replacing, { address }: Pick<NodeOwner, 'address'>): Replacement[] {
  return [scene.roll, ...scene.otherRolls]
    .flatMap(({ left }) => left.flatMap((other) => (other !== turn && other.replacement) || []))
    .filter(({ owner }) => ownerObject(owner) === ownerObject(address));
}

/** Calls to one owner go one at a time, because a group takes no precondition, and so that each one's effect can be told. */
export function isOwnerInUse(it: Replacing, owner: Pick<NodeOwner, 'address'>): boolean {
  const { now, config } = it.scene.cluster;
  return peersOf(it, owner).some(({ call }) => call && now < call.at + config.timings.callShowsWithin);
}

function takenMembers({ scene }: Replacing): (string | undefined)[] {
  return [scene.roll, ...scene.otherRolls].flatMap(({ left, finished = [] }) => [
    ...left.flatMap((turn) => [turn.replacement?.member?.id, turn.replacement?.retiring?.id]),
    ...finished.map(({ by }) => by?.id),
  ]);
}

/** The members that cannot be this turn's new one. One that another turn has yet to claim can, since they may swap theirs. */
export function knownMembers(it: Replacing, owner: NodeOwner): string[] {
  const taken = takenMembers(it);
  const open = peersOf(it, owner).filter(({ grownAt, shrunkAt }) => grownAt !== undefined && shrunkAt === undefined);
  return owner.members
    .map(({ id }) => id)
    .filter((id) => taken.includes(id) || open.every(({ known }) => known.includes(id)));
}

/** The members that have come since the turn asked for one, and that no turn has taken for its own. */
export function newcomersOf(it: Replacing, owner: NodeOwner): Member[] {
  const { replacement, zone } = it.turn;
  const old = new Set([...(replacement?.known ?? []), ...takenMembers(it)]);
  const isElsewhere = (member: Member): number => Number(member.zone !== zone);
  return liveMembers(owner)
    .filter(({ id }) => !old.has(id))
    .sort((a, b) => isElsewhere(a) - isElsewhere(b));
}

export function oldMemberOf({ instanceId }: RollTurn, owner: NodeOwner): Member | undefined {
  return liveMembers(owner).find((member) => member.instanceId === instanceId);
}

export function nodeOfMember(member: { instanceId?: string } | undefined, nodes: readonly Node[]): Node | undefined {
  return member?.instanceId ? liveliest(nodes.filter(({ instanceId }) => instanceId === member.instanceId)) : undefined;
}

export function referenceToMember({ id, name, instanceId }: Member): NonNullable<Replacement['member']> {
  return { id, name, instanceId };
}
