import { isTransient } from '../errors.js';
import { readHistory } from '../history/config-map.js';
import { storeEntry } from '../history/entries.js';
import { lastPart, warnOfLoss } from '../history/last-write.js';
import { accountsIn } from '../history/pure/merge.js';
import { historyStoreOf } from '../history/store.js';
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
function entryOf(key: string, roll: Roll): Account {
  const id = idOfRoll(key, roll);
  return {
    version: 1,
    id,
    target: targetOfRoll(id),
    causes: [`roll-${roll.terms?.treatment ?? 'drain'}`],
    startedAt: new Date(roll.startedAt).toISOString(),
    askers: [roll.terms?.asker ?? []].flat(),
    stages: [],
    blockers: [],
    costs: [],
  };
}

export function noteStart(ports: Ports, key: string, roll: Roll): Promise<void> {
  return storeEntry(ports, entryOf(key, roll));
}

/** Whoever finds the roll gone looks here for how it ended. So this throws a failure that may pass, to be tried again. */
export async function noteEnd(ports: Ports, key: string, roll: Roll): Promise<void> {
  const account = {
    ...entryOf(key, roll),
    endedAt: new Date(ports.kube.now()).toISOString(),
    outcome: roll.isCancelled ? 'cancelled' : 'rolled',
    message: roll.isCancelled ? `${counted(roll.done, 'node')} done` : tally(roll),
  };
  await historyStoreOf(ports.kube)
    .save({ part: () => lastPart({ account, replaces: account.id }), onJoined: () => {} })
    .catch((error: unknown) => (isTransient(error) ? Promise.reject(error) : warnOfLoss(ports, account.target, error)));
}

/** How a roll that is no longer stored has ended. */
export function endIn(history: readonly Account[], id: string): Result {
  const { outcome, message } = history.find((account) => account.id === id) ?? {};
  return outcome
    ? plainResult(targetOfRoll(id), outcome === 'rolled' ? 'rolled' : 'undone', message)
    : plainResult(targetOfRoll(id), 'failed', 'it is no longer stored, and the history does not say how it ended');
}

export async function readEnd({ kube }: Ports, id: string): Promise<Result> {
  return endIn(accountsIn(await readHistory(kube)), id);
}
