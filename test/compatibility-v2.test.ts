import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import * as z from 'zod';
import { CLUSTER_TAGS } from '../sandbox/builders/nodes.js';
import { Handlers } from '../sandbox/deployment/handlers.js';
import { executionName } from '../shared/aws/executions.js';
import { readState } from '../shared/kubernetes/read.js';
import { readMachineRecord, readNodeRecord, writeMachineRecord, writeNodeRecord } from '../shared/model/record.js';
import { rollSchema } from '../shared/model/roll.js';
import { storeTask, taskSchema } from '../shared/model/task.js';
import { DIST } from './support/cli.js';
import { EXCLUSION, useSandbox } from './support/sandbox.js';

const world = await useSandbox({ installed: false });
const { sandbox, aws, api, add, nodes, cli } = world;

const textOf = (name) => readFileSync(new URL(`fixtures/v2/${name}.json`, import.meta.url), 'utf8');
const fixture = (name) => JSON.parse(textOf(name));
const recordOf = ({ metadata }) => metadata.annotations['drainward/record'];

/** Reads fixtures as if `then` were now, and with this cluster's ids in place of those that they were stored with. */
function replaying(then, ids) {
  const shift = Math.floor((Date.now() - Date.parse(then)) / 1000) * 1000;
  const moved = (time) => {
    const text = new Date(Date.parse(time) + shift).toISOString();
    return time.includes('.') ? text : text.replace('.000', '');
  };
  return (name) =>
    JSON.parse(
      ids.reduce((text, [old, id]) => text.replaceAll(old, id), textOf(name).replace(/[\d-]{10}T[\d:.]+Z/g, moved)),
    );
}

/** The API server notes who has set a cordon, and that release wrote as `drainward`. */
const putMarks = ({ metadata: { name, annotations, labels }, spec: { unschedulable } }) =>
  api.request(
    'PATCH',
    `/api/v1/nodes/${name}?fieldManager=drainward`,
    { metadata: { annotations, labels }, spec: { unschedulable } },
    'application/merge-patch+json',
  );
const putConfigMap = ({ metadata: { name, namespace, labels, annotations }, data }) =>
  api.create('configmaps', { metadata: { name, namespace, labels, annotations }, data });

describe('what version 2 stored opens whole', () => {
  it.each(['manual', 'safe-drain', 'fence', 'machine-deletion', 'spot', 'hook', 'maintenance', 'roll', 'execution'])(
    "a Node's record: %s",
    (name) => {
      const node = fixture(`node-${name}`);
      const { record } = readNodeRecord(recordOf(node), node.metadata.uid);
      expect(JSON.parse(writeNodeRecord(record))).toEqual(JSON.parse(recordOf(node)));
    },
  );

  it("a Machine's record", () => {
    const machine = fixture('machine');
    const { record } = readMachineRecord(recordOf(machine), machine.metadata.uid);
    expect(JSON.parse(writeMachineRecord(record))).toEqual(JSON.parse(recordOf(machine)));
  });

  it('the pause and the places', () => {
    expect(readState(fixture('state'))).toMatchObject({
      pausedAt: Date.parse('2026-12-31T02:02:00Z'),
      places: [fixture('node-maintenance').metadata.uid],
    });
  });

  it("a roll's progress", () => {
    const [stored] = Object.values(fixture('rolls').data).map((text) => JSON.parse(text));
    expect(z.encode(rollSchema, rollSchema.parse(stored))).toEqual(stored);
  });

  it.each(['execution-input', 'step-output'])("an execution's task, and its name: %s", (name) => {
    const { job } = fixture(name);
    expect(storeTask(taskSchema.parse(job))).toEqual(job);
    expect(executionName(taskSchema.parse(job), 1)).toBe('i-4c206aafe4a3bf198-hook-5005628c');
  });

  it('the history, which keeps its accounts when another is added', async () => {
    const [[node]] = await Promise.all([nodes.addMany(2), putConfigMap(fixture('history'))]);
    expect(await cli(['drain', node.name])).toExitWith(0);
    const { history } = (await cli(['history', '--json'])).json;
    expect(history.filter(({ target }) => target !== node.name)).toEqual(fixture('history-output').history);
  });
});

describe('what version 2 began is carried on', () => {
  it('a roll goes on with the node at which it stopped', async () => {
    const pool = await Promise.all(['a', 'b', 'c'].map((letter) => nodes.add({ name: `worker-${letter}` })));
    await add.deployment({ name: 'web', on: 'worker-a' });
    const { updatedAt, left } = JSON.parse(Object.values(fixture('rolls').data)[0]);
    const ids = left.flatMap((turn, at) => ['uid', 'instanceId'].map((key) => [turn[key], pool[at + 1][key]]));
    const stored = replaying(updatedAt, ids);
    await Promise.all([putConfigMap(stored('rolls')), putMarks(stored('node-roll'))]);

    const command = 'echo "treating $DRAINWARD_NODE"; test "$DRAINWARD_NODE" != "$BROKEN"';
    const run = await cli(['roll', 'worker-a', 'worker-b', 'worker-c', '--exec', command]);
    expect(run).toExitWith(0);
    expect(run.stdout.match(/(?<=\| treating )\S+/g)).toEqual(['worker-b', 'worker-c']);
    expect(run.stdout).toContain('3 of 3 nodes done.');
    expect(await Promise.all(pool.map(world.isCordoned))).toEqual([false, false, false]);
  });

  it.each([
    ['undo', ['undo', 'worker-a']],
    ['a sweep, once its drain has gone', ['sweep']],
  ])('a surged pod is put back by %s', async (_, args) => {
    const [node] = await Promise.all([nodes.add({ name: 'worker-a' }), nodes.add({ allocatable: { cpu: '1' } })]);
    const [{ metadata: before }] = await add.deployment({ name: 'web', on: node.name, requests: { cpu: '2' } });
    const old = fixture('surged-pod').metadata;
    const stored = replaying(old.annotations['drainward/detached-at'], [
      [old.annotations['drainward/hash'], before.labels['pod-template-hash']],
      [old.ownerReferences[0].uid, before.ownerReferences[0].uid],
      [fixture('node-manual').metadata.uid, node.uid],
    ]);
    // Either way the node is cordoned, so that the replacement has nowhere to start.
    if (args[0] === 'undo') await putMarks(stored('node-manual'));
    else await api.patch('nodes', node.name, { spec: { unschedulable: true } });
    const { annotations, ownerReferences } = stored('surged-pod').metadata;
    const labels = { 'pod-template-hash': null };
    await api.patch('pods', `default/${before.name}`, { metadata: { annotations, ownerReferences, labels } });
    await expect.poll(() => add.podsOf('web')).toHaveLength(2);

    expect(await cli(args)).toExitWith(0);
    const { metadata } = await api.get('pods', `default/${before.name}`);
    expect([metadata.labels, metadata.annotations, metadata.ownerReferences]).toEqual([
      before.labels,
      before.annotations,
      before.ownerReferences,
    ]);
  });

  it.each(['execution-input', 'step-output'])(
    'an execution drains the node and completes its hook: %s',
    async (name) => {
      const { job } = fixture(name);
      const ids = [];
      const replay = replaying(job.since, ids);
      const launchTime = new Date(replay(name).job.occurrence);
      aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS, hooks: [{ name: 'drainward' }, { name: 'other' }] });
      const [node] = await Promise.all([
        nodes.add({ name: 'worker-a', instance: { id: job.instanceId, launchTime } }),
        nodes.add(),
      ]);
      ids.push([job.node.uid, node.uid]);
      await add.pod({ name: 'ledger', on: node.name });
      aws.scaleIn(node.instanceId);
      await putMarks(replay('node-execution'));
      const handlers = new Handlers(sandbox, DIST);
      world.onCleanup(() => handlers.stop());

      let output = replay(name);
      do output = await handlers.step.invoke(output);
      while (!output.done);
      const costs = [{ kind: 'outage', object: 'widget/default/ledger' }, ...replay(name).job.account.costs];
      expect(output.job.account).toMatchObject({ id: job.account.id, costs });
      expect([await world.podsOn(node), (await world.read(node)).metadata.labels[EXCLUSION]]).toEqual([
        [],
        'drainward',
      ]);
      expect(aws.instance(node.instanceId).openActions.map(({ hook }) => hook)).toEqual(['other']);
    },
  );
});
