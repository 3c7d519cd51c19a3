import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { outdatedIn } from '../../shared/owners/launch-templates.js';
import { obstacleTo } from '../../shared/roll/pure/capacity.js';
import { ReplaceWorld } from '../support/replace-world.js';

describe('an instance is outdated', () => {
  const template = (Version, LaunchTemplateId = 'lt-a') => ({ LaunchTemplateId, Version });
  const mixed = (...Overrides) => ({
    MixedInstancesPolicy: { LaunchTemplate: { LaunchTemplateSpecification: template('$Latest'), Overrides } },
  });
  const versions = new Map([['lt-a', { $Latest: '3', $Default: '2' }]]);

  it.each([
    ['at the latest version', { LaunchTemplate: template('$Latest') }, template('3'), false],
    ['behind it', { LaunchTemplate: template('$Latest') }, template('2'), true],
    ['ahead of the default', { LaunchTemplate: template('$Default') }, template('3'), true],
    ['at the default, which is meant if none is named', { LaunchTemplate: template(undefined) }, template('2'), false],
    ['with the same number of another template', { LaunchTemplate: template('3', 'lt-b') }, template('3'), true],
    [
      'of a deleted template',
      { LaunchTemplate: template('$Latest', 'lt-b') },
      template('1', 'lt-b'),
      'EC2 does not list the launch template lt-b',
    ],
    [
      'with no number',
      { LaunchTemplate: template('$Latest') },
      template('$Latest'),
      'Auto Scaling does not say which version launched it',
    ],
    ['from before the group had a template', { LaunchTemplate: template('3') }, undefined, true],
    ['from before it had a launch configuration', { LaunchConfigurationName: 'new' }, template('3'), true],
    [
      'of a type in the overrides',
      mixed({ InstanceType: 'c6i.large' }, { InstanceType: 'm6i.large' }),
      template('3'),
      false,
    ],
    ['of a type that has been dropped', mixed({ InstanceType: 'c6i.large' }), template('3'), true],
    ['under requirements', mixed({ InstanceRequirements: {} }), template('3'), false],
    [
      'whose override has its own template',
      mixed({ InstanceType: 'm6i.large', LaunchTemplateSpecification: template('7', 'lt-b') }),
      template('3'),
      true,
    ],
    ['whose override has another image', mixed({ InstanceType: 'm6i.large', ImageId: 'ami-2' }), template('3'), true],
  ])('%s: %s', (_, group, LaunchTemplate, answer) => {
    expect(outdatedIn(group, { InstanceType: 'm6i.large', ImageId: 'ami-1', LaunchTemplate }, versions)).toBe(answer);
  });
});

describe('an owner of Machines is made smaller', () => {
  const chosen = { id: 'old', name: 'old', state: 'live', set: 1 };
  const other = (more) => ({ id: 'other', name: 'other', state: 'live', set: 1, ...more });
  const deleting = other({ state: 'ended', goesFirst: true });

  it.each([
    ['with no rival', other({}), 2, undefined],
    ['beside a failed Machine', other({ goesFirst: true }), 2, 'another-chosen'],
    ['beside an older set', other({ set: 0 }), 2, 'another-chosen'],
    ['while it counts one that somebody has deleted', deleting, 2, 'owner-changing'],
    ['while it counts one that it has already made up for', deleting, 1, undefined],
    ['while it has too few', other({}), 3, 'owner-changing'],
  ])('%s: %#', (_, member, size, kind) => {
    const owner = { size, min: 0, max: 9, counted: 2, tokens: [], members: [chosen, member] };
    expect(obstacleTo({ kind: 'shrink', member: chosen }, owner)?.kind).toBe(kind);
  });
});

describe('in 300 seeded rolls that replace, with two runners that are killed at random', () => {
  const worlds = Array.from({ length: 300 }, (_, seed) => {
    const draws = fc.sample(fc.noBias(fc.nat(9999)), { seed, numRuns: 1500 });
    const random = () => draws.pop() / 10_000;
    const below = (count) => Math.floor(random() * count);
    const world = new ReplaceWorld({
      kind: ['launches', 'resizes', 'machines'][seed % 3],
      size: 1 + below(4),
      maxUnavailable: String(1 + below(3)),
      isImageBad: seed % 10 === 9,
    });
    const events = [
      [50, () => world.step(below(2), { loses: below(8) === 0 })],
      [25, () => world.advance()],
      [3, () => world.restart(below(2))],
      [2, () => world.wait(below(100))],
      [1, () => Object.assign(world, { isPaused: below(3) === 0 })],
      [1, () => world.runAgain()],
      [seed % 6 === 1 ? 0.5 : 0, () => world.startOver()],
      [seed % 4 === 2 ? 0.5 : 0, () => world.loseNewest()],
      [seed % 4 === 0 && world.kind !== 'resizes' ? 1 : 0, () => world.scaleUp()],
      [seed % 7 === 0 ? 0.5 : 0, () => world.cancel()],
      [seed % 5 === 0 ? 0.5 : 0, () => world.undo(`n${below(world.names.length)}`)],
    ];
    const bounds = events.map((_, index) => events.slice(0, index + 1).reduce((sum, [weight]) => sum + weight, 0));
    const total = bounds.at(-1);
    for (let count = 0; count < 400; count++) {
      const draw = random() * total;
      events[bounds.findIndex((bound) => draw < bound)][1]();
    }
    world.finish();
    return Object.assign(world, { seed });
  });
  const seedsWhere = (isWrong) => worlds.filter(isWrong).map(({ seed }) => seed);

  it('each roll ends, and its owner is at its size with every node in service', () => {
    expect(seedsWhere(({ roll }) => roll)).toEqual([]);
    expect(seedsWhere((it) => it.size !== it.wanted || it.live.length !== it.size)).toEqual([]);
    expect(seedsWhere((it) => it.live.some(({ id }) => it.nodes.get(id)?.isCordoned))).toEqual([]);
  });

  it('every old node has gone, unless the roll was cancelled', () => {
    expect(seedsWhere((it) => !it.isCancelled && it.live.some(({ isOld }) => isOld))).toEqual([]);
    expect(worlds.filter((it) => it.isCancelled && it.live.some(({ isOld }) => isOld)).length).toBeGreaterThan(20);
  });

  it('no rule is broken on the way', () => {
    expect(worlds.flatMap(({ seed, breaches }) => breaches.map((breach) => `${seed}: ${breach}`))).toEqual([]);
    expect(worlds.reduce((sum, { lostCalls }) => sum + lostCalls, 0)).toBeGreaterThan(100);
  });
});
