import { expect, it } from 'vitest';
import { crashAt } from '../../sandbox/faults/plans.js';
import { blockedBy, stopAt } from '../support/cli.js';
import { useSandbox } from '../support/sandbox.js';

const world = await useSandbox({ openshift: true });
const { sandbox, add, nodes, openshift, cli, configure, writes, podsOn, isCordoned } = world;

const tainted = (key) => ({ taints: [{ key, value: 'true', effect: 'NoSchedule' }] });

it('last-usable-node: Fargate and tainted nodes are no home for ordinary pods', async () => {
  const [node, dedicated] = await Promise.all([
    nodes.add(),
    nodes.add(tainted('gpu')),
    nodes.add(tainted('infra')),
    nodes.add({ instance: false, labels: { 'eks.amazonaws.com/compute-type': 'fargate' } }),
  ]);
  expect(await cli(['drain', node.name])).toExitWith(4);
  expect(await writes()).toEqual([]);
  expect(await cli(['drain', dedicated.name])).toExitWith(0);
});

it('last-node-race: of two drains that both saw the other node in service, one backs out', async () => {
  const pair = await nodes.addMany(2);
  await Promise.all(pair.map(({ name }) => add.pod({ name: `on-${name}`, on: name })));
  const held = [];
  const { options } = await world.through(({ method }) => {
    if (method !== 'PATCH' || held.length === 2) return undefined;
    return new Promise((release) => {
      if (held.push(release) === 2) for (const each of held) each(undefined);
    });
  });
  const runs = await Promise.all(pair.map(({ name }) => cli(['drain', name], options)));

  expect(runs.map(({ status }) => status).sort()).toEqual([0, 4]);
  const kept = pair[runs.findIndex(({ status }) => status === 4)];
  expect([await podsOn(kept), await isCordoned(kept), await world.record(kept)]).toEqual([
    [`on-${kept.name}`],
    false,
    null,
  ]);
});

it('silent-machines: skipping the drain of a silent but running node takes a place, unless a person asks', async () => {
  configure({ stuckAfter: '0s', maxVoluntaryDrains: 2 });
  const [[, ...silent]] = await Promise.all([nodes.addMany(7), openshift.describe()]);
  const machines = await Promise.all(silent.map((node) => openshift.addMachine({ node })));
  await Promise.all(silent.map(({ name }) => sandbox.kubelets.setHealth(name, 'silent')));
  await Promise.all(machines.map((name) => openshift.deleteMachine(name)));
  const waiting = () =>
    machines.filter(
      (name) => !openshift.machine(name)?.metadata.annotations?.['machine.openshift.io/exclude-node-draining'],
    );

  await stopAt(world.start(['sweep']), blockedBy('no-place', 4), blockedBy('machine-controller', 2));
  expect(waiting()).toHaveLength(4);
  await stopAt(world.start(['finish', waiting()[0]]), blockedBy('machine-controller'));
  expect(waiting()).toHaveLength(3);
});

it('takes the cordon of the last node back in a sweep, when the drain that lost the race died first', async () => {
  const [node, other] = await nodes.addMany(2);
  await add.pod({ name: 'app', on: node.name });
  const crash = crashAt(1, 'after');
  const { options } = await world.through(crash.decide);
  const run = world.start(['drain', node.name], options);
  await crash.happened;
  run.child.kill('SIGKILL');
  await sandbox.kubectl(['cordon', other.name]);

  expect(await cli(['sweep'])).toExitWith(0);
  expect([await podsOn(node), await isCordoned(node)]).toEqual([['app'], false]);
});
