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

/** A live Machine that the owner might delete instead of this one. It does not matter which of two that have failed goes. */
export function rivalOf(chosen: Member, owner: NodeOwner): Member | undefined {
  const isRival = ({ id, goesFirst, hasFailed, set = 0 }: Member): boolean =>
    id !== chosen.id && ((goesFirst === true && !(hasFailed && chosen.hasFailed)) || set < (chosen.set ?? 0));
  return liveMembers(owner).find(isRival);
}

/** An owner of Machines is told only its new size, and deletes as many as it then has too many. */
function whyAnotherMayGo(chosen: Member, owner: NodeOwner): Reason | undefined {
  const rival = rivalOf(chosen, owner);
  if (rival) return { kind: 'another-chosen', other: rival.name };
  const deleting = owner.members.filter(({ state, goesFirst }) => state !== 'live' && goesFirst);
  return deleting.length === owner.counted - owner.size ? undefined : { kind: 'owner-changing' };
}

/** Without a zone, the owner's size is raised, and a group then launches where it has the fewest. */
export function zoneToLaunchIn(owner: NodeOwner, zone: string | undefined): string | undefined {
  return owner.launchesInZone && !wouldUnbalance(owner, zone) ? zone : undefined;
}

/** Whether one more instance in this zone would make the group move one of its own choice to another zone. */
export function wouldUnbalance(owner: NodeOwner, zone: string | undefined): boolean {
  const countIn = (place: string | undefined): number => liveMembers(owner).filter((it) => it.zone === place).length;
  return owner.launchesInZone === true && (owner.balancedZones ?? []).some((other) => countIn(other) < countIn(zone));
}
