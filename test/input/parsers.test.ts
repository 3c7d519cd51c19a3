import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import * as events from '../../sandbox/aws/events.js';
import { formatDuration, parseDuration } from '../../shared/config/duration.js';
import { parseConfig } from '../../shared/config/schema.js';
import { BadInput } from '../../shared/errors.js';
import { parseEvents } from '../../shared/events/parse.js';
import { parseRequest } from '../../shared/events/request.js';
import { parseJson, parseYaml } from '../../shared/input/document.js';
import { fieldIs, pathOf } from '../../shared/kubernetes/paths.js';
import { parseQuantity } from '../../shared/kubernetes/quantity.js';
import { parseProviderId } from '../../shared/model/instance.js';
import { readNodeRecord, writeNodeRecord } from '../../shared/model/record.js';
import { printable, shellWord } from '../../shared/printable.js';
import { resolveTargets } from '../../shared/targets/choice.js';
import { aCause, aNode, NOW, seconds } from '../support/builders.js';

const id = 'i-0123456789abcdef0';
const time = new Date(NOW);
const spot = events.spotWarningEvent(id, { time });

const text = JSON.stringify(spot);
const failedInvoke = JSON.stringify({ requestContext: { condition: 'RetriesExhausted' }, requestPayload: spot });
it.each([
  ["Lambda's SQS batch", { Records: [{ body: text }] }],
  ['aws sqs receive-message', { Messages: [{ Body: text }] }],
  ['one of its messages', { Body: text }],
  ["a failed invoke's dead letter", { Messages: [{ Body: failedInvoke }] }],
  ['SNS into SQS', { Records: [{ body: JSON.stringify({ Type: 'Notification', Message: text }) }] }],
  ['a quoted body', text],
])('unwraps %s', (_, wrapped) => {
  expect(parseEvents(wrapped)).toEqual([
    { kind: 'spot', instanceId: id, at: NOW, deadline: seconds(120), mayRestart: false },
  ]);
});

it("reads Health's dates, ARNs, pages and resolved entities", () => {
  const event = events.healthEvent([`arn:aws:ec2:us-east-1:123456789012:instance/${id}`, 'h-0123'], {
    time,
    startTime: time,
    entityStatus: 'RESOLVED',
    page: 2,
    totalPages: 2,
  });
  expect(event.detail.startTime).toBe('Mon, 04 Jan 2027 08:00:00 GMT');
  expect(parseEvents(event)).toMatchObject([{ kind: 'maintenance', instanceId: id, start: NOW, isOver: true }]);
  expect(parseEvents(events.healthEvent([id], { startTime: time, code: 'AMI_DEPRECATION' }))).toMatchObject([
    { kind: 'ignored' },
  ]);
});

it("takes a Capacity Reservation's own time, whatever shape its resources have", () => {
  const event = {
    ...events.capacityReservationEvent(id, { time, terminationTime: new Date(seconds(90)) }),
    resources: 'arn',
  };
  expect(parseEvents(event)).toMatchObject([{ kind: 'spot', deadline: seconds(90) }]);
});

it.each(['2027-01-04 08:00:00Z', '2027-01-04T09:00:00+0100', '2027-01-04T08:00:00.000+00:00'])(
  'reads the time %s',
  (written) => {
    expect(parseEvents({ ...spot, time: written })).toMatchObject([{ at: NOW }]);
  },
);

it('refuses a Health category that it does not know, instead of ignoring the event', () => {
  const event = events.healthEvent([id], { startTime: time, category: 'SCHEDULEDCHANGE' });
  expect(() => parseEvents(event)).toThrow('detail.eventTypeCategory must be scheduledChange');
});

it('reads durations strictly', () => {
  expect(['90s', '1h30m', '0s', '1.5h', '250ms'].map(parseDuration)).toEqual([90_000, 5_400_000, 0, 5_400_000, 250]);
  expect(['90', '', '-5m', '1x5m', '5 m', '5M', '366d', '1e3s'].map(parseDuration)).toEqual(Array(8).fill(undefined));
  expect([0, 59_600, 3_601_000, 90_000_000].map(formatDuration)).toEqual(['0s', '1m', '1h', '1d1h']);
});

it('reads quantities', () => {
  expect(['250m', '2', '1Gi', '1G', '1e3', '1E', 'lots'].map(parseQuantity)).toEqual([
    0.25,
    2,
    2 ** 30,
    1e9,
    1000,
    1e18,
    0,
  ]);
});

it('keeps text as text in paths, selectors and commands', () => {
  expect(pathOf('pods', { namespace: 'a/b', name: 'c?d#e' })).toBe('/api/v1/namespaces/a%2Fb/pods/c%3Fd%23e');
  for (const name of ['', '..']) expect(() => pathOf('nodes', { name })).toThrow('cannot be the name');
  expect([fieldIs('spec.nodeName', 'a,b=c'), shellWord("a'; reboot")]).toEqual([
    'spec.nodeName=a\\,b\\=c',
    "'a'\\''; reboot'",
  ]);
});

it.each([
  [{ action: 'drain' }, 'drain needs a target'],
  [{ action: 'finish', targets: ['a', 'b'] }, 'finish takes at most 1'],
  [{ action: 'undo', target: 'a', force: true }, 'undo does not take force'],
  [{ action: 'finish', target: 'a', takeover: true }, 'Did you mean "takeOver"?'],
  [{ action: 'drain', target: 'a', force: 'false' }, 'force must be of type boolean'],
  [{ action: 'terminate' }, 'action must be plan or drain'],
])('refuses the request %j', (request, message) => {
  expect(() => parseRequest(request)).toThrow(message);
});

describe('fuzzed, a parser gives a value or a plain error', () => {
  const RUNS = { seed: 20_270_104, numRuns: 1500 };
  const survives = (arbitrary, parse) =>
    fc.assert(
      fc.asyncProperty(arbitrary, async (input) => {
        try {
          await parse(input);
        } catch (error) {
          expect(error).toBeInstanceOf(BadInput);
        }
      }),
      RUNS,
    );
  const pathsIn = (value) =>
    typeof value === 'object' && value
      ? Object.entries(value).flatMap(([key, inner]) => [[key], ...pathsIn(inner).map((path) => [key, ...path])])
      : [];
  /** A sound value with one part replaced, which gets much further into a parser than noise does. */
  const mutantOf = (...samples) =>
    fc.constantFrom(...samples).chain((sample) =>
      fc
        .tuple(fc.constantFrom(...pathsIn(sample)), fc.option(fc.jsonValue({ maxDepth: 2 }), { nil: undefined }))
        .map(([path, junk]) => {
          const copy = structuredClone(sample);
          path.slice(0, -1).reduce((inner, key) => inner[key], copy)[path.at(-1)] = junk;
          return copy;
        }),
    );
  const anyText = fc.string({ unit: 'binary' });

  it('events', () => {
    const samples = [
      spot,
      events.lifecycleEvent({ instanceId: id }),
      events.healthEvent([id], { startTime: time, endTime: time }),
      events.capacityReservationEvent(id),
      { Records: [{ body: text }] },
    ];
    return survives(mutantOf(...samples), (event) => expect(JSON.stringify(parseEvents(event))).not.toContain('null'));
  });
  it('requests', () =>
    survives(mutantOf({ action: 'drain', targets: ['a'], force: true, deadline: '5m' }), parseRequest));
  it('configuration', () =>
    survives(mutantOf({ clusterName: 'a', mode: 'report', maxVoluntaryDrains: 1, stuckAfter: '1m' }), parseConfig));
  it('JSON', () => survives(anyText, (json) => parseJson(json, '')));
  it('YAML', () =>
    survives(fc.string({ unit: fc.constantFrom(...'a:-[]{}&*!|>"#%\n\t? ') }), async (yaml) =>
      parseConfig(await parseYaml(yaml, '')),
    ));
  it('targets', () => survives(anyText, (target) => resolveTargets([target], [{ node: aNode() }])));
  it('records', () => {
    const record = JSON.parse(
      writeNodeRecord({
        version: 1,
        uid: 'u',
        causes: [aCause('hook', { deadline: NOW })],
        cordon: { at: NOW, ours: true, chased: { o: ['p'] } },
      }),
    );
    return survives(mutantOf(record), (mutant) => {
      const read = readNodeRecord(JSON.stringify(mutant), 'u');
      expect(read.recordFault ?? readNodeRecord(writeNodeRecord(read.record), 'u').record).toEqual(
        read.recordFault ?? read.record,
      );
    });
  });
  it('durations, quantities, providerIDs and terminal text', () =>
    survives(fc.oneof(anyText, fc.stringMatching(/^[\d.eE+-]{0,12}[a-zA-Z]{0,2}$/)), (input) => {
      expect(
        [parseDuration(input) ?? 0, parseQuantity(input)].every((number) => Number.isFinite(number) && number >= 0),
      ).toBe(true);
      expect(parseProviderId(`aws:///${input}`).instanceId ?? 'i-0').toMatch(/^i-\w+$/);
      expect(printable(input)).not.toMatch(/\p{Cc}/u);
    }));
});
