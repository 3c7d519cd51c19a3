import type { ReplacingReason } from '../model/blocker.js';
import type { NodeOwner } from '../model/owner.js';
import { isoTime, shortened } from '../printable.js';
import { fix, look, type Words } from './remedy.js';

const LONGEST_MESSAGE = 400;

export function replacingWords(blocker: ReplacingReason, target: string): Words {
  const said = 'message' in blocker && blocker.message ? `: ${shortened(blocker.message, LONGEST_MESSAGE)}` : '';
  switch (blocker.kind) {
    case 'awaiting-replacement':
      return [
        `stays in service until its replacement is whole${said}`,
        blocker.until ? `The wait ends at ${isoTime(blocker.until)}.` : 'A deadline would not wait for it.',
        look('To see how far that has come', 'drainward', 'status'),
      ];
    case 'replacement-unfit':
      return [
        `would have no node, though node/${blocker.replacement} has come${said}`,
        'Add a node that can take it, or loosen what ties it down.',
        fix('To keep the old node, and remove the new one', 'drainward', 'undo', target),
      ];
    case 'no-owner':
      return [`cannot be replaced${said}`, 'Leave it out of the roll.'];
    case 'owner-at-limit':
      return [
        `is at its ${blocker.limit} of ${blocker.size}`,
        `drainward never changes that. Set it to ${blocker.size + (blocker.limit === 'maximum' ? 1 : -1)}, in EKS if this is a managed node group, and the roll goes on.`,
      ];
    case 'owner-busy':
      return [`is left alone${said}`, 'The roll goes on when that is over.'];
    case 'owner-changing':
      return [
        `is still changing${said}`,
        "The roll goes on when it has settled. If it does not, look at the owner's controller or activities.",
      ];
    case 'owner-unread':
      return [
        `has an owner that cannot be read or changed${said}`,
        'Use credentials that have the right that is named.',
      ];
    case 'another-chosen':
      return [
        `could delete ${blocker.other} instead of the drained Machine`,
        'Delete that Machine if it has failed, or take its delete-machine annotation off. An owner may also prefer it for its age, or for its older template.',
      ];
    case 'call-unconfirmed':
      return [
        'has not shown the effect of a change yet',
        `It is watched until ${isoTime(blocker.until)}, so that no change is made twice.`,
      ];
    case 'extra-instance':
      return [
        `is extra in ${blocker.owner}, to replace node/${blocker.node}`,
        'If nothing is running its roll, go on with that, as drainward status shows.',
        fix(
          'To drain and remove it instead, with credentials for its owner',
          'drainward',
          'roll',
          blocker.node,
          '--cancel',
        ),
      ];
  }
}

/** For `--dry-run`. `zone` is the one to launch in, if that can be chosen. */
export function howItIsReplaced({ tokens, size }: NodeOwner, zone: string | undefined): string {
  if (tokens) return `raise replicas from ${size} to ${size + 1}, then mark its Machine and lower them`;
  const launch = zone
    ? `launch in ${zone}`
    : `raise the size from ${size} to ${size + 1}, in a zone of the group's choice`;
  return `${launch}, then terminate it with a decrement`;
}
