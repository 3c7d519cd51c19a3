import { messageOf } from '../errors.js';
import { liveMembers, type OwnerReply } from '../model/owner.js';
import type { Replacement } from '../model/roll.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { OWNERS, readOwner } from '../owners/index.js';
import { obstacleTo } from './pure/capacity.js';

/** Sends a stored call, if the owner is still as the decision saw it. No size is ever written from memory. */
export async function sendToOwner(
  ports: Ports,
  observer: Observer,
  { owner: address, token, retiring }: Replacement,
  { kind, zone, size, at, isRepeat }: NonNullable<Replacement['call']>,
): Promise<OwnerReply> {
  const owner = await readOwner(ports, observer, address).catch(messageOf);
  if (typeof owner === 'string') return { kind: 'not-now', message: owner };
  const member = liveMembers(owner).find(({ id }) => id === retiring?.id);
  const isChosen = !retiring || (member && (!owner.tokens || member.isMarked));
  const hasChanged = !isRepeat && (owner.size !== size || !isChosen || obstacleTo({ kind, member }, owner));
  // Any runner repeats a call that has not shown in time, so one that could no longer show in time is not sent.
  const isLate = ports.kube.now() > at + ports.config.timings.callIsSentWithin;
  return hasChanged || isLate
    ? { kind: 'not-now' }
    : OWNERS[address.kind].send(ports, owner, { kind, token, zone, member });
}
