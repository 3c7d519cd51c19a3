import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { Failure, Refused } from '../errors.js';
import type { Kube } from '../kubernetes/client.js';
import { readRolls, swapRolls } from '../kubernetes/rolls.js';
import type { Roll, RollTurn } from '../model/roll.js';
import { decidingAgain } from '../wait.js';
import { isForgotten } from './pure/roll.js';

/** A roll's progress. It is kept in the cluster, so that the same command can go on from any machine. */
export class Journal {
  private readonly inTurn = pLimit(1);

  private constructor(
    private readonly kube: Kube,
    private readonly key: string,
    public roll: Roll,
  ) {}

  /** The unfinished roll of this command, if there is one. */
  static async find(kube: Kube, key: string): Promise<Roll | undefined> {
    const roll = (await readRolls(kube)).byKey.get(key);
    if (roll === 'unreadable')
      throw new Refused(
        'The saved progress of this roll is corrupt, or is from a newer drainward. To begin again, add --start-over.',
      );
    return roll && !isForgotten(roll, kube.now()) ? roll : undefined;
  }

  /** Takes over the stored roll as it stands now, or else begins a new roll of these nodes. */
  static async open(kube: Kube, key: string, start: { resumes: boolean; left: RollTurn[] }): Promise<Journal> {
    const runner = randomUUID();
    return decidingAgain(kube.signal, async () => {
      for (;;) {
        const rolls = await readRolls(kube);
        const now = kube.now();
        const stored = rolls.byKey.get(key);
        const fresh = { version: 1, startedAt: now, done: 0, left: start.left } as const;
        const base = start.resumes ? (typeof stored === 'object' ? stored : { ...fresh, left: [] }) : fresh;
        const roll = { ...base, runner, updatedAt: now };
        const forgotten = [...rolls.byKey].filter(([, other]) => other !== 'unreadable' && isForgotten(other, now));
        const changes = { ...Object.fromEntries(forgotten.map(([other]) => [other, undefined])), [key]: roll };
        if (await swapRolls(kube, rolls, changes)) return new Journal(kube, key, roll);
      }
    });
  }

  note(turn: RollTurn): Promise<void> {
    return this.save(({ left }) => ({ left: left.map((each) => (each.uid === turn.uid ? turn : each)) }));
  }

  finish({ uid }: RollTurn): Promise<void> {
    return this.save(({ left, done }) => ({ left: left.filter((each) => each.uid !== uid), done: done + 1 }));
  }

  /** A roll with no node left is removed, so that the same command rolls afresh the next time. */
  close(): Promise<void> {
    return this.save(() => ({}), true);
  }

  private save(change: (roll: Roll) => Partial<Roll>, isLast = false): Promise<void> {
    const { kube, key } = this;
    return this.inTurn(async () => {
      const roll = { ...this.roll, ...change(this.roll), updatedAt: kube.now() };
      await decidingAgain(kube.signal, async () => {
        for (;;) {
          const rolls = await readRolls(kube);
          const stored = rolls.byKey.get(key);
          if (isLast && !stored) return;
          if (typeof stored !== 'object' || stored.runner !== roll.runner)
            throw new Failure('The same roll has been started elsewhere, and has taken over from this one.');
          if (await swapRolls(kube, rolls, { [key]: isLast ? undefined : roll })) return;
        }
      });
      this.roll = roll;
    });
  }
}
