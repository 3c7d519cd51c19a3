import { expect, it } from 'vitest';
import { lifeOf, whyNotAlive } from '../../shared/roll/pure/life.js';
import { aMachine, anInstance, NOW, seconds } from '../support/builders.js';

const inGroup = anInstance('i-a', 'running', { tagKeys: ['aws:autoscaling:groupName'] });
const member = (state) => ({ instance: inGroup, membership: { state } });
const unlisted = { instance: undefined };

it.each([
  ['runs, in no group', {}, {}, undefined],
  ['is in service in its group', member('InService'), {}, undefined],
  ['is on standby', member('Standby'), {}, undefined],
  ['has a live Machine', { machine: aMachine({ deletedAt: undefined }) }, {}, undefined],
  ['has a deleting Machine', { machine: aMachine() }, {}, 'removal'],
  ['has rebooted, but is terminated', { instance: anInstance('i-a', 'terminated') }, { hasRebooted: true }, 'removal'],
  ['sends heartbeats, but is held by a hook', member('Terminating:Wait'), { heartbeatAt: seconds(90) }, 'removal'],
  ['only Auto Scaling knows to be ending', { ...member('Terminating'), ...unlisted }, {}, 'removal'],
  ['is stopping', { instance: anInstance('i-a', 'stopping') }, {}, 'ready'],
  ['is going back to a warm pool', member('Warmed:Pending:Wait'), {}, 'ready'],
  ['is in a group that cannot be asked', { instance: inGroup, failures: { autoScaling: 'denied' } }, {}, 'heartbeat'],
  ['needs no answer from Auto Scaling', { failures: { autoScaling: 'denied' } }, {}, undefined],
  ['is unlisted, and was heard from too soon', unlisted, { heartbeatAt: seconds(59) }, 'heartbeat'],
  ['is unlisted, and was heard from a minute later', unlisted, { heartbeatAt: seconds(60) }, undefined],
  ['is unlisted, and has rebooted', unlisted, { hasRebooted: true }, undefined],
])('a roll judges a Ready node whose instance %s', (...[, witnesses, signs, awaits]) => {
  const life = lifeOf({ instance: anInstance('i-a'), failures: {}, ...witnesses });
  const reason = whyNotAlive(life, { hasRebooted: false, heartbeatAt: NOW, commandEndedAt: NOW, ...signs });
  expect(reason).toEqual(awaits && expect.objectContaining({ kind: 'node-not-back', awaits }));
});
