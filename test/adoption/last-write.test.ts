import { expect, it } from 'vitest';
import { CLUSTER_TAGS } from '../../sandbox/builders/nodes.js';
import { Handlers } from '../../sandbox/deployment/handlers.js';
import { lastPart } from '../../shared/history/last-write.js';
import { accountsIn } from '../../shared/history/pure/merge.js';
import { changeFor } from '../../shared/history/pure/storing.js';
import { DIST } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox();
const { sandbox, aws, add, nodes, cli } = world;

const outcomes = async () => (await cli(['history', '--json'])).json.history.map(({ outcome }) => outcome);
const isHistoryWrite = ({ kind, path, body }) => kind === 'write' && `${path} ${body}`.includes('drainward-history');

it.each(['500', 'hang'])('a hook is completed while the history answers %s, and the account follows', async (fault) => {
  aws.addGroup({ name: 'workers', tags: CLUSTER_TAGS, hooks: [{ name: 'drainward' }, { name: 'other' }] });
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'cache', on: node.name, spec: { volumes: [{ name: 'scratch', emptyDir: {} }] } });
  const { proxies } = await world.through((request) => (isHistoryWrite(request) ? fault : undefined));
  const handlers = new Handlers(sandbox, DIST, { server: proxies.cluster.url, runsSteps: false });
  world.onCleanup(() => handlers.stop());
  await handlers.intake.invoke(aws.scaleIn(node.instanceId)[0]);
  let work = JSON.parse(aws.executions[0].input);
  while (!work.done) work = await handlers.step.invoke(work);
  expect([work.outcome, world.calls('CompleteLifecycleAction').length, await outcomes()]).toEqual(['released', 1, []]);
  expect(aws.executions.length).toBeGreaterThan(1);

  let storing = JSON.parse(aws.executions.at(-1).input);
  const goesOn = async () => {
    storing = await handlers.step.invoke(storing);
    return !storing.done;
  };
  proxies.cluster.decide = (request) => (isHistoryWrite(request) ? '500' : undefined);
  expect([await goesOn(), await goesOn()]).toEqual([true, true]);
  proxies.cluster.decide = () => undefined;
  await cli(['pause']);
  expect([await goesOn(), await outcomes()]).toEqual([true, []]);
  await cli(['resume']);
  expect(await goesOn()).toBe(false);
  expect((await cli(['history', '--json'])).json.history).toEqual([work.job.account]);
  expect(work.job.account).toMatchObject({
    outcome: 'released',
    costs: [{ kind: 'outage' }, { kind: 'empty-dir-lost' }],
  });
});

it.each(['500', 'reset'])('a command writes the outcome again after a %s', async (fault) => {
  const [node] = await nodes.addMany(2);
  let failures = 0;
  const { options } = await world.through((request) =>
    isHistoryWrite(request) && request.body.includes('outcome') && failures++ < 2 ? fault : undefined,
  );
  const run = await cli(['drain', node.name], options);
  expect([run.status, await outcomes()]).toEqual([0, ['drained']]);
  expect(Object.keys((await world.api.get('configmaps', 'kube-system/drainward-history')).data)).toHaveLength(1);
});

it("two runners that end together keep each other's last part", () => {
  const at = new Date(0).toISOString();
  const begun = { version: 1, id: 'a', target: 'a', causes: [], startedAt: at, stages: [], blockers: [], costs: [] };
  const read = ['a.hook', 'a.spot'].map((key) => ({ key, bytes: 1, account: begun }));
  const changes = [
    { replaces: 'a.hook', account: { ...begun, causes: ['hook'], outcome: 'drained', endedAt: at } },
    { replaces: 'a.spot', account: { ...begun, causes: ['spot'] } },
  ].map((unstored) => changeFor([lastPart(unstored)], read));
  const data = new Map(read.map(({ key, account }) => [key, account]));
  for (const { put, forget } of changes) {
    for (const key of forget) data.delete(key);
    for (const [key, account] of put) data.set(key, account);
  }
  expect(accountsIn([...data].map(([key, account]) => ({ key, account })))).toMatchObject([
    { causes: ['hook', 'spot'], outcome: 'drained' },
  ]);
});
