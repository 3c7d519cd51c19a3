import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { Handlers } from '../sandbox/deployment/handlers.js';
import { executionName } from '../shared/aws/executions.js';
import { loadSettings } from '../shared/config/load.js';
import { parseEvents } from '../shared/events/parse.js';
import { hintEvent } from '../shared/events/types.js';
import { readMachineRecord, readNodeRecord, writeMachineRecord, writeNodeRecord } from '../shared/model/record.js';
import { storeTask, taskSchema } from '../shared/model/task.js';
import { blockedBy, DIST, stopAt } from './support/cli.js';
import { useSandbox } from './support/sandbox.js';
import { timingsEnv } from './support/timings.js';

const loadConfig = async (path, cluster = undefined) => (await loadSettings(path, { cluster })).config;
const world = await useSandbox({ openshift: true });
const { sandbox, aws, api, add, nodes, openshift, cli } = world;

const path = (name) => new URL(`fixtures/v1/${name}`, import.meta.url).pathname;
const fixture = (name) => JSON.parse(readFileSync(path(`${name}.json`), 'utf8'));

describe('what version 1 stored opens whole', () => {
  it.each([
    ['node-record', readNodeRecord, writeNodeRecord],
    ['machine-record', readMachineRecord, writeMachineRecord],
  ])('%s', (name, read, write) => {
    const stored = fixture(name);
    expect(JSON.parse(write(read(JSON.stringify(stored), stored.uid).record))).toEqual(stored);
  });

  it("an execution's input, and its name", () => {
    const { job } = fixture('execution-input');
    expect(storeTask(taskSchema.parse(job))).toEqual(job);
    expect(executionName(taskSchema.parse(job), 2)).toMatchInlineSnapshot(`"i-0123456789abcdef0-hook-4d1013c7-2"`);
  });

  it("a sweep's event", () => {
    const event = fixture('sweep-event');
    const [{ hint, cluster }] = parseEvents(event);
    expect(hintEvent(hint, cluster)).toEqual({
      source: event.source,
      type: event['detail-type'],
      detail: event.detail,
    });
  });

  it('configuration files', async () => {
    expect(await loadConfig(path('config.yaml'))).toMatchObject({
      clusterName: 'prod-x7k2p',
      mode: 'enforce',
      hookName: 'drain-hook',
      maxDrainTime: 5_400_000,
      volumeDetachTimeout: 90_000,
      stuckAfter: 120_000,
      overdueAfter: 30_000,
      takeOverAfter: 300_000,
      maxVoluntaryDrains: { amount: 25, isPercent: true },
      maintenanceLead: 86_400_000,
      rebalance: 'drain',
      rebalanceHold: 1_800_000,
      loadBalancerDelay: 500,
    });
    expect(await loadConfig(path('clusters.yaml'), 'batch')).toMatchObject({
      rebalance: 'drain',
      maxDrainTime: 1_800_000,
    });
  });

  it('and a drain that it began is carried on, without its --force until a person repeats that', async () => {
    const [node] = await nodes.addMany(2, { cordoned: true });
    await Promise.all([add.pod({ name: 'bare', on: node.name, bare: true }), add.pod({ name: 'app', on: node.name })]);
    const record = { ...fixture('node-record'), uid: node.uid };
    record.causes = record.causes.filter(({ kind }) => kind === 'manual');
    record.cordon = { at: '2026-01-01T00:00:00.000Z', ours: true };
    await api.patch('nodes', node.name, { metadata: { annotations: { 'drainward/record': JSON.stringify(record) } } });
    await stopAt(world.start(['sweep']), 'not sealed', blockedBy('bare-pod'), 'gone: pod/default/app');
    expect(await cli(['drain', node.name, '--force'])).toExitWith(0);
    expect(await world.podsOn(node)).toEqual([]);
  });
});

/** The values that programs go by. Names, times and wording may differ, and fields may be added. */
const FIXED = [
  'kind',
  'outcome',
  'cause',
  'state',
  'action',
  'status',
  'mode',
  'flavour',
  'mcoAffinity',
  'source',
  'detail-type',
];

function shapeOf(value, key = '') {
  if (Array.isArray(value)) return expect.arrayContaining(value.map((item) => shapeOf(item)));
  if (typeof value === 'object')
    return expect.objectContaining(
      Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, shapeOf(inner, name)])),
    );
  return typeof value === 'string' && !FIXED.includes(key) ? expect.any(String) : value;
}

it('prints and announces all that version 1 did', async () => {
  const [node] = await Promise.all([
    nodes.add({ name: 'worker-a' }),
    nodes.add({ allocatable: { cpu: '1' } }),
    openshift.describe(),
  ]);
  await Promise.all([
    add.daemonSet({ name: 'agent' }),
    add.pod({
      name: 'db',
      on: node.name,
      requests: { cpu: '2' },
      spec: { volumes: [{ name: 'cache', emptyDir: {} }] },
    }),
    openshift.addMachine({ node }).then((name) => openshift.deleteMachine(name)),
  ]);
  await add.budget({ name: 'db', minAvailable: 1 });
  const json = async (...args) => (await cli([...args, '--json'])).json;
  // With no time to wait, a command looks once and reports that it is blocked.
  const reports = {
    error: await json('drain', 'worker-x'),
    doctor: await json('doctor'),
    plan: await json('plan', node.name, '--deadline', '1h'),
    drain: await json('drain', node.name, '--timeout', '0s'),
    status: await json('status'),
    sweep: await json('sweep', '--timeout', '0s'),
    undo: await json('undo', node.name),
  };

  // Nor does such a sweep have time to change anything, so its list of changes is taken from the next.
  reports.sweep.changes = (await json('sweep')).changes;

  const handlers = new Handlers(sandbox, DIST, { env: timingsEnv() });
  world.onCleanup(() => handlers.stop());
  reports.invoke = await handlers.intake.invoke({ action: 'drain', target: node.name });
  await expect.poll(() => aws.putEvents).toHaveLength(2);
  await api.delete('poddisruptionbudgets', 'db');
  await handlers.settle();
  aws.secrets.set('drainward/sandbox', '{}');
  await handlers.step.stop();
  await handlers.step.invoke(JSON.parse(aws.executions[0].input));
  reports.events = aws.putEvents.map(({ source, detail, ...event }) => ({
    source,
    'detail-type': event['detail-type'],
    detail,
  }));

  expect(reports).toEqual(shapeOf(fixture('output')));
});
