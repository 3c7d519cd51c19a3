import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseConfig } from '../../shared/config/schema.js';
import { admit, newsIn } from '../../shared/decide/causes/refresh.js';
import { endOfJobs } from '../../shared/decide/drain-options.js';
import { closesAt, opensAt } from '../../shared/decide/facts/calendar.js';
import { afterUpdate } from '../../shared/decide/facts/marks.js';
import { fitsCalendar, newStartOf } from '../../shared/decide/facts/rescheduling.js';
import { decide } from '../../shared/decide/remediation.js';
import { waitingSince } from '../../shared/decide/rules/calendar.js';
import { parseYaml } from '../../shared/input/document.js';
import { aCause, aMachine, aNode, aSnapshot, NOW } from '../support/builders.js';

const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000];
const RUNS = { seed: 20_270_104, numRuns: 300 };
const calendarWith = (start, duration, timeZone = 'UTC', freezes = []) => ({
  windows: parseConfig({ windows: [{ start, duration, timeZone }] }).windows,
  freezes,
});

describe('a window', () => {
  it.each([
    [
      'across midnight',
      '0 22 * * SAT',
      '6h',
      'Europe/Berlin',
      '2027-01-10T02:00+01:00',
      '2027-01-10T02:00+01:00',
      '2027-01-10T04:00+01:00',
    ],
    [
      'early on its own day',
      '0 22 * * SAT',
      '6h',
      'Europe/Berlin',
      '2027-01-09T02:00+01:00',
      '2027-01-09T22:00+01:00',
      '2027-01-10T04:00+01:00',
    ],
    [
      'at its end',
      '0 22 * * SAT',
      '6h',
      'Europe/Berlin',
      '2027-01-10T04:00+01:00',
      '2027-01-16T22:00+01:00',
      '2027-01-17T04:00+01:00',
    ],
    [
      'whose start is skipped',
      '30 2 * * *',
      '1h',
      'Europe/Berlin',
      '2027-03-28T01:00+01:00',
      '2027-03-28T03:00+02:00',
      '2027-03-28T04:00+02:00',
    ],
    [
      'after its skipped start',
      '30 2 * * *',
      '1h',
      'Europe/Berlin',
      '2027-03-28T03:10+02:00',
      '2027-03-28T03:10+02:00',
      '2027-03-28T04:00+02:00',
    ],
    [
      'whose start comes twice',
      '30 1 * * *',
      '20m',
      'America/New_York',
      '2027-11-07T01:10-05:00',
      '2027-11-08T01:30-05:00',
      '2027-11-08T01:50-05:00',
    ],
    [
      'over the longer night',
      '0 22 * * SAT',
      '6h',
      'Europe/Berlin',
      '2027-10-30T12:00+02:00',
      '2027-10-30T22:00+02:00',
      '2027-10-31T03:00+01:00',
    ],
  ])('is right %s', (_, start, duration, zone, ...times) => {
    const calendar = calendarWith(start, duration, zone);
    const [now, opening, closing] = times.map(Date.parse);
    expect([opensAt(calendar, now), closesAt(calendar, opening)]).toEqual([opening, closing]);
  });

  it.each([
    [{ start: '0 22 * *' }, 'windows.0.start must be five-field cron'],
    [{ start: '0 0 22 * * SAT' }, 'must be five-field cron'],
    [{ start: '2027-01-04T08:00:00' }, 'must be five-field cron'],
    [{ start: '0 25 * * *' }, 'hour'],
    [{ start: '0 0 30 2 *' }, 'the window never opens'],
    [{ duration: '0s' }, 'the window never opens'],
    [{ timeZone: 'Europe/Berlim' }, 'windows.0.timeZone must be a time zone'],
    [{ timeZone: undefined }, 'windows.0.timeZone is missing'],
  ])('with %j is bad input', (changes, message) => {
    const windows = [{ start: '0 22 * * SAT', duration: '6h', timeZone: 'UTC', ...changes }];
    expect(() => parseConfig({ windows })).toThrow(message);
  });
});

const anyCalendar = fc
  .record({
    hour: fc.nat(23),
    hours: fc.integer({ min: 1, max: 20 }),
    freezes: fc.array(fc.tuple(fc.nat(100), fc.integer({ min: 1, max: 60 })), { maxLength: 3 }),
  })
  .map(({ hour, hours, freezes }) => {
    const dated = freezes.map(([from, lasts]) => ({ from: NOW + from * HOUR, until: NOW + (from + lasts) * HOUR }));
    const isOpen = (time) =>
      (new Date(time).getUTCHours() - hour + 24) % 24 < hours &&
      !dated.some(({ from, until }) => from <= time && time < until);
    return { calendar: calendarWith(`0 ${hour} * * *`, `${hours}h`, 'UTC', dated), isOpen };
  });

it('opens at the first moment that a window permits and no freeze forbids', () => {
  fc.assert(
    fc.property(anyCalendar, fc.nat(100), ({ calendar, isOpen }, hours) => {
      let first = NOW + hours * HOUR;
      const opening = opensAt(calendar, first);
      while (!isOpen(first)) first += HOUR;
      let last = first;
      while (isOpen(last)) last += HOUR;
      expect([opening, closesAt(calendar, opening)]).toEqual([first, last]);
    }),
    RUNS,
  );
});

it('moves an event only as EC2 allows, to where it and its drain stay in the calendar and in the ration', () => {
  let moves = 0;
  const others = fc.array(
    fc.nat(150).map((hours) => NOW + hours * HOUR),
    { maxLength: 12 },
  );
  fc.assert(
    fc.property(anyCalendar, fc.nat(200), fc.nat(5), others, ({ calendar, isOpen }, latest, lead, others) => {
      const planning = { calendar, lead: lead * HOUR, now: NOW };
      const latestStart = NOW + latest * HOUR;
      const start = newStartOf({ start: NOW + 10 * MINUTE, latestStart }, planning, { others, places: 1 });
      if (typeof start !== 'number') return;
      moves++;
      expect([start >= NOW + HOUR, start <= latestStart, isOpen(start)]).toEqual([true, true, true]);
      expect(others.filter((other) => Math.abs(other - start) <= planning.lead)).toEqual([]);
      for (const now of [NOW, (NOW + start - planning.lead) / 2])
        expect(fitsCalendar(start, { ...planning, now })).toBe(true);
    }),
    RUNS,
  );
  expect(moves).toBeGreaterThan(100);
});

it('makes one cause of a notice and a listed event, in any order and through a move', () => {
  const [before, after] = [NOW + 3 * DAY, NOW + 4 * DAY];
  const notice = (deadline) => (_, now) => aCause('maintenance', { occurrence: 'arn', since: now, deadline });
  const listed = (start) => (node, now) => newsIn([{ id: 'event', start }], node, now);
  const firsts = fc.shuffledSubarray([notice(before), listed(before), notice(before), listed(before)], {
    minLength: 4,
  });
  const seconds = fc.shuffledSubarray([notice(after), listed(after), listed(after)], { minLength: 1 });
  fc.assert(
    fc.property(firsts, seconds, (...reports) => {
      const causes = reports.flat().reduce((known, report, index) => {
        const news = report(aNode('a', { record: { causes: known } }), NOW + index * MINUTE);
        return news ? admit(known, news) : known;
      }, []);
      expect(causes.map(({ deadline }) => deadline)).toEqual([after]);
    }),
    RUNS,
  );
});

it('counts the age of work from when the calendar let it begin', () => {
  const cause = aCause('rebalance', { since: NOW - 5 * HOUR });
  const base = aSnapshot({ node: { isCordoned: false, record: { causes: [cause] } } });
  const { windows } = calendarWith('50 7 * * *', '1h');
  const state = { freezes: [{ from: 0, until: NOW - MINUTE }] };
  expect(
    [base, { ...base, config: { ...base.config, windows } }, { ...base, state }].map(
      (each) => NOW - waitingSince(cause, each),
    ),
  ).toEqual([5 * HOUR, 10 * MINUTE, MINUTE]);
});

describe('repair', () => {
  const rule = { condition: 'KernelDeadlock', status: 'True', for: '1m', then: 'reboot' };

  it('takes a status as YAML reads it, and refuses the one that healthy nodes have', async () => {
    const yaml = 'repair: [{ condition: KernelReady, status: False, for: 10m }]';
    expect(parseConfig(await parseYaml(yaml, 'a')).repair).toEqual([
      { condition: 'KernelReady', status: 'False', for: 600_000, then: 'drain' },
    ]);
    expect(() => parseConfig({ repair: [{ ...rule, status: 'False' }] })).toThrow('has that status on a healthy node');
    expect(() => parseConfig({ repair: [{ ...rule, status: undefined }] })).toThrow('repair.0.status is missing');
  });

  it.each([
    ['one of two', [1, 2], false],
    ['a fifth', [1, 5, 1, 5], false],
    ['over a fifth', [2, 5, 1, 5], true],
    ['over half of a zone', [2, 3, 0, 30], true],
  ])('sees in %s a storm or none', (_, counts, isStorm) => {
    const conditions = [{ type: rule.condition, status: 'True', reason: '', since: NOW - HOUR }];
    const nodes = [0, 2].flatMap((zone) =>
      Array.from({ length: counts[zone + 1] ?? 0 }, (_, index) =>
        aNode(`${zone}-${index}`, { zone: `${zone}`, conditions: index < counts[zone] ? conditions : undefined }),
      ),
    );
    const { notes } = decide({ ...aSnapshot({ config: { repair: [rule] }, machine: 'none' }), nodes, node: nodes[0] });
    expect(notes.some(({ kind }) => kind === 'storm')).toBe(isStorm);
  });

  it('asks for one reboot and two drains at most in a day, however the condition flaps', () => {
    let mostDrains = 0;
    fc.assert(
      fc.property(fc.array(fc.integer({ min: 10, max: 600 }), { minLength: 2, maxLength: 40 }), (gaps) => {
        const base = aSnapshot({ config: { repair: [rule] }, machine: 'none' });
        let [node, now, drains, reboots] = [aNode('a'), NOW, 0, 0];
        for (const [index, gap] of gaps.entries()) {
          const fault = { type: rule.condition, status: 'True', reason: '', since: now };
          node = { ...node, conditions: index % 2 ? undefined : [fault] };
          now += gap * 1000;
          for (let pass = 0; pass < 8; pass++) {
            const { actions } = decide({ ...base, now, node, nodes: base.nodes.with(0, node) });
            const [action] = actions;
            if (action?.cordon) drains++;
            if (action?.kind === 'update-node') node = afterUpdate(action);
            if (action?.kind === 'ask-for-roll') node = { ...node, shieldedBy: { isForCause: true, letsDrain: true } };
            const drained = node.shieldedBy && node.record?.causes.find(({ state }) => state === 'drained');
            if (!drained || node.conditions) continue;
            reboots++;
            const causes = node.record.causes.map((cause) =>
              cause === drained ? { ...cause, state: 'closed' } : cause,
            );
            node = { ...node, shieldedBy: undefined, record: { ...node.record, causes } };
          }
        }
        mostDrains = Math.max(mostDrains, drains);
        expect([reboots <= 1, drains <= 2]).toEqual([true, true]);
      }),
      RUNS,
    );
    expect(mostDrains).toBe(2);
  });
});

it("leaves a Job only half of the Machine hook's time, since the controller keeps no order after it", () => {
  const snapshot = aSnapshot({ config: { waitForJobs: '2h' }, machine: aMachine({ deletedAt: NOW }) });
  const { cordon } = snapshot.node.record;
  expect(endOfJobs([aCause('machine-deletion')], cordon, snapshot)).toBe((cordon.at + NOW + HOUR) / 2);
});

it.each([
  [{ repair: [{ condition: 'kernelready', status: 'True', for: '1m' }] }, 'Did you mean KernelReady?'],
  [{ repair: [{ condition: 'NotReady', status: 'True', for: '1m' }] }, 'Did you mean Ready?'],
  [{ windows: [{ start: '0 3 * * *', duration: '1h', timeZone: 'EST' }] }, 'must be a time zone such as'],
])('refuses %j, which would not do what it seems to', (keys, message) =>
  expect(() => parseConfig(keys)).toThrow(message),
);
