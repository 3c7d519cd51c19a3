import { expect, it } from 'vitest';
import { spotWarningEvent } from '../../sandbox/aws/events.js';
import { isAtLeast } from '../../sandbox/programs/versions.js';
import { outcomeEvent } from '../../shared/events/outcome.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { secondsAgo, useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, byHand: true });
const { sandbox, api, add, nodes, openshift, cli, handle } = world;

const NO_COST = 'nothing was overridden, cut short or lost';
const history = async (...args) => (await cli(['history', ...args, '--json'])).json.history;
const costsIn = ({ costs }) => costs.map(({ kind, object }) => `${kind} ${object}`);
const isTrouble = (result) =>
  outcomeEvent('completed', result, { cluster: 'sandbox', now: 0, isOver: true }).detail.needsAttention;

it('names the outage when a Spot warning takes a lone replica, with its length if it has ended', async () => {
  const [node, other] = await nodes.addMany(2);
  await Promise.all([
    add.deployment({ name: 'quick', on: node.name, startMs: 200 }),
    add.pod({ name: 'lingers', on: node.name, stopMs: 2000, spec: { restartPolicy: 'Never' } }),
    add.pod({ name: 'primary', on: node.name, labels: { role: 'primary' }, owner: { name: 'db', uid: 'db' } }),
    add.pod({ name: 'standby', on: other.name, owner: { name: 'db', uid: 'db' } }),
    add.service('quick'),
    add.service('writes', { role: 'primary' }),
  ]);
  await expect
    .poll(async () =>
      (await api.list('endpointslices'))
        .flatMap(({ endpoints }) => endpoints ?? [])
        .filter(({ targetRef }) => targetRef),
    )
    .toHaveLength(2);

  const [result] = (await handle(spotWarningEvent(node.instanceId), '--json')).json.results;
  expect(costsIn(result.account).sort()).toEqual(['outage deployment/default/quick', 'outage service/default/writes']);
  expect(isTrouble(result)).toBe(true);
  const { stdout } = await cli(['history']);
  expect(stdout).toMatch(
    /deployment\/default\/quick had no Ready pod, and nor had service\/default\/quick, for about \d+s/,
  );
  expect(stdout).toContain('service/default/writes had no Ready pod, and none was Ready yet');
});

it('says that nothing was lost when a budget, a surge or another replica kept every workload up', async () => {
  const [node, other] = await nodes.addMany(2);
  await Promise.all([
    add.deployment({ name: 'turns', replicas: 2, on: node.name, annotations: { 'drainward/surge': 'false' } }),
    add.deployment({ name: 'surged', on: node.name }),
    ...[node, other].map(({ name }) => add.pod({ name: `on-${name}`, on: name, owner: { name: 'pair', uid: 'pair' } })),
    add.service('turns'),
  ]);
  await add.budget({ name: 'turns', minAvailable: 1 });
  const run = await cli(['drain', node.name, '--surge']);
  expect(run.stdout).toContain(NO_COST);
  expect(isTrouble({ ...(await history())[0], account: (await history())[0], blockers: [], notes: [] })).toBe(false);
});

it("counts the pods that a pool's last node leaves Pending", async () => {
  const [node] = await Promise.all([nodes.add({ labels: { pool: 'gpu' } }), nodes.add()]);
  const spec = { nodeSelector: { pool: 'gpu' } };
  await Promise.all([add.deployment({ name: 'model', replicas: 9, spec }), add.statefulSet({ name: 'db', spec })]);
  expect((await cli(['check', node.name])).stdout).toContain('may fit nowhere else');
  const { stdout } = await cli(['drain', node.name]);
  expect(stdout).toMatch(/cost: deployment\/default\/model had 9 pods left without a node: Unschedulable/);
  expect(stdout).toMatch(/cost: statefulset\/default\/db had 1 pod left without a node/);
});

it('counts a shorter grace only for a pod that needed more', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'needs-more', on: node.name, grace: 600, stopMs: 600_000, spec: { restartPolicy: 'Never' } });
  await handle(spotWarningEvent(node.instanceId, { time: secondsAgo(118) }));
  const other = await nodes.add();
  await add.pod({ name: 'stops-at-once', on: other.name, grace: 600, spec: { restartPolicy: 'Never' } });
  await handle(spotWarningEvent(other.instanceId));
  expect((await history()).map(costsIn)).toEqual([[], ['grace-cut pod/default/needs-more']]);
});

it('records the budget and the outage of a skipped pod that finish --force leaves to end with its instance', async () => {
  const [node] = await nodes.addMany(2);
  await add.pod({ name: 'ledger', on: node.name, annotations: { 'drainward/skip': 'true' } });
  await add.budget({ name: 'ledger', minAvailable: 1 });
  const machine = await openshift.addMachine({ node });
  await openshift.deleteMachine(machine);
  expect(await cli(['finish', machine, '--force', '--take-over'])).toExitWith(0);
  expect(costsIn((await history())[0])).toEqual(
    expect.arrayContaining(['outage widget/default/ledger', 'budget-overridden pod/default/ledger']),
  );
});

it('does not say that nothing was lost if it could not look, or was killed first', async () => {
  const [blind, killed] = await nodes.addMany(3);
  await Promise.all(
    [blind, killed].map(({ name }) => add.pod({ name, on: name, stopMs: 2500, spec: { restartPolicy: 'Never' } })),
  );
  const isLook = ({ path }) => path.includes('/endpointslices');
  const { options } = await world.through((request) => (isLook(request) ? '403' : undefined));
  expect((await cli(['drain', blind.name], options)).stdout).toMatch(
    /cost: \S+ has lost pods, and .* is not fully known: .*403/,
  );

  // The finalizer keeps the drain from ending before it is killed.
  const hold = (finalizers) => world.api.patch('pods', `default/${killed.name}`, { metadata: { finalizers } });
  await hold(['example.com/hold']);
  const run = world.start(['drain', killed.name]);
  await expect.poll(async () => (await history(killed.name))[0]?.costs.length).toBe(1);
  run.child.kill('SIGKILL');
  await run.done;
  await hold(null);
  const [{ account }] = (await cli(['sweep', '--json'])).json.results;
  expect(costsIn(account)).toEqual([`unknown ${killed.name}`]);
});

it('keeps the reason and who asked, and shows them as text', async () => {
  const [node, silent] = await Promise.all([nodes.add(), nodes.add({ instance: { group: undefined } }), nodes.add()]);
  await add.pod({ name: 'held', on: node.name });
  await Promise.all([add.budget({ name: 'held', minAvailable: 1 }), add.statefulSet({ name: 'db', on: silent.name })]);
  const by = isAtLeast(28) ? 'system:serviceaccount:default:on-call' : 'ana';
  const asAna = { env: { USER: 'ana' } };
  expect(await cli(['drain', node.name, '--reason', ' '])).toExitWith(2);
  await stopAt(
    world.start(['drain', node.name, '--reason', 'new \u001b[2Jkernel'], asAna),
    blockedBy('budget'),
    async () => (await history()).length > 0,
  );
  await sandbox.kubelets.setHealth(silent.name, 'silent');
  expect(await cli(['fence', silent.name, '--reason', 'frozen'], asAna)).toExitWith(0);
  await cli(['pause', '--reason', 'INC-7'], asAna);

  const [status, past] = [(await cli(['status'])).stdout, (await cli(['history'])).stdout];
  for (const reason of ['new \\u001b[2Jkernel', 'frozen', 'INC-7'])
    for (const text of [status, past]) expect(text).toContain(`by ${by}: "${reason}"`);
  await cli(['resume']);
  expect((await history())[0]).toMatchObject({ target: 'cluster', causes: ['pause'], outcome: 'resumed' });
  expect((await cli(['status'])).stdout).not.toContain('INC-7');
});
