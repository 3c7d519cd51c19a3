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

/** The entry of a pause or a freeze, which has ended if it has an outcome. Only one with a reason gets an entry. */
export async function noteBrake(
  ports: Ports,
  kind: 'pause' | 'freeze',
  target: string,
  { since, asker }: Pause,
  outcome?: 'resumed' | 'thawed',
): Promise<void> {
  if (!asker?.reason) return;
  const startedAt = isoTime(since);
  const end = outcome && { outcome, endedAt: new Date(ports.kube.now()).toISOString() };
  const id = `${kind}-${digest(`${target} ${startedAt}`)}`;
  await storeEntry(ports, { id, target, causes: [kind], startedAt, askers: [asker], ...end });
}
