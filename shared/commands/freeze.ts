import { formatDuration, type Moment, timeOfMoment } from '../config/duration.js';
import { calendarOf, closesAt, opensAt } from '../decide/facts/calendar.js';
import { BadInput } from '../errors.js';
import type { Request } from '../events/request.js';
import { noteBrake } from '../history/entries.js';
import { findState, swapFreezes } from '../kubernetes/state.js';
import type { CalendarStatus, Freeze } from '../model/calendar.js';
import type { Snapshot } from '../model/decision.js';
import { plainResult, type Result } from '../model/result.js';
import type { Observer } from '../observe/observer.js';
import type { Ports } from '../observe/ports.js';
import { isoTime } from '../printable.js';
import { whyNotSetPause } from '../targets/refusals.js';
import { askedBy } from '../text/accounts.js';
import { DAY, SECOND } from '../time.js';
import { decidingAgain } from '../wait.js';
import { askerOf, refused } from './targets.js';

const MOST_FREEZES = 20;
/** A freeze that has ended is kept this long, so that the alarm for old work does not count the time that it took. */
const KEPT_FOR = DAY;

export function calendarStatus(snapshot: Snapshot): CalendarStatus {
  const { now } = snapshot;
  const calendar = calendarOf(snapshot);
  const opening = opensAt(calendar, now);
  const closing = closesAt(calendar, opening);
  return {
    isOpen: opening <= now,
    opensAt: opening > now ? isoTime(opening) : undefined,
    closesAt: Number.isFinite(closing) ? isoTime(closing) : undefined,
    windows: (calendar.windows ?? []).map((window) => ({ ...window, duration: formatDuration(window.duration) })),
    freezes: calendar.freezes
      .filter(({ until }) => until > now)
      .map(({ from, until, asker }) => ({ from: isoTime(from), until: isoTime(until), ...asker })),
  };
}

function wordsFor({ from, until, asker }: Freeze): string {
  return `from ${isoTime(from)} until ${isoTime(until)}${askedBy(asker)}`;
}

export async function requestFreeze(ports: Ports, observer: Observer, request: Request): Promise<Result> {
  observer.focusOn([], { includesCordoned: false });
  const [asker] = await Promise.all([askerOf(ports, request), observer.load({ withMachines: false })]);
  const snapshot = observer.snapshot();
  const refusal = whyNotSetPause(snapshot);
  if (refusal) return refused('cluster', refusal, snapshot);
  // Times are shown to the second, and another clock may be a moment behind this one.
  const now = Math.floor(snapshot.now / SECOND) * SECOND;
  return request.until ? freeze(ports, { ...datesOf(request.from, request.until, now), asker }, now) : thaw(ports, now);
}

function datesOf(start: Moment | undefined, end: Moment, now: number): Pick<Freeze, 'from' | 'until'> {
  const [from, until] = [start ? timeOfMoment(start, now) : now, timeOfMoment(end, now)];
  if (until <= now) throw new BadInput(`--until is ${isoTime(until)}, which has passed.`);
  if (until <= from) throw new BadInput(`--until is ${isoTime(until)}, which is not after --from, ${isoTime(from)}.`);
  return { from, until };
}

/** Changes the stored freezes by compare and swap, so that two people's freezes both stand. */
function change({ kube }: Ports, now: number, next: (stored: Freeze[]) => Freeze[] | undefined): Promise<Freeze[]> {
  return decidingAgain(kube.signal, async () => {
    for (;;) {
      const state = await findState(kube);
      const stored = (state?.freezes ?? []).filter(({ until }) => until > now - KEPT_FOR);
      const freezes = next(stored)?.sort((a, b) => a.from - b.from);
      if (!freezes || (await swapFreezes(kube, state, freezes))) return freezes ?? stored;
    }
  });
}

async function freeze(ports: Ports, wanted: Freeze, now: number): Promise<Result> {
  await change(ports, now, (stored) => {
    if (stored.some((other) => wordsFor(other) === wordsFor(wanted))) return undefined;
    if (stored.filter(({ until }) => until > now).length >= MOST_FREEZES)
      throw new BadInput(`The cluster has ${MOST_FREEZES} freezes already. Remove one with drainward thaw.`);
    return [...stored, wanted];
  });
  await noteBrake(ports, 'freeze', 'cluster', { since: wanted.from, asker: wanted.asker });
  return plainResult('cluster', 'frozen', wordsFor(wanted));
}

/** Ends the freezes that are in force. If none is, it removes the next one, and never more. */
async function thaw(ports: Ports, now: number): Promise<Result> {
  let ended: Freeze[] | undefined;
  const left = await change(ports, now, (stored) => {
    const open = stored.filter(({ until }) => until > now);
    const inForce = open.filter(({ from }) => from <= now);
    // A repeat after a lost answer must not go on to remove another.
    ended ??= inForce.length > 0 ? inForce : open.slice(0, 1);
    const isEnded = (each: Freeze): boolean => ended?.map(wordsFor).includes(wordsFor(each)) === true;
    if (!stored.some(isEnded)) return undefined;
    return stored.flatMap((each) => (!isEnded(each) ? each : each.from <= now ? { ...each, until: now } : []));
  });
  if (!ended?.length) return plainResult('cluster', 'nothing', 'it has no freeze');
  for (const { from, asker } of ended) await noteBrake(ports, 'freeze', 'cluster', { since: from, asker }, 'thawed');
  const coming = left.filter(({ until }) => until > now).map((each) => `. Another stands, ${wordsFor(each)}`);
  return plainResult('cluster', 'thawed', `it was frozen ${ended.map(wordsFor).join(', and ')}${coming.join('')}`);
}
