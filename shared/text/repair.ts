import type { RepairReason } from '../model/blocker.js';
import type { Condition } from '../model/cluster.js';
import { isoTime } from '../printable.js';
import { fix, look, type Words } from './remedy.js';

export function conditionWords({ type, status, reason }: Omit<Condition, 'since'>): string {
  return `${type}=${status}${reason ? ` (${reason})` : ''}`;
}

export function repairWords(blocker: RepairReason, target: string): Words {
  const describe = look('To see its conditions', 'kubectl', 'describe', 'node', target);
  switch (blocker.kind) {
    case 'bad-condition':
      return [
        `has had ${conditionWords(blocker.condition)} since ${isoTime(blocker.condition.since)}`,
        blocker.hasRule ? 'A rule of repair covers that.' : 'No rule of repair covers that, so drainward does nothing.',
        describe,
      ];
    case 'storm':
      return [
        `is not repaired, because ${blocker.faulty} of the ${blocker.among} workers${blocker.zone ? ` in ${blocker.zone}` : ''} have a fault`,
        'Look for a common cause, such as a new image or agent. When fewer are left, they are repaired one at a time.',
        fix('To take this node out now', 'drainward', 'drain', target),
      ];
    case 'not-repaired':
      return [
        `has a fault, but is not repaired, because ${blocker.message}`,
        'It is taken up if the fault outlasts that.',
        describe,
      ];
    case 'awaiting-reboot':
      return [
        'stays in service until the roll that reboots it has begun',
        look('To see that roll, or another that has the node', 'drainward', 'status'),
      ];
    case 'fault-remains':
      return [
        `has rebooted, but still has ${conditionWords(blocker.condition)}`,
        `It goes back in service when that clears. If it has not by ${isoTime(blocker.until)}, it stays cordoned.`,
      ];
    case 'left-for-repair':
      return [
        `stays cordoned for ${conditionWords({ ...blocker, type: blocker.condition })}${blocker.count > 1 ? ', because a repair in the last day has not helped' : ''}`,
        'A condition that clears by itself proves no repair.',
        fix('Once the node is well, put it back', 'drainward', 'undo', target),
      ];
  }
}
