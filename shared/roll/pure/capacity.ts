import type { Reason } from '../../model/blocker.js';
import { liveMembers, type Member, type NodeOwner, type OwnerCall } from '../../model/owner.js';

// What an owner's size may not be changed through, whatever kind of owner it is.

export function obstacleTo({ kind, member }: Pick<OwnerCall, 'kind' | 'member'>, owner: NodeOwner): Reason | undefined {
  const { size, min, max, counted, busy } = owner;
  if (kind === 'forget') return undefined;
  if (busy) return { kind: 'owner-busy', message: busy };
  if (kind === 'grow') {
    if (size >= max) return { kind: 'owner-at-limit', limit: 'maximum', size };
    // A larger size would only save the one that it is about to lose.
    return counted > size ? { kind: 'owner-changing' } : undefined;
  }
  if (size <= min) return { kind: 'owner-at-limit', limit: 'minimum', size };
  if (!member) return liveMembers(owner).length < size ? undefined : { kind: 'owner-changing' };
  return owner.tokens && whyAnotherMayGo(member, owner);
}

/** An owner of Machines is told only its new size, and deletes as many as it then has too many. */
function whyAnotherMayGo(chosen: Member, { members, counted, size }: NodeOwner): Reason | undefined {
  const rivals = members.filter(
    (other) =>
      other.id !== chosen.id && (other.goesFirst || (other.state === 'live' && (other.set ?? 0) < (chosen.set ?? 0))),
  );
  const live = rivals.filter(({ state }) => state === 'live');
  if (live[0]) return { kind: 'another-chosen', other: live[0].name };
  return rivals.length === counted - size ? undefined : { kind: 'owner-changing' };
}

/** Whether one more instance in this zone would make the group move one of its own choice to another zone. */
export function wouldUnbalance(owner: NodeOwner, zone: string | undefined): boolean {
  const countIn = (place: string | undefined): number => liveMembers(owner).filter((it) => it.zone === place).length;
  return owner.launchesInZone === true && (owner.balancedZones ?? []).some((other) => countIn(other) < countIn(zone));
}
