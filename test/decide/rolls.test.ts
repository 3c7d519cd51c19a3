import fc from 'fast-check';
import { expect, it } from 'vitest';
import { rollMarksOf } from '../../shared/decide/facts/nodes.js';
import { drainCauseOf } from '../../shared/roll/pure/scene.js';
import { RollWorld } from '../support/roll-world.js';

const often = (weight, ...events) => ({ weight, arbitrary: fc.constantFrom(...events) });
const anyEvent = fc.oneof(
  often(120, 'step'),
  often(40, 'advance'),
  often(6, 'restart', 'runAgain', 'pause', 'terminate'),
  often(1, 'undo'),
);
const anyStory = fc.record({
  zones: fc.array(fc.constantFrom('a', 'b'), { minLength: 2, maxLength: 5 }),
  drainedBefore: fc.subarray([0, 2], { maxLength: 1 }),
  mustBeApart: fc.boolean(),
  treatment: fc.constantFrom('drain', 'exec', 'reboot'),
  maxUnavailable: fc.constantFrom('1', '1', '2', '3'),
  events: fc.array(fc.tuple(anyEvent, fc.nat(59)), { minLength: 20, maxLength: 250, size: 'max' }),
  cancels: fc.constantFrom(false, false, false, true),
});

/** Plays the events, and then lets the world be kind until the roll is over. */
function play({ events, cancels, ...pool }) {
  const world = new RollWorld(pool);
  for (const [event, number] of events) {
    const name = world.names[number % world.names.length];
    if (event === 'pause') world.isPaused = number % 3 === 0;
    else if (event === 'step' || event === 'restart') world[event](number % 2);
    else if (world.nodes.has(name)) world[event](name);
  }
  world.isPaused = false;
  if (cancels) world.cancel();
  for (let round = 0; round < 200; round++) {
    const isOver = [0, 0, 1, 1].map((index) => world.step(index).isOver).every(Boolean);
    if (isOver && !world.roll) break;
    if (isOver) world.runAgain();
    for (const name of world.names) world.advance(name);
  }
  return world;
}

const worlds = fc.sample(anyStory, { seed: 20_270_104, numRuns: 300 }).map(play);
const deeds = worlds.flatMap((world) => world.deeds);

function rule(name, kinds, holds) {
  it(name, () => {
    const own = deeds.filter(({ action }) => kinds.includes(action.kind));
    expect(own.length).toBeGreaterThan(100);
    expect(own.find((deed) => !holds(deed, deed.action.node ?? deed.action.update?.node))).toBeUndefined();
  });
}

const othersOut = ({ nodes, wasOut, terms }, node) =>
  [...nodes.values()].filter((other) => {
    const cause = other.name !== node.name && !wasOut.includes(other.name) && drainCauseOf(other);
    return cause && (terms.treatment !== 'drain' || cause.state !== 'drained');
  });

rule('takes no more nodes than it may, and only of one zone', ['record'], (deed, node) => {
  const out = othersOut(deed, node);
  return out.length < Number(deed.terms.maxUnavailable) && out.every(({ zone }) => zone === node.zone);
});

rule('takes the next node only when the last is whole', ['record'], ({ terms, hidden, nodes }, node) => {
  const isWhole = ([name, { daemon, replica, isBooting, wasUndone }]) =>
    name === node.name ||
    wasUndone ||
    (replica !== 'starting' && (!nodes.has(name) || (daemon === 'ready' && !isBooting)));
  return terms.maxUnavailable !== '1' || [...hidden].every(isWhole);
});

rule('marks the nodes before it drains one', ['record'], ({ terms, roll, nodes }, node) => {
  const waiting = roll.left.filter(({ phase, stop, name }) => !phase && !stop && nodes.has(name));
  const isTainted = ({ name }) => rollMarksOf(nodes.get(name))?.isTainted === true;
  return rollMarksOf(node)?.isShielded && waiting.every((turn) => isTainted(turn) === (terms.treatment === 'drain'));
});

rule('treats only a drained node, and never twice at once', ['treat'], ({ running, hidden }, node) => {
  const isFirst = hidden.get(node.name).reboots === 0 || hidden.get(node.name).wasUndone;
  return node.isCordoned && drainCauseOf(node).state === 'drained' && !running.includes(node.uid) && isFirst;
});

rule('puts back no node that is ending, booting or being treated', ['restore'], ({ hidden, running }, node) => {
  const { isEnding, isBooting } = hidden.get(node.name);
  return !isEnding && !isBooting && !running.includes(node.uid);
});

rule('begins nothing during a pause', ['record', 'drain', 'treat'], ({ isPaused }) => !isPaused);

it('always ends, and leaves no mark', () => {
  const isClean = ({ roll, nodes }) => !roll && ![...nodes.values()].some(rollMarksOf);
  expect(
    worlds
      .filter((world) => !isClean(world))
      .map(({ roll }) => roll)
      .slice(0, 1),
  ).toEqual([]);
});

it('leaves out what was out before, and has treated every node when it ends by itself', () => {
  const isRight = ({ nodes, hidden, names, wasOut, terms: { treatment }, isCancelled }) =>
    names.every((name) => {
      const [node, { reboots, commands, wasUndone }] = [nodes.get(name), hidden.get(name)];
      if (!node || wasUndone) return true;
      if (isCancelled) return !wasOut.includes(name) || node.isCordoned;
      return treatment === 'drain'
        ? node.isCordoned
        : reboots + commands > 0 && node.isCordoned === wasOut.includes(name);
    });
  expect(worlds.findIndex((world) => !isRight(world))).toBe(-1);
});

it('ends as done only while every node that it has drained still is', () => {
  const ends = deeds.filter(
    ({ action, roll, terms }) =>
      action.kind === 'store' && !action.roll && !roll.isCancelled && terms.treatment === 'drain',
  );
  expect(ends.length).toBeGreaterThan(50);
  expect(
    ends.find(({ nodes }) => [...nodes.values()].some((node) => node.name !== 'spare' && !node.isCordoned)),
  ).toBeUndefined();
});
