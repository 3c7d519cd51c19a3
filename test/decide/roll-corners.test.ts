import { expect, it } from 'vitest';
import { afterUpdate, updateFor } from '../../shared/decide/facts/marks.js';
import { cancelledRoll, newRoll } from '../../shared/roll/pure/opening.js';
import { lackOfNode, lackOfPods } from '../../shared/roll/pure/whole.js';
import { aCause, aNode, aPod, NOW, seconds } from '../support/builders.js';
import { RollWorld } from '../support/roll-world.js';

const aWorld = (terms = {}) =>
  new RollWorld({ zones: ['a', 'a', 'a'], drainedBefore: [], treatment: 'exec', maxUnavailable: '1', ...terms });
const turnOf = (world, name = 'n0') => world.roll?.left.find((turn) => turn.name === name);

/** Lets the first runner decide, and the slow things end, until the fact holds. */
function runUntil(world, holds, { advances = true } = {}) {
  for (let round = 0; round < 300; round++) {
    for (let step = 0; step < 3; step++) if (holds(world.step(0))) return;
    for (const name of advances ? world.names : []) world.advance(name);
  }
  throw new Error(`It never held: ${JSON.stringify(world.roll)}`);
}

function drainByHand(world, name) {
  const marks = {
    causes: [aCause('manual', { state: 'drained' })],
    cordon: { at: NOW, ours: true },
    isOutOfService: false,
  };
  world.nodes.set(name, afterUpdate(updateFor(world.nodes.get(name), marks)));
}

it('stops for an uncordon during a pause, so that a later cordon is not taken for the drain', () => {
  const world = aWorld();
  // Its pods stay on their way for as long as its daemon is not Ready.
  world.hidden.get('n0').daemon = 'stale';
  runUntil(world, ({ steps }) => steps.get('uid-n0') === 'moving');
  world.isPaused = true;
  world.nodes.set('n0', { ...world.nodes.get('n0'), isCordoned: false });
  world.step(0);
  expect(turnOf(world).stop).toEqual({ outcome: 'undone' });
});

it('still treats the node that an unfinished cancellation was putting back', () => {
  const world = aWorld({ treatment: 'reboot' });
  runUntil(world, () => world.nodes.get('n0').isCordoned);
  const nodes = [...world.nodes.values()];
  world.roll = newRoll(world.terms, nodes.slice(0, 3), nodes, NOW, cancelledRoll(world.roll).roll);
  runUntil(world, ({ isOver }) => isOver);
  expect(world.names.map((name) => world.hidden.get(name).reboots)).toEqual([1, 1, 1]);
});

it('keeps the claim of a running command when its node is undone and the roll is typed again', () => {
  const world = aWorld();
  runUntil(world, () => world.hidden.get('n0').commands === 1);
  world.undo('n0');
  world.runAgain();
  expect(world.step(1).blockers.get('n0')).toMatchObject([{ kind: 'roll-claimed' }]);
});

it.each(['cancel', 'runAgain'])("leaves a person's own drain of a node that was undone: %s", (command) => {
  const world = aWorld();
  runUntil(world, () => world.nodes.get('n0').isCordoned);
  world.undo('n0');
  runUntil(world, ({ isOver }) => isOver);
  drainByHand(world, 'n0');
  world[command]();
  runUntil(world, () => !world.roll);
  expect(world.nodes.get('n0').isCordoned).toBe(true);
});

it('drains a Node again that was out before the roll, and has registered anew', () => {
  const world = aWorld({ drainedBefore: [0] });
  runUntil(world, () => turnOf(world).phase === 'ran');
  world.nodes.set('n0', aNode('n0', { uid: 'anew', zone: 'a' }));
  runUntil(world, () => !turnOf(world));
  expect([world.nodes.get('n0').isCordoned, world.hidden.get('n0').commands]).toEqual([true, 1]);
});

it("ends when a node's pods need the node at which the roll has failed", () => {
  const world = aWorld({ maxUnavailable: '2', mustBeApart: true });
  runUntil(world, () => turnOf(world, 'n1').phase === 'draining', { advances: false });
  runUntil(world, () => world.hidden.get('n0').commands === 1);
  world.runners[0].treatments.set('uid-n0', { failure: 'no' });
  runUntil(world, ({ isOver }) => isOver);
  expect(world.roll.left.map(({ stop }) => stop?.outcome)).toEqual(['failed', 'failed', undefined]);
});

it('does not hold a command for a pod with no room because another was crashing before', () => {
  const pods = [
    aPod('well'),
    aPod('crashing', { isReady: false }),
    aPod('new', { isReady: false, node: undefined, trouble: 'no room' }),
  ];
  const scene = { replicas: new Map([['web', pods]]), answers: new Map(), cluster: { now: NOW } };
  const lacks = (options) => lackOfPods({ moved: [{ workload: 'web', ready: 2 }] }, scene, options).blockers.length;
  expect([lacks({ unlessRefused: true }), lacks({})]).toEqual([0, 1]);
});

it('gives a DaemonSet a minute from when the node is Ready to make its pod', () => {
  const scene = { podsOn: new Map(), answers: new Map(), cluster: { now: NOW } };
  const turn = { before: { daemons: ['ingress'] }, backAt: seconds(-600) };
  const lacks = (ready) => lackOfNode(turn, aNode('a', { readyChangedAt: seconds(ready) }), scene).blockers.length;
  expect([lacks(-5), lacks(-61)]).toEqual([1, 0]);
});

it("does not take a daemon's Ready from the second of the reboot for a new one, while an old one can last", () => {
  const node = aNode('n0', { bootId: 'new' });
  const daemon = aPod('ingress', { owner: { kind: 'DaemonSet', name: 'ingress', uid: 'ds' }, readyChangedAt: NOW });
  const backAt = seconds(20);
  const turn = { bootId: 'old', treatedAt: NOW + 600, backAt, before: { daemons: ['daemonset/shop/ingress'] } };
  const lacksAt = (now) =>
    lackOfNode(turn, node, { cluster: { now }, answers: new Map(), podsOn: new Map([['n0', [daemon]]]) }).blockers
      .length;
  expect([lacksAt(seconds(21)), lacksAt(seconds(22))]).toEqual([1, 0]);
});
