import { expect, it } from 'vitest';
import { POOL, rollTools } from '../support/rolls.js';
import { useSandbox } from '../support/sandbox.js';
import { useStacks } from '../support/stack.js';
import { useTimings } from '../support/timings.js';

const world = await useSandbox({ installed: { remoteRolls: true } });
const { sandbox, aws, api, add, isCordoned } = world;
const { addPool, stored, rebooted } = rollTools(world);
const deploy = await useStacks(world);

const KEY = { remoteRolls: true };
const startRemote = (...args) =>
  world.start([...args, '--remote', '--cluster', 'sandbox'], { env: { KUBECONFIG: '/nonexistent' } });
const remote = (...args) => startRemote(...args).done;
const eventsOfRoll = () =>
  aws.putEvents
    .filter(({ source, detail }) => source === 'drainward.outcome' && detail.target.startsWith('roll/'))
    .map((event) => `${event['detail-type'].replace('Remediation ', '')} ${event.detail.outcome}`);
const executionsOfRoll = () => aws.executions.filter(({ name }) => name.startsWith('roll-'));

it('finishes a roll whose command was killed, through a restart of the functions and a lost execution', async () => {
  useTimings({ rollAnnouncesAfter: 600_000 });
  const stack = deploy(KEY);
  const pool = await addPool(3);
  await add.deployment({ name: 'web', replicas: 3 });
  await add.pod({ name: 'bare', on: pool[1].name, bare: true });
  const first = startRemote('roll', ...POOL, '--reboot');
  await expect.poll(() => first.text).toContain('this command can be closed');
  first.child.kill('SIGKILL');
  await expect.poll(() => isCordoned(pool[1]), { timeout: 60_000 }).toBe(true);
  expect((await remote('status')).stdout).toMatch(/1 of 3 nodes done.*The functions carry it on/s);

  for (const execution of aws.executions)
    execution.status = execution.status === 'RUNNING' ? 'ABORTED' : execution.status;
  await Promise.all([...stack.functions.values()].map((host) => host.stop()));
  await stack.tick();
  expect(executionsOfRoll().map(({ status }) => status)).toEqual(['ABORTED', 'RUNNING']);
  const again = startRemote('roll', ...POOL, '--reboot');
  await expect.poll(() => again.text).toContain('pod/default/bare has no controller');
  await api.delete('pods', 'default/bare');

  expect(await again.done).toExitWith(0);
  expect(again.stdout).toContain('is done: 3 of 3 nodes done');
  await stack.settle();
  expect([rebooted(), await stored()]).toEqual([pool.map(({ instanceId }) => instanceId), {}]);
  expect([eventsOfRoll(), executionsOfRoll().length]).toEqual([['Started started', 'Completed rolled'], 2]);
});

it('announces a wait that lasts, and can be cancelled without a kubeconfig', async () => {
  const stack = deploy(KEY);
  const pool = await addPool(2);
  await add.daemonSet({ name: 'ingress' });
  await api.patch('pods', sandbox.view.podsOn(pool[0].name)[0].metadata.name, {
    metadata: { annotations: { 'sandbox/start-ms': '600000' } },
  });
  await stack.host('intake').invoke({ action: 'roll', selector: 'pool=a', reboot: true });
  await expect.poll(eventsOfRoll, { timeout: 60_000 }).toEqual(['Started started', 'Blocked blocked']);
  expect(stack.messages.at(-1)).toContain('still lacks a Ready pod of daemonset/default/ingress');

  const [{ cancel }] = (await remote('status', '--json')).json.status.rolls;
  expect(cancel).toBe('drainward roll -l pool=a --cancel --cluster sandbox --remote');
  expect(await remote('roll', ...POOL, '--cancel')).toExitWith(0);
  await stack.settle();
  expect([await stored(), rebooted().length, eventsOfRoll().length]).toEqual([{}, 1, 3]);
});

it('is refused without the key, and changes nothing', async () => {
  deploy();
  await addPool(2);
  const run = await remote('roll', ...POOL, '--reboot');
  expect(run).toExitWith(4);
  expect(run.stderr).toContain('Set remoteRolls: true');
  expect([await world.writes(), aws.executions]).toEqual([[], []]);
});

it("may not reboot another cluster's instance", async () => {
  const stack = deploy(KEY);
  await addPool(2, { instance: { tags: { 'kubernetes.io/cluster/other': 'owned' } } });
  expect((await remote('roll', ...POOL, '--reboot')).status).toBe(1);
  expect([stack.denied.splice(0).map(({ action }) => action), await world.writes()]).toEqual([['RebootInstances'], []]);
});

it('leaves a roll to the person who takes it over, and does not call it cancelled', async () => {
  const stack = deploy(KEY);
  const [first] = await addPool(2);
  await stack.host('intake').invoke({ action: 'roll', selector: 'pool=a', reboot: true, delay: '1h' });
  await expect.poll(async () => JSON.stringify(await stored())).toContain('lastDoneAt');
  const byHand = world.start(['roll', ...POOL, '--reboot', '--delay', '1h'], { as: 'drainward' });
  await expect.poll(() => byHand.text).toContain('1 of 2 nodes done');
  await stack.settle();
  expect([eventsOfRoll().at(-1), rebooted()]).toEqual(['Completed nothing', [first.instanceId]]);
});
