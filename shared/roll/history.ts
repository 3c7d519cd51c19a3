import { readHistory } from '../history/config-map.js';
import { storeEntry } from '../history/entries.js';
import { accountsIn } from '../history/pure/merge.js';
import type { Account } from '../model/account.js';
import { plainResult, type Result } from '../model/result.js';
import type { Roll } from '../model/roll.js';
import type { Ports } from '../observe/ports.js';
import { counted } from '../printable.js';
import { idOfRoll, tally } from './pure/progress.js';

export function targetOfRoll(id: string): string {
  return id.replace('-', '/');
}

/** A roll has one entry in the history, besides those of its nodes. */
export function noteRoll(ports: Ports, key: string, roll: Roll, { hasEnded }: { hasEnded: boolean }): Promise<void> {
  const id = idOfRoll(key, roll);
  const end = {
    endedAt: new Date(ports.kube.now()).toISOString(),
    outcome: roll.isCancelled ? 'cancelled' : 'rolled',
    message: roll.isCancelled ? `${counted(roll.done, 'node')} done` : tally(roll),
  };
  return storeEntry(ports, {
    id,
    target: targetOfRoll(id),
    causes: [`roll-${roll.terms?.treatment ?? 'drain'}`],
    startedAt: new Date(roll.startedAt).toISOString(),
    askers: [roll.terms?.asker ?? []].flat(),
    ...(hasEnded && end),
  });
}

/** How a roll that is no longer stored has ended. One that the history does not call done was called off. */
export function endIn(history: readonly Account[], id: string): Result {
  const { outcome, message } = history.find((account) => account.id === id) ?? {};
  return plainResult(targetOfRoll(id), outcome === 'rolled' ? 'rolled' : 'undone', message);
}

export async function readEnd({ kube }: Ports, id: string): Promise<Result> {
  return endIn(accountsIn(await readHistory(kube)), id);
}
