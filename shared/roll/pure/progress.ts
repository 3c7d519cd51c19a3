import { formatDuration } from '../../config/duration.js';
import type { Reach } from '../../config/schema.js';
import type { Explained } from '../../model/blocker.js';
import type { Snapshot } from '../../model/decision.js';
import { ownerObject } from '../../model/owner.js';
import { extraOf, type Roll, type RollStatus, type RollStep, type RollTurn, type Terms } from '../../model/roll.js';
import { counted, isoTime, shellWord } from '../../printable.js';
import { SECOND } from '../../time.js';
import { isForFunctions, restsUntil } from './opening.js';

export function tally({ done, left }: { done: number; left: readonly unknown[] }): string {
  return `${done} of ${counted(done + left.length, 'node')} done`;
}

/** A share is rounded down, but a roll always takes at least one node. */
export function mostAtOnce({ terms, done, left }: Roll): number {
  const limit = terms?.maxUnavailable ?? '1';
  const amount = Number.parseInt(limit, 10);
  return Math.max(1, limit.endsWith('%') ? Math.floor((amount * (done + left.length)) / 100) : amount);
}

/** The same command can roll the same nodes next month, and that is another roll. */
export function idOfRoll(key: string, { startedAt }: Roll): string {
  return `roll-${key.slice(0, 8)}-${startedAt.toString(36)}`;
}

function commandFor(
  terms: Terms | undefined,
  left: readonly RollTurn[],
  more: readonly string[],
  reach: Reach,
): string {
  // A node that has gone can no longer be named, but its roll is found by the names that it has stored.
  const choice =
    terms?.selector === undefined ? (terms?.targets ?? left.map(({ name }) => name)) : ['-l', terms.selector];
  return ['drainward', 'roll', ...choice, ...more, ...reach.drainward].map(shellWord).join(' ');
}

/** `COMMAND` stands for the text of `--exec`. */
export function commandsFor({ terms, left }: Roll, reach: Reach): Pick<RollStatus, 'resume' | 'cancel'> {
  const cancel = commandFor(terms, left, ['--cancel'], reach);
  if (!terms || terms.cause || (terms.treatment === 'exec' && !reach.kubectl)) return { cancel };
  const flags = [
    { drain: [], reboot: ['--reboot'], replace: ['--replace'], exec: ['--exec', 'COMMAND'] }[terms.treatment],
    terms.treatment === 'exec' && terms.waitsForReboot ? ['--wait-for-reboot'] : [],
    terms.outdated ? ['--outdated'] : [],
    terms.maxUnavailable === '1' ? [] : ['--max-unavailable', terms.maxUnavailable],
    terms.delay ? ['--delay', formatDuration(terms.delay)] : [],
    terms.waitForJobs ? ['--wait-for-jobs', formatDuration(terms.waitForJobs)] : [],
    terms.now ? ['--now'] : [],
    terms.force ? ['--force'] : [],
    terms.surge ? ['--surge'] : [],
  ];
  return { resume: commandFor(terms, left, flags.flat(), reach), cancel };
}

function secondsLeftOf(roll: Roll, now: number): number | undefined {
  const { turnTime, left, terms } = roll;
  if (turnTime === undefined) return undefined;
  const delay = terms?.delay ?? 0;
  const ends = left.flatMap(({ beganAt }) => (beganAt === undefined ? [] : [beganAt + turnTime - now]));
  const rounds = Math.ceil((left.length - ends.length) / mostAtOnce(roll));
  return Math.round((Math.max(0, ...ends) + rounds * (turnTime + delay)) / SECOND);
}

export function statusOfRoll(
  key: string,
  roll: Roll,
  { steps, blockers }: { steps?: ReadonlyMap<string, RollStep>; blockers?: readonly Explained[] },
  cluster: Snapshot,
): RollStatus {
  const { now, config } = cluster;
  const beginsAt = restsUntil(roll, cluster);
  return {
    id: idOfRoll(key, roll),
    method: roll.terms?.treatment,
    isRemote: isForFunctions(roll),
    startedAt: isoTime(roll.startedAt),
    updatedAt: isoTime(roll.updatedAt),
    ...roll.terms?.asker,
    done: roll.done,
    left: roll.left.map(({ uid, name, zone, phase, beganAt, stop, replacement }) => ({
      name,
      zone,
      step: steps?.get(uid) ?? (stop ? 'stopped' : phase ? 'draining' : 'waiting'),
      since: beganAt === undefined ? undefined : isoTime(beganAt),
      owner: replacement && ownerObject(replacement.owner),
      extra: replacement && extraOf(replacement),
      ...stop,
    })),
    secondsLeft: beginsAt ? undefined : secondsLeftOf(roll, now),
    beginsAt: beginsAt ? isoTime(beginsAt) : undefined,
    blockers: blockers ?? [],
    ...commandsFor(roll, config.reach),
  };
}
