import { expect, it } from 'vitest';
import { podTemplate, preferring } from '../../sandbox/builders/pod-template.js';
import { stageStuckMachine } from '../../sandbox/incidents/stuck-machine.js';
import { waitFor } from '../../sandbox/wait.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true, byHand: true });
const { sandbox, add, nodes, api, cli, openshift } = world;

it('the ClusterRole for people grants nothing that the commands by hand do not use', async () => {
  world.configure({ overdueAfter: '1s' });
  const { machine } = await stageStuckMachine(sandbox, { size: 3 });
  openshift.machineController.stop();
  const roomy = { allocatable: { cpu: '1000' } };
  const [rolled, [surged, forced]] = await Promise.all([nodes.add(roomy), nodes.addMany(2)]);
  await add.csiPlugin();
  const big = { on: rolled.name, requests: { cpu: '300' } };

  const template = preferring(rolled.name, podTemplate({ name: 'plain', ...big }));
  await Promise.all([
    add.deployment({ name: 'lone', on: surged.name, startMs: 500 }),
    add.statefulSet({ name: 'data', on: surged.name, claims: [await add.claim()] }),
    add.deployment({ name: 'web', ...big }),
    add.statefulSet({ name: 'db', ...big }),
    api.create('replicasets', {
      metadata: { name: 'plain' },
      spec: { selector: { matchLabels: { app: 'plain' } }, template },
    }),
    add.pod({ name: 'held', on: forced.name }),
  ]);
  await add.budget({ name: 'held', minAvailable: 1 });

  await expect.poll(() => add.podsOf('plain')[0]?.status.phase).toBe('Running');
  // The sweep leaves a note for the MCO, which `finish` takes off.
  expect((await cli(['sweep'])).text).toContain('wrote the note');
  const before = (await world.requests()).length;

  expect(await cli(['check'])).toExitWith(3);
  const hasUsed = async (wanted) =>
    (await world.requests()).slice(before).some((it) => `${it.verb} ${it.resource}` === wanted);
  // A roll reads the owners of the moved pods only when those are slow to return.
  const makeRoomOnceRead = async () => {
    for (const owner of ['deployments', 'statefulsets', 'replicasets']) await waitFor(() => hasUsed(`list ${owner}`));
    await nodes.add(roomy);
  };
  const [, ...runs] = await Promise.all([
    makeRoomOnceRead(),
    cli(['plan', surged.name]).then(() => cli(['drain', surged.name, '--surge'])),
    cli(['roll', rolled.name]),
    stopAt(world.start(['drain', forced.name]), blockedBy('budget')).then(() => cli(['drain', forced.name, '--force'])),
    cli(['finish', machine, '--take-over']),
  ]);
  for (const run of runs) expect(run).toExitWith(0);
  for (const command of ['pause', 'resume', 'status']) expect(await cli([command])).toExitWith(0);

  // Only a roll that cannot ask AWS looks for a heartbeat.
  const env = { AWS_ACCESS_KEY_ID: '', AWS_SECRET_ACCESS_KEY: '' };
  const blind = world.start(['roll', forced.name, '--exec', 'true'], { env });
  await expect.poll(() => blind.text).toContain('AWS cannot be asked');

  const used = (await world.requests())
    .slice(before)
    .filter(({ code }) => code !== 403)
    .map(({ verb, resource, subresource }) => `${verb} ${resource}${subresource ? `/${subresource}` : ''}`);
  const { rules } = await api.get('clusterroles', 'drainward-operator');
  const granted = rules.flatMap(({ verbs, resources }) => verbs.map((verb) => `${verb} ${resources[0]}`));
  // Only an old release grants this one, for a dead instance's volumes. The tests of releases show its use.
  expect(granted.filter((right) => !used.includes(right))).toEqual([]);
  expect((await sandbox.kubectl(['get', 'secrets', '-A'], { as: world.person })).stderr).toContain('forbidden');
});
