import { randomUUID } from 'node:crypto';
import { activePause, isReportOnly } from '../decide/facts/pause.js';
import { Failure, messageOf } from '../errors.js';
import type { Unstored } from '../model/unstored.js';
import { type Observer, observing } from '../observe/observer.js';
import { type Ports, say } from '../observe/ports.js';
import { SECOND } from '../time.js';
import { decidingAgain, within } from '../wait.js';
import type { NewPart } from './pure/storing.js';
import { historyStoreOf } from './store.js';

/** A command that has done its work stays this long for the history. */
const STAYS_FOR = 10 * SECOND;

class Unanswered extends Failure {
  constructor() {
    super('no answer in time', true);
  }
}

/** Rejects if `work` takes longer than this. The work itself goes on. */
export async function inTime<T>(milliseconds: number, work: Promise<T>): Promise<T> {
  const ended = await within(
    milliseconds,
    work.then((value) => ({ value })),
  );
  if (!ended) throw new Unanswered();
  return ended.value;
}

export function warnOfLoss(ports: Ports, subject: string, error: unknown): void {
  const text = `the history ${error instanceof Unanswered ? 'may not have been' : 'was not'} written: ${messageOf(error)}`;
  say(ports, { kind: 'warning', subject, text });
}

/**
 * A last part gets a key that nobody has seen. Another runner that ends at the same time removes the keys that it has
 * read and merged, and would otherwise remove this part unread.
 */
export function lastPart({ account, replaces }: Unstored): NewPart {
  return { key: `${account.id}.${randomUUID().slice(0, 8)}`, account, replaces, isLast: true };
}

/** Tries a last write again, from a new look at the cluster. Returns false if a pause keeps it waiting. */
export async function storeAgain(ports: Ports, observer: Observer, unstored: Unstored): Promise<boolean> {
  await observer.load({ withMachines: false });
  const node = observer.nodes.items.find(({ name }) => name === unstored.account.target);
  const snapshot = observer.snapshot({ node });
  if (isReportOnly(snapshot.profile)) return true;
  if (activePause(snapshot)) return false;
  await historyStoreOf(ports.kube).save({ part: () => lastPart(unstored), onJoined: () => {} });
  return true;
}

/** For a command, which has no execution to leave these accounts with. */
export async function storeBeforeLeaving(ports: Ports, all: readonly Unstored[]): Promise<void> {
  const [first] = all;
  if (!first) return;
  const round = async (observer: Observer): Promise<void> => {
    const stored = await Promise.all(all.map((each) => storeAgain(ports, observer, each)));
    if (stored.includes(false)) throw new Failure('drainward is paused');
  };
  const trying = decidingAgain(ports.kube.signal, () => observing(ports, round));
  await inTime(STAYS_FOR, trying).catch((error: unknown) => warnOfLoss(ports, first.account.target, error));
}
