import { digest } from '../deployed-names.js';
import type { Pause } from '../kubernetes/pauses.js';
import type { Account } from '../model/account.js';
import type { Ports } from '../observe/ports.js';
import { isoTime } from '../printable.js';
import { HistoryWriter } from './writer.js';

/** Stores an entry that no runner keeps, or adds to it. Like every write of the history, it never fails the work. */
export async function storeEntry(
  ports: Ports,
  entry: Partial<Account> & Pick<Account, 'id' | 'target' | 'causes' | 'startedAt'>,
): Promise<void> {
  await new HistoryWriter(ports, () => ({ version: 1, stages: [], blockers: [], costs: [], ...entry })).close();
}

/** Only a pause with a reason gets an entry. */
export async function notePause(
  ports: Ports,
  target: string,
  { since, asker }: Pause,
  { hasEnded }: { hasEnded: boolean },
): Promise<void> {
  if (!asker?.reason) return;
  const startedAt = isoTime(since);
  const end = hasEnded ? { outcome: 'resumed', endedAt: new Date(ports.kube.now()).toISOString() } : {};
  await storeEntry(ports, {
    id: `pause-${digest(`${target} ${startedAt}`)}`,
    target,
    causes: ['pause'],
    startedAt,
    askers: [asker],
    ...end,
  });
}
